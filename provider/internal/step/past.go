package step

import (
	"errors"
	"fmt"
	"strings"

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
	return read.Outputs, nil
}

// Past is what earlier runs left of one component's children.
type Past struct {
	// outputs are by type, then by name without the component's.
	outputs map[string]map[string]any
	err     error
}

// Of picks the children of a component.
func (s State) Of(token, name string) *Past {
	// A component named home-2 has children that look like those of one named home.
	var longer []string
	for urn := range s {
		if string(urn.Type()) == token && strings.HasPrefix(urn.Name(), name+"-") {
			longer = append(longer, urn.Name()+"-")
		}
	}
	past := &Past{outputs: map[string]map[string]any{}}
	for urn, each := range s {
		kind := string(urn.Type())
		child, named := strings.CutPrefix(urn.Name(), name+"-")
		for _, prefix := range longer {
			named = named && !strings.HasPrefix(urn.Name(), prefix)
		}
		if named && strings.HasSuffix(string(urn.QualifiedType()), token+"$"+kind) {
			if past.outputs[kind] == nil {
				past.outputs[kind] = map[string]any{}
			}
			past.outputs[kind][child] = each.Outputs
		}
	}
	return past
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

// Err says whether all that was read so far could be.
func (p *Past) Err() error { return p.err }
