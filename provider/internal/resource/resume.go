package resource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Resume ties the children that the scope registers from now on to what earlier runs left of them.
func (s *Scope) Resume(prior *state.Prior) {
	s.prior = prior
	urn, err := awaitURN(s.Ctx, s.Component)
	if err != nil {
		s.Check(err)
		return
	}
	guard, err := beforeCreate(s.Ctx, "children of "+string(urn), s.refuseReplacement)
	s.Check(err)
	s.inherited = []pulumi.ResourceOption{guard}
	if prior.HasAliases() {
		s.inherited = append(s.inherited, pulumi.Transformations([]pulumi.ResourceTransformation{s.alias}))
	}
}

// alias leads the engine to a child that state has under an older type, or under a former name of the component. The
// engine finds the second kind by itself only in the run that renames the component, and that run may not get as far as
// this child.
func (s *Scope) alias(child *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
	var aliases []pulumi.Alias
	for _, each := range s.prior.Aliases(child.Type, child.Name, s.name) {
		aliases = append(aliases, pulumi.Alias{Type: pulumi.String(each.Type), Name: pulumi.String(each.Name)})
	}
	if aliases == nil {
		return nil
	}
	return &pulumi.ResourceTransformationResult{
		Props: child.Props, Opts: append(slices.Clip(child.Opts), pulumi.Aliases(aliases)),
	}
}

// refuseReplacement stops --replace, --target-replace and a taint. Pulumi deletes the old copy of what it replaces,
// which for a claim erases the machine, and replaces all of a provider's resources with it. Machines keep the
// owner, tokens and key that they were made with.
func (s *Scope) refuseReplacement(child *pulumi.ResourceHookArgs) error {
	if !s.prior.Has(string(child.Type), child.Name, s.name) {
		return nil
	}
	for _, kept := range []string{state.Package, "random:", "pulumi:providers:"} {
		if strings.HasPrefix(string(child.Type), kept) {
			return fmt.Errorf("%s cannot be replaced, as machines depend on it, and it was not touched; "+
				"run `pulumi up` without replacing it, "+
				"after `pulumi state untaint` if it is tainted. The stack's own keys restart and rebuild things",
				child.Name)
		}
	}
	return nil
}

// beforeCreate has the engine ask before it creates or replaces a resource, in a preview too. On an error, state stays
// as it was.
func beforeCreate(ctx *pulumi.Context, name string, check pulumi.ResourceHookFunction) (pulumi.ResourceOption, error) {
	hook, err := ctx.RegisterResourceHook(name, check, &pulumi.ResourceHookOptions{OnDryRun: true})
	return pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeCreate: []*pulumi.ResourceHook{hook}}), err
}
