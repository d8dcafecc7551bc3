package template

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// History is what earlier runs built for a stack file's templates. It identifies a template by its VMID, since the
// template's key is only a label that may be renamed.
type History struct {
	// Changes name the templates that this run deletes.
	Changes []string

	state state.Stack
	token string
	// former has the previous key of each renamed template, by its new key.
	former map[string]string
}

// LoadHistory reads the history of the components of this type. It adds edits that cannot be applied to problems.
func LoadHistory(state state.Stack, token string, stack spec.Stack, problems *spec.Problems) History {
	h := History{state: state, token: token, former: map[string]string{}}
	keys := slices.Sorted(maps.Keys(stack.Templates))
	for _, old := range state.Names(token) {
		prior, now := state.Of(token, old), old
		builds := func(key string) bool {
			return stack.Templates[key].Built() && hasClaim(prior, stack.Templates[key].VMID)
		}
		if renamed := slices.IndexFunc(keys, builds); renamed >= 0 && !builds(old) {
			now = keys[renamed]
			h.rename(old, now, stack, problems)
		}
		h.Changes = append(h.Changes, Removals(prior, old, now, stack, problems)...)
	}
	return h
}

func (h History) rename(old, now string, stack spec.Stack, problems *spec.Problems) {
	// Pulumi cannot give a name to another component in the same run that frees it.
	path, id := "templates."+now+".vmId", stack.Templates[now].VMID
	switch {
	case !stack.Templates[old].OnlyImage():
		problems.Add(path, "this stack built template %d under the key %s; "+
			"to rename it, leave that key out for one `pulumi up`", id, old)
	case slices.Contains(h.state.Names(h.token), now):
		problems.Add(path, "this stack built template %d under the key %s, and has another under this one; "+
			"keep the old key until a `pulumi up` has removed or renamed the other", id, old)
	}
	h.former[now] = old
}

// Prior returns a template's prior state, under its current key or its previous one.
func (h History) Prior(key string) *state.Prior {
	return h.state.Of(h.token, cmp.Or(h.former[key], key))
}

// Alias tells Pulumi the previous key of a renamed template.
func (h History) Alias(key string) pulumi.ResourceOption {
	if h.former[key] == "" {
		return pulumi.Composite()
	}
	return pulumi.Aliases([]pulumi.Alias{{Name: pulumi.String(h.former[key])}})
}

// Removals describes each VM in a template's prior state that this run deletes. old is the template's previous key, and
// now is its current key, which the stack lacks if the template was removed. It is a problem if the stack still refers
// to a VM that it would delete.
func Removals(prior *state.Prior, old, now string, stack spec.Stack, problems *spec.Problems) (changes []string) {
	claimed := claim.All(prior)
	for _, name := range slices.Sorted(maps.Keys(claimed)) {
		id := claimed[name].Spec.VMID
		if t := stack.Templates[now]; t.Built() && usesVMID(t, id) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(stack.Templates)) {
			switch t := stack.Templates[key]; {
			case !usesVMID(t, id):
			case t.Built():
				problems.Add("templates."+key,
					"this stack built VM %d for the template %s; take it from that one in a `pulumi up` of its own",
					id, old)
			default:
				problems.Add("templates."+key+".existingVmId",
					"this stack built template %d, and would delete it on giving up its recipe; "+
						"keep its vmId and recipe, under this key or another", id)
			}
		}
		changes = append(changes, fmt.Sprintf("template %s: delete VM %d; no node is touched", old, id))
	}
	return changes
}

func usesVMID(t spec.Template, id int) bool {
	return t.ID() == id || slices.Contains(slices.Collect(maps.Values(t.Copies)), id)
}
