package resource

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Keep registers a resource as state has it, so that Pulumi neither runs nor deletes it. It returns what the next
// resource should depend on: the kept resource, or the argument after if state has no such resource.
func (t Type[Spec, Params, Status]) Keep(
	scope *Scope, prior *state.Prior, name string, after pulumi.Resource,
) pulumi.Resource {
	last := t.Last(prior, name)
	if last == nil {
		return after
	}
	return t.Register(scope, name, last.Spec, pulumix.Val(*new(Params)), After(after),
		pulumi.IgnoreChanges([]string{"want"})).Resource
}
