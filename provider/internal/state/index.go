package state

import (
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
)

// component is all that tells one component of a stack from another.
type component struct {
	// chain is its type, after those of its ancestors.
	chain, name string
}

func componentAt(urn resource.URN) component {
	return component{string(urn.QualifiedType()), urn.Name()}
}

// urn has no stack or project, which are the same throughout a state.
func (c component) urn() resource.URN {
	return resource.NewURN("", "", "", tokens.Type(c.chain), c.name)
}

// groupMember is the chain of a stack file's machines, whose records are named after their group.
const groupMember = Package + "Machines$" + Package + "Machine"

func ownerChain(chain string) string {
	if chain == groupMember {
		return Package + "Machines"
	}
	return chain
}

// index sorts out the records under one chain of types. A child's URN has its parent's type but not its
// name, and the name home-2-a fits a component named home as well as one named home-2.
type index struct {
	state Stack
	chain string
	// components are by name.
	components map[string]resource.URN
	children   []resource.URN
	members    []resource.URN
	// prefixes are the names that children may bear. After an interrupted rename, no component has some of them.
	prefixes []string
	// owners has the generated owner of each prefix, and claimed the owner in the claim of each full name.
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

// prefixOf is the component's name in a child's. also are further names to consider.
func (x *index) prefixOf(child resource.URN, also []string) string {
	name := child.Name()
	if child.Type() == PluginType {
		return name
	}
	if own := text(x.state[child].Outputs, NameKey); own != "" && strings.HasPrefix(string(child.Type()), Package) {
		return strings.TrimSuffix(name, "-"+own)
	}
	// Other records do not say. Those of one machine share a name, and its claim tells whose it is.
	longest := ""
	for _, prefix := range slices.Concat(x.prefixes, also) {
		rest, fits := strings.CutPrefix(name, prefix+"-")
		switch {
		case !fits, child.Type() == PasswordType && !strings.Contains(rest, "-"): // Each password's name has two words.
		case x.claimed[name] != "" && x.claimed[name] == x.owners[prefix]:
			return prefix
		case len(prefix) > len(longest):
			longest = prefix
		}
	}
	return longest
}

// namesOf are a component's name, and the former ones that its children may still bear.
func (x *index) namesOf(name string) []string {
	names := []string{name}
	for _, child := range x.children {
		if child.Name() == name+"-"+FormatName {
			names = append(names, x.unused(formerNames(child, x.state[child].Outputs)...)...)
		}
	}
	return names
}

// unused leaves out the names that a component has.
func (x *index) unused(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return x.components[name] != "" })
}

// prior gathers the children that bear any of the names. Of two with the same name after that, the earlier one wins.
func (x *index) prior(names ...string) *Prior {
	prior := &Prior{
		outputs: map[string]map[string]any{}, renamed: map[childKey]storedChild{}, err: x.state.CheckFormat(),
	}
	bearers := map[string][]resource.URN{}
	for _, child := range x.children {
		prefix := x.prefixOf(child, names)
		bearers[prefix] = append(bearers[prefix], child)
	}
	for _, name := range names {
		if urn, found := x.components[name]; found {
			prior.exported = append(prior.exported, x.state[urn].Outputs)
		}
		for _, urn := range bearers[name] {
			prior.add(urn, x.state[urn].Outputs, name, name != names[0])
		}
	}
	for _, urn := range x.members {
		prior.exported = append(prior.exported, x.state[urn].Outputs)
	}
	return prior
}

func (p *Prior) add(urn resource.URN, outputs any, prefix string, misnamed bool) {
	stored := keyOf(string(urn.Type()), urn.Name(), prefix)
	key := stored
	if !isFormat(urn) { // A format marker keeps the old type on purpose.
		key = stored.current()
	}
	if _, taken := p.outputs[key.token][key.name]; taken {
		return
	}
	if misnamed || key != stored {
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
