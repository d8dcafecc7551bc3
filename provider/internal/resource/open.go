package resource

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Open registers a component whose name and parent the user's program chooses. It finds the component's prior state,
// also under an alias. It returns once Pulumi has registered the component, which is after all its dependencies.
//
// If the component wants machines that another component has in state, it is that component, renamed or moved. Without
// an alias Pulumi would delete those machines, so Open refuses.
func Open(
	ctx *pulumi.Context,
	stack state.Stack,
	token, name string,
	c pulumi.ComponentResource,
	wants state.Footprint,
	opts ...pulumi.ResourceOption,
) (*Scope, error) {
	urn, err := URN(ctx, token, name, opts...)
	if err != nil {
		return nil, err
	}
	prior, stored := stack.Find(urn, wants)

	var holder resource.URN
	var refusal error
	if prior.ClaimOwner() == "" {
		holder, refusal = stack.FindOverlapping(urn, wants)
	}
	if refusal != nil && stored != "" {
		return nil, fmt.Errorf("%w. Pulumi ignores an alias while state has both, "+
			"so first run `pulumi state delete --target-dependents '%s'`, "+
			"which touches no machine", refusal, stored)
	}
	if refusal != nil {
		// Only the engine knows every alias, such as one that comes from a parent. It creates the component only if no
		// alias matches, so the refusal goes in a hook that runs before a create.
		hook, err := beforeCreate(ctx, "alias of "+string(urn),
			func(*pulumi.ResourceHookArgs) error { return refusal })
		if err != nil {
			return nil, err
		}
		opts = append(slices.Clip(opts), hook)
	}

	scope, err := NewScope(ctx, token, name, c, opts...)
	if err == nil {
		urn, err = awaitURN(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	if stored == "" {
		former, err := findFormer(ctx, stack, urn, holder)
		switch {
		case err != nil:
			return nil, err
		case former != "":
			prior = stack.FindRenamed(former, name, wants)
		case refusal != nil:
			return nil, refusal
		}
	}
	scope.SetPrior(prior)
	return scope, scope.Err()
}

// Prior returns the component's prior state, as Open or SetPrior set it.
func (s *Scope) Prior() *state.Prior { return s.prior }

// URN returns the URN that a component will have once it is registered.
func URN(ctx *pulumi.Context, token, name string, opts ...pulumi.ResourceOption) (resource.URN, error) {
	options, err := pulumi.NewResourceOptions(opts...)
	if err != nil {
		return "", err
	}
	var chain tokens.Type
	if options.Parent != nil {
		parent, err := awaitURN(ctx, options.Parent)
		if err != nil {
			return "", err
		}
		chain = parent.QualifiedType()
	}
	if chain == resource.RootStackType {
		chain = ""
	}
	return resource.NewURN(tokens.QName(ctx.Stack()), tokens.PackageName(ctx.Project()), chain,
		tokens.Type(token), name), nil
}

func awaitURN(ctx *pulumi.Context, of pulumi.Resource) (resource.URN, error) {
	result, err := internals.UnsafeAwaitOutput(ctx.Context(), of.URN())
	urn, _ := result.Value.(pulumi.URN)
	if err == nil && urn == "" {
		err = errors.New("a component was not registered, as the run has failed")
	}
	return resource.URN(urn), err
}

// findFormer returns the component in state that the engine matched to urn through an alias, or "".
//
// The engine does not report the match, but it gives the old component's outputs to the new one, so the outputs are
// compared. They may be empty or not unique, as before a first run has finished. So holder, the component that has the
// wanted machines, wins whenever its outputs match.
func findFormer(ctx *pulumi.Context, stack state.Stack, urn, holder resource.URN) (resource.URN, error) {
	others := stack.OfType(urn)
	if len(others) == 0 {
		return "", nil
	}
	var result map[string]any
	if _, err := ctx.InvokePackageRaw("pulumi:pulumi:getResource", map[string]any{"urn": string(urn)},
		&result, ""); err != nil {
		return "", fmt.Errorf("asking Pulumi about %s: %w", urn.Name(), err)
	}
	outputs, _ := result["state"].(map[string]any)
	matching := slices.DeleteFunc(others, func(other resource.URN) bool {
		stored, _ := stack[other].Outputs.(map[string]any)
		return !maps.EqualFunc(outputs, stored, reflect.DeepEqual)
	})
	switch {
	case slices.Contains(matching, holder):
		return holder, nil
	case len(outputs) > 0 && len(matching) == 1:
		return matching[0], nil
	}
	return "", nil
}
