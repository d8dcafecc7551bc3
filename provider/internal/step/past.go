package step

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// State is the stack's state as the run found it. It holds secrets in plain text, so never log it.
type State map[resource.URN]struct{ Outputs any }

// ReadState asks the engine for the state of the stack that is running.
func ReadState(ctx *pulumi.Context) (State, error) {
	stack := fmt.Sprintf("%s/%s/%s", ctx.Organization(), ctx.Project(), ctx.Stack())
	// A plain Invoke refuses a result that holds a secret, and InvokeOutput drops one that holds an unknown
	// value, as state does after --target or --continue-on-error. Here such a value reads as nil.
	var result map[string]any
	if _, err := ctx.InvokePackageRaw("pulumi:pulumi:readStackResourceOutputs", map[string]any{"stackName": stack}, &result, ""); err != nil {
		return nil, fmt.Errorf("reading the state of %s: %w", stack, err)
	}
	read, err := convert[struct{ Outputs State }](result)
	if err != nil || read.Outputs == nil {
		// Going on as if the stack were new would found a second cluster.
		return nil, fmt.Errorf("the engine did not give the state of %s; upgrade the Pulumi CLI", stack)
	}
	return read.Outputs, read.Outputs.checkFormat()
}

// Past is what earlier runs left of one component's children.
type Past struct {
	// outputs are by type, then by name without the component's.
	outputs map[string]map[string]any
	// names are the component's names that any of them bears, and misnamed the full names of those that bear
	// another than the first one asked for.
	names    []string
	misnamed map[childKey]string
	// exported are the outputs of the component, and of the machines in a group.
	exported []any
	err      error
}

type childKey struct{ token, name string }

// Of picks the children of a component that has no parent, as those of a stack file are. A group of
// machines and its members have one past.
func (s State) Of(token, name string) *Past { return s.At(component{ownerChain(token), name}.urn()) }

// At picks the children of the component with this URN.
func (s State) At(urn resource.URN) *Past {
	c := componentAt(urn)
	x := s.index(c.chain)
	return x.past(x.namesOf(c.name)...)
}

// Names lists the components of a type that have no parent.
func (s State) Names(token string) []string {
	return slices.Sorted(maps.Keys(s.index(token).components))
}

// Outputs reads the outputs of a child of any type. It is nil if there is no such child.
func Outputs[T any](past *Past, token, name string) *T {
	outputs, found := past.outputs[token][name]
	if !found {
		return nil
	}
	converted, err := convert[T](outputs)
	if err != nil {
		past.err = errors.Join(past.err, fmt.Errorf("the state of %s %s cannot be read; was it written by a newer proxk3s? %w", token, name, err))
	}
	return &converted
}

// Exported is a text output of the component, or of a machine in the group. It is "" until a run has finished one.
func (p *Past) Exported(key string) string {
	for _, outputs := range p.exported {
		if value := text(outputs, key); value != "" {
			return value
		}
	}
	return ""
}

// Err says whether all that was read so far could be.
func (p *Past) Err() error { return p.err }

// dig follows keys into stored JSON. It gives nil where there is nothing.
func dig(value any, keys ...string) any {
	for _, key := range keys {
		entries, _ := value.(map[string]any)
		value = entries[key]
	}
	return value
}

func text(value any, keys ...string) string {
	found, _ := dig(value, keys...).(string)
	return found
}
