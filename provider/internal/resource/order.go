package resource

import (
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"
)

// WaitFor is After for an order between steps that a later run may not have, such as that of a roll.
//
// Under --target and --exclude, the engine takes all that a resource depended on in the last run for registered
// already, and fails with "Duplicate resource URN" if the program gets there later. So Behind waits for the steps
// and records no dependency, unless one failed or was skipped. The engine then needs it to skip this resource too.
func (s *Scope) WaitFor(steps ...pulumi.Resource) pulumi.ResourceOption {
	if len(steps) == 0 {
		return pulumi.Composite()
	}
	unfinished := pulumi.Bool(true).ToBoolOutput().ApplyT(func(bool) ([]pulumi.Resource, error) {
		unfinished := []pulumi.Resource{}
		for _, each := range steps {
			result, err := internals.UnsafeAwaitOutput(s.Ctx.Context(), each.(*resourceState).Finished)
			if err != nil {
				return nil, err
			}
			if !result.Known && !s.Ctx.DryRun() {
				unfinished = append(unfinished, each)
			}
		}
		return unfinished, nil
	})
	return pulumi.DependsOnInputs(unfinished.(pulumi.ResourceArrayOutput))
}

// Detach gives the same value without its dependencies, for a step that is Behind those that it comes from.
func Detach[T any](output pulumix.Output[T]) pulumix.Output[T] {
	return pulumix.Flatten(pulumix.ApplyErr(pulumix.Val(None{}), func(None) (pulumix.Output[T], error) {
		result, err := internals.UnsafeAwaitOutput(context.Background(), output)
		value, _ := result.Value.(T)
		switch {
		case !result.Known:
			return pulumix.Apply(pulumix.MustConvertTyped[any](pulumi.UnsafeUnknownOutput(nil)),
				func(any) T { return value }), err
		case result.Secret:
			return pulumix.MustConvertTyped[T](pulumi.ToSecret(pulumix.Val(value))), err
		}
		return pulumix.Val(value), err
	}))
}

// dependency is a component to depend on. Given the component, the SDK would depend on its children instead.
type dependency struct {
	pulumi.CustomResourceState
	component pulumi.Resource
}

func (d *dependency) URN() pulumi.URNOutput { return d.component.URN() }

func itself(component pulumi.Resource) pulumi.Resource { return &dependency{component: component} }
