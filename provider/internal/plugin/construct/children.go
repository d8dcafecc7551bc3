package construct

import (
	"context"
	"slices"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
)

// In Go, depending on a component means depending on its children. Through an SDK it does not, so a destroy with
// --continue-on-error would delete the template of a protected cluster. The plugin therefore remembers the children
// of each component that it has constructed in this run, and adds them to the dependencies of later components.

// childrenOf maps a component's URN to the URNs of its custom resources.
var childrenOf sync.Map

func withChildren(dependencies []resource.URN) []resource.URN {
	all := slices.Clone(dependencies)
	for _, urn := range dependencies {
		if children, constructed := childrenOf.Load(urn); constructed {
			all = append(all, children.([]resource.URN)...)
		}
	}
	return all
}

// children collects the resources that one component registers.
type children struct {
	mutex     sync.Mutex
	resources []pulumi.Resource
}

// collect is an option for the component, which its children inherit.
func (c *children) collect() pulumi.ResourceOption {
	return pulumi.Transformations([]pulumi.ResourceTransformation{
		func(child *pulumi.ResourceTransformationArgs) *pulumi.ResourceTransformationResult {
			c.mutex.Lock()
			defer c.mutex.Unlock()
			if _, custom := child.Resource.(pulumi.CustomResource); custom {
				c.resources = append(c.resources, child.Resource)
			}
			return nil
		},
	})
}

// remember waits until the children are registered. One that failed is left out, and fails the run by itself.
func (c *children) remember(ctx context.Context, component pulumi.Resource) {
	var urns []resource.URN
	for _, child := range c.resources {
		if urn := awaitURN(ctx, child); urn != "" {
			urns = append(urns, urn)
		}
	}
	childrenOf.Store(awaitURN(ctx, component), urns)
}

func awaitURN(ctx context.Context, of pulumi.Resource) resource.URN {
	result, _ := internals.UnsafeAwaitOutput(ctx, of.URN())
	urn, _ := result.Value.(pulumi.URN)
	return resource.URN(urn)
}
