package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
)

// component identifies one component within a stack.
type component struct {
	// chain is the component's qualified type: the types of its ancestors, then its own, joined by $.
	chain, name string
}

func componentAt(urn resource.URN) component {
	return component{string(urn.QualifiedType()), urn.Name()}
}

// urn returns a URN without a stack or project, since those are the same for all resources in a state.
func (c component) urn() resource.URN {
	return resource.NewURN("", "", "", tokens.Type(c.chain), c.name)
}

// groupMember is the chain of a Machine in a stack file. Its children are named after its parent, the
// Machines component.
const groupMember = Package + "Machines$" + Package + "Machine"

// ownerChain returns the chain of the component whose name starts the names of the children under chain.
func ownerChain(chain string) string {
	if chain == groupMember {
		return Package + "Machines"
	}
	return chain
}

// index finds out which component each record belongs to, among the components with one chain of types. That takes
// work, because a child's URN has its parent's type but not its name. A child named home-2-a could belong to a
// component named home, or to one named home-2.
type index struct {
	state Stack
	chain string
	// components has the URN of each component, by name.
	components map[string]resource.URN
	children   []resource.URN
	members    []resource.URN
	// prefixes are the component names that a child's name may start with. After an interrupted rename, some of them
	// are not the name of any component.
	prefixes []string
	// owners maps a prefix to its generated owner. claimed maps the full name of a claim to the owner in that claim.
	owners, claimed map[string]string
}

func (s Stack) index(chain string) *index {
	x := &index{
		state: s, chain: chain, components: map[string]resource.URN{}, owners: map[string]string{},
		claimed: map[string]string{},
	}
	for _, urn := range slices.Sorted(maps.Keys(s)) {
		qualified, outputs := string(urn.QualifiedType()), s[urn].Outputs
		parent, isChild := strings.CutSuffix(qualified, "$"+string(urn.Type()))
		switch {
		case qualified == chain:
			x.components[urn.Name()] = urn
			x.prefixes = append(x.prefixes, urn.Name())
		case ownerChain(qualified) == chain:
			x.members = append(x.members, urn)
		case isChild && ownerChain(parent) == chain:
			x.children = append(x.children, urn)
			x.prefixes = append(x.prefixes, formerNames(urn, outputs)...)
			if owner := ownerIn(outputs); owner != "" {
				x.claimed[urn.Name()] = owner
			}
			if prefix, is := strings.CutSuffix(urn.Name(), "-"+OwnerName); is && urn.Type() == OwnerType {
				x.owners[prefix] = text(outputs, "hex")
				x.prefixes = append(x.prefixes, prefix)
			}
		}
	}
	slices.Sort(x.prefixes)
	x.prefixes = slices.Compact(x.prefixes)
	return x
}

// prefixOf returns the component name that a child's name starts with. extra lists more names to consider.
func (x *index) prefixOf(child resource.URN, extra []string) string {
	name := child.Name()
	if child.Type() == PluginType {
		return name
	}
	if own := text(x.state[child].Outputs, NameKey); own != "" && strings.HasPrefix(string(child.Type()), Package) {
		return strings.TrimSuffix(name, "-"+own)
	}
	// The records of other providers do not store their own name. But all resources of one machine have the same name,
	// so the owner in the machine's claim shows which component they belong to.
	longest := ""
	for _, prefix := range slices.Concat(x.prefixes, extra) {
		rest, fits := strings.CutPrefix(name, prefix+"-")
		switch {
		case !fits, child.Type() == PasswordType && !strings.Contains(rest, "-"): // A password's name has two words.
		case x.claimed[name] != "" && x.claimed[name] == x.owners[prefix]:
			return prefix
		case len(prefix) > len(longest):
			longest = prefix
		}
	}
	return longest
}

// namesOf returns a component's name, and the former names that its children may still have.
func (x *index) namesOf(name string) []string {
	names := []string{name}
	for _, child := range x.children {
		if child.Name() == name+"-"+FormatName {
			names = append(names, x.unused(formerNames(child, x.state[child].Outputs)...)...)
		}
	}
	return names
}

// unused returns those of the names that no component has.
func (x *index) unused(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return x.components[name] != "" })
}

// prior collects the children whose names start with one of names. If a child exists under several of
// them, the first name wins.
func (x *index) prior(names ...string) *Prior {
	prior := &Prior{
		outputs: map[string]map[string]any{}, renamed: map[childKey]storedChild{}, err: x.state.CheckFormat(),
	}
	byPrefix := map[string][]resource.URN{}
	for _, child := range x.children {
		prefix := x.prefixOf(child, names)
		byPrefix[prefix] = append(byPrefix[prefix], child)
	}
	for _, name := range names {
		if urn, found := x.components[name]; found {
			prior.exported = append(prior.exported, x.state[urn].Outputs)
		}
		for _, urn := range byPrefix[name] {
			prior.add(urn, x.state[urn].Outputs, name, name != names[0])
		}
	}
	for _, urn := range x.members {
		prior.exported = append(prior.exported, x.state[urn].Outputs)
	}
	return prior
}

func (p *Prior) add(urn resource.URN, outputs any, prefix string, hasFormerName bool) {
	stored := keyOf(string(urn.Type()), urn.Name(), prefix)
	key := stored
	if !isFormat(urn) { // A format marker keeps the old type on purpose.
		key = stored.current()
	}
	if _, taken := p.outputs[key.token][key.name]; taken {
		return
	}
	if hasFormerName || key != stored {
		p.renamed[key] = storedChild{stored, urn.Name()}
	}
	if isFormat(urn) {
		return
	}
	if p.outputs[key.token] == nil {
		p.outputs[key.token] = map[string]any{}
	}
	p.outputs[key.token][key.name] = outputs
	if !slices.Contains(p.names, prefix) {
		p.names = append(p.names, prefix)
	}
}

func keyOf(token, fullName, prefix string) childKey {
	return childKey{token, strings.TrimPrefix(strings.TrimPrefix(fullName, prefix), "-")}
}
