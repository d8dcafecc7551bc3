package resource

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// keep notes a step for Protect. Every other child comes before some step.
func (s *Scope) keep(step pulumi.Resource) {
	for scope := s; scope != nil; scope = scope.outer {
		scope.kept = append(scope.kept, step)
	}
}

// Protect guards the steps that the scope has so far, or lifts that.
func (s *Scope) Protect(name string, on bool) {
	if on || s.prior.Has(state.ProtectionType, s.Name(name), s.name) {
		guard, err := protect(s.Ctx, s.Name(name), on, s.Options(After(s.kept...))...)
		s.Check(err)
		s.keep(itself(guard))
	}
}

// ProtectStack guards all that the scopes have, or lifts that.
func ProtectStack(ctx *pulumi.Context, stored state.Stack, on bool, scopes []*Scope) error {
	if !on && len(stored.Names(state.ProtectionType)) == 0 {
		return nil
	}
	var all []pulumi.Resource
	for _, scope := range scopes {
		all = append(append(all, itself(scope.Component)), scope.kept...)
	}
	_, err := protect(ctx, state.ProtectionName, on, After(all...))
	return err
}

func protect(ctx *pulumi.Context, name string, on bool, opts ...pulumi.ResourceOption) (pulumi.Resource, error) {
	guard := &pulumi.ResourceState{}
	if err := ctx.RegisterComponentResource(state.ProtectionType, name, guard,
		append(opts, pulumi.Protect(on))...); err != nil {
		return guard, err
	}
	return guard, ctx.RegisterResourceOutputs(guard, pulumi.Map{"protect": pulumi.Bool(on)})
}
