package step

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"
)

// Keep registers a step as state has it, so that Pulumi neither runs nor deletes it. It returns what
// is to come after it: the step, or after itself if state has none.
func (k Kind[Want, Using, Got]) Keep(scope *Scope, past *Past, name string, after pulumi.Resource) pulumi.Resource {
	last := k.Last(past, name)
	if last == nil {
		return after
	}
	return k.Register(scope, name, last.Want, pulumix.Val(*new(Using)), After(after), pulumi.IgnoreChanges([]string{"want"})).Resource
}
