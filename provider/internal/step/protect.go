package step

import (
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// A protection is an empty, protected component that depends on all that it guards. Pulumi deletes dependents first,
// so a destroy fails on it before anything else is gone, while what it guards can still be changed and removed.
// Pulumi would not delete one that the program drops, so one that is lifted stays.
const protectionType, protectionName = module + "Protection", "protection"

// keep notes a step for Protect. Every other child comes before some step.
func (s *Scope) keep(step pulumi.Resource) {
	for scope := s; scope != nil; scope = scope.outer {
		scope.kept = append(scope.kept, step)
	}
}

// Protect guards the steps that the scope has so far, or lifts that.
func (s *Scope) Protect(name string, on bool) {
	if _, had := s.past.outputs[protectionType][name]; on || had {
		guard, err := protect(s.Ctx, s.Name(name), on, s.Options(After(s.kept...))...)
		s.Check(err)
		s.keep(itself(guard))
	}
}

// Protected lists the names for which earlier runs left Protect on.
func Protected(past *Past) (names []string) {
	for name, outputs := range past.outputs[protectionType] {
		if on, _ := dig(outputs, "protect").(bool); on {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ProtectStack guards all that the scopes have, or lifts that.
func ProtectStack(ctx *pulumi.Context, state State, on bool, scopes []*Scope) error {
	if !on && len(state.Names(protectionType)) == 0 {
		return nil
	}
	var all []pulumi.Resource
	for _, scope := range scopes {
		all = append(append(all, itself(scope.Component)), scope.kept...)
	}
	_, err := protect(ctx, protectionName, on, After(all...))
	return err
}

func protect(ctx *pulumi.Context, name string, on bool, opts ...pulumi.ResourceOption) (pulumi.Resource, error) {
	guard := &pulumi.ResourceState{}
	if err := ctx.RegisterComponentResource(protectionType, name, guard, append(opts, pulumi.Protect(on))...); err != nil {
		return guard, err
	}
	return guard, ctx.RegisterResourceOutputs(guard, pulumi.Map{"protect": pulumi.Bool(on)})
}
