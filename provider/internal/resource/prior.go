package resource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// SetPrior gives the scope its prior state. Children that are registered from now on get the aliases that they need,
// and are guarded against replacement.
func (s *Scope) SetPrior(prior *state.Prior) {
	s.prior = prior
	urn, err := awaitURN(s.Ctx, s.Component)
	if err != nil {
		s.Check(err)
		return
	}
	hook, err := beforeCreate(s.Ctx, "children of "+string(urn), s.refuseReplacement)
	s.Check(err)
	s.inherited = []pulumi.ResourceOption{hook}
	if prior.HasAliases() {
		s.inherited = append(s.inherited, pulumi.Transformations([]pulumi.ResourceTransformation{s.alias}))
	}
}

// alias adds aliases to a child that state has under an older type, or under a former name of the component. The engine
// finds a former name by itself only in the run that renames the component, and that run may stop before it reaches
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

// refuseReplacement stops --replace, --target-replace and a taint for the children that machines depend on.
//
// Pulumi deletes the old copy of what it replaces, and deleting a claim erases the machine. Replacing a provider
// replaces all of its resources. Random values must stay, since machines keep the owner, tokens and key that they were
// made with.
func (s *Scope) refuseReplacement(child *pulumi.ResourceHookArgs) error {
	if !s.prior.Has(string(child.Type), child.Name, s.name) {
		return nil
	}
	for _, prefix := range []string{state.Package, "random:", "pulumi:providers:"} {
		if strings.HasPrefix(string(child.Type), prefix) {
			return fmt.Errorf("%s cannot be replaced, as machines depend on it, and it was not touched; "+
				"run `pulumi up` without replacing it, after `pulumi state untaint` if it is tainted. "+
				"To restart or rebuild a machine, use the keys restart and rebuild", child.Name)
		}
	}
	return nil
}

// beforeCreate makes the engine call check before it creates or replaces a resource, in a preview too.
// If check fails, state stays as it was.
func beforeCreate(ctx *pulumi.Context, name string, check pulumi.ResourceHookFunction) (pulumi.ResourceOption, error) {
	hook, err := ctx.RegisterResourceHook(name, check, &pulumi.ResourceHookOptions{OnDryRun: true})
	return pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeCreate: []*pulumi.ResourceHook{hook}}), err
}

// RefuseCreate gives an option with which a resource cannot be created or replaced. name must be unique in the stack.
func (s *Scope) RefuseCreate(name string, refusal error) pulumi.ResourceOption {
	option, err := beforeCreate(s.Ctx, name, func(*pulumi.ResourceHookArgs) error { return refusal })
	s.Check(err)
	return option
}
