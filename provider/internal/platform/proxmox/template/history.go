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

// History is what earlier runs built of a stack file's templates. It follows a template by its VMID, as its key is only
// a label.
type History struct {
	// Changes name the templates that this run deletes.
	Changes []string

	state state.Stack
	token string
	// former has the last key of each template that has a new one.
	former map[string]string
}

// LoadHistory reads the history of the components of this type, and adds what stands in the way to problems.
func LoadHistory(state state.Stack, token string, stack spec.Stack, problems *spec.Problems) History {
	h := History{state: state, token: token, former: map[string]string{}}
	keys := slices.Sorted(maps.Keys(stack.Templates))
	for _, old := range state.Names(token) {
		prior, now := state.Of(token, old), old
		builds := func(key string) bool {
			return stack.Templates[key].Built() && claims(prior, stack.Templates[key].VMID)
		}
		if heir := slices.IndexFunc(keys, builds); heir >= 0 && !builds(old) {
			now = keys[heir]
			h.rename(old, now, stack, problems)
		}
		h.Changes = append(h.Changes, Removals(prior, old, now, stack, problems)...)
	}
	return h
}

func (h History) rename(old, now string, stack spec.Stack, problems *spec.Problems) {
	// Pulumi cannot hand a name on in the run that frees it.
	path, id := "templates."+now+".vmId", stack.Templates[now].VMID
	switch {
	case !stack.Templates[old].OnlyImage():
		problems.Add(path,
			"this stack built template %d under the key %s; to rename it, leave that key out for one `pulumi up`", id,
			old)
	case slices.Contains(h.state.Names(h.token), now):
		problems.Add(path, "this stack built template %d under the key %s, and has another under this one; "+
			"keep the old key until a `pulumi up` has removed or renamed the other", id, old)
	}
	h.former[now] = old
}

// Prior is that of a template, under its present key or its last one.
func (h History) Prior(key string) *state.Prior {
	return h.state.Of(h.token, cmp.Or(h.former[key], key))
}

// Alias tells Pulumi of a template's last key.
func (h History) Alias(key string) pulumi.ResourceOption {
	if h.former[key] == "" {
		return pulumi.Composite()
	}
	return pulumi.Aliases([]pulumi.Alias{{Name: pulumi.String(h.former[key])}})
}

// Removals names each VM of a past that this run deletes. The template had the key old, and now has the key now
// or is gone. A VM that the stack would delete, and yet names as one that exists, is a problem.
func Removals(prior *state.Prior, old, now string, stack spec.Stack, problems *spec.Problems) (changes []string) {
	claimed := claim.All(prior)
	for _, name := range slices.Sorted(maps.Keys(claimed)) {
		id := claimed[name].Spec.VMID
		if t := stack.Templates[now]; t.Built() && has(t, id) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(stack.Templates)) {
			switch t := stack.Templates[key]; {
			case !has(t, id):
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

func has(t spec.Template, id int) bool {
	return t.ID() == id || slices.Contains(slices.Collect(maps.Values(t.Copies)), id)
}
