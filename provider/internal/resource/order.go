package resource

import (
	"context"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"
)

// WaitFor is like After, for an order that a later run may not have, such as the order of a roll.
//
// Under --target and --exclude, the engine treats a resource's dependencies from the last run as registered already. It
// fails with "Duplicate resource URN" if the program registers one of them later. So WaitFor waits for the resources,
// but records no dependency. The exception is a resource that failed or was skipped: the engine needs that dependency
// to skip the waiting resource too.
func (s *Scope) WaitFor(resources ...pulumi.Resource) pulumi.ResourceOption {
	if len(resources) == 0 {
		return pulumi.Composite()
	}
	unfinished := pulumi.Bool(true).ToBoolOutput().ApplyT(func(bool) ([]pulumi.Resource, error) {
		return unfinishedOf(s.Ctx, resources)
	})
	return pulumi.DependsOnInputs(unfinished.(pulumi.ResourceArrayOutput))
}

// Detach returns the same value without its dependencies. Use it with WaitFor, since an input would otherwise record
// the dependency that WaitFor avoids.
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

// dependency wraps a component, so that a resource can depend on the component itself. Given a plain component, the SDK
// would depend on its children instead.
type dependency struct {
	pulumi.CustomResourceState
	component pulumi.Resource
}

func (d *dependency) URN() pulumi.URNOutput { return d.component.URN() }

func asDependency(component pulumi.Resource) pulumi.Resource {
	return &dependency{component: component}
}

// unfinishedOf waits for those of the resources that are our plugin's, and gives the ones that failed or were skipped.
func unfinishedOf(ctx *pulumi.Context, resources []pulumi.Resource) ([]pulumi.Resource, error) {
	unfinished := []pulumi.Resource{}
	for _, each := range resources {
		own, ours := each.(*resourceState)
		if !ours {
			continue
		}
		result, err := internals.UnsafeAwaitOutput(ctx.Context(), own.Finished)
		if err != nil {
			return nil, err
		}
		if !result.Known && !ctx.DryRun() {
			unfinished = append(unfinished, each)
		}
	}
	return unfinished, nil
}
