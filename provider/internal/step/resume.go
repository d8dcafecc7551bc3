package step

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// Resume ties the children that the scope registers from now on to what earlier runs left of them.
func (s *Scope) Resume(past *Past) {
	s.past = past
	urn, err := awaitURN(s.Ctx, s.Component)
	if err != nil {
		s.Check(err)
		return
	}
	guard, err := beforeCreate(s.Ctx, "children of "+componentAt(urn).String(), s.refuseReplacement)
	s.Check(err)
	s.inherited = []pulumi.ResourceOption{guard}
	if len(past.misnamed) > 0 {
		s.inherited = append(s.inherited, pulumi.Transformations([]pulumi.ResourceTransformation{s.alias}))
	}
}

// alias leads the engine to a child that bears a former name of the component. The engine finds it by itself only in
// the run that renames the component, and that run may not get as far as this child.
func (s *Scope) alias(child *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
	former, misnamed := s.past.misnamed[keyOf(child.Type, child.Name, s.name)]
	if !misnamed {
		return nil
	}
	alias := pulumi.Aliases([]pulumi.Alias{{Name: pulumi.String(former)}})
	return &pulumi.ResourceTransformationResult{Props: child.Props, Opts: append(slices.Clip(child.Opts), alias)}
}

// refuseReplacement stops --replace, --target-replace and a taint. Pulumi deletes the old copy of what it replaces,
// which for a claim erases the machine, and replaces all of a provider's resources with it. Machines keep the
// owner, tokens and key that they were made with.
func (s *Scope) refuseReplacement(child *pulumi.ResourceHookArgs) error {
	key := keyOf(string(child.Type), child.Name, s.name)
	if _, exists := s.past.outputs[key.token][key.name]; !exists {
		return nil
	}
	for _, kept := range []string{module, "random:", "pulumi:providers:"} {
		if strings.HasPrefix(key.token, kept) {
			return fmt.Errorf("%s cannot be replaced, as machines depend on it, and it was not touched; run `pulumi up` without replacing it, "+
				"after `pulumi state untaint` if it is tainted. The stack's own keys restart and rebuild things", child.Name)
		}
	}
	return nil
}

// beforeCreate has the engine ask before it creates or replaces a resource, in a preview too. On an error, state stays as it was.
func beforeCreate(ctx *pulumi.Context, name string, check pulumi.ResourceHookFunction) (pulumi.ResourceOption, error) {
	hook, err := ctx.RegisterResourceHook(name, check, &pulumi.ResourceHookOptions{OnDryRun: true})
	return pulumi.ResourceHooks(&pulumi.ResourceHookBinding{BeforeCreate: []*pulumi.ResourceHook{hook}}), err
}
