package vm

import (
	"context"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

type guardWant struct {
	Owner string `json:"owner"`
	// VMIDs are by node.
	VMIDs map[string]int `json:"vmIds"`
}

var guardStep = step.Kind[guardWant, step.None, step.None]{
	Name: "Guard",
	Delete: func(ctx context.Context, last step.Record[guardWant, step.None]) error {
		if err := checkDelete(ctx, last.Want.Owner, last.Want.VMIDs); err != nil {
			return fmt.Errorf("no VM was stopped, since not all could be deleted:\n%w", err)
		}
		return nil
	},
}

// Guard fails a destroy before any VM is stopped, if one of them could not be deleted. A destroy runs no program, and a
// claim cannot tell it from the removal of one node. So this is a step that comes after all others, and is deleted before them.
type Guard struct {
	scope *step.Scope
	want  guardWant
}

// NewGuard is for the VMs of one component.
func NewGuard(scope *step.Scope, owner string) Guard {
	return Guard{scope: scope, want: guardWant{Owner: owner, VMIDs: map[string]int{}}}
}

// Watch has the guard cover all that a maker makes.
func (g Guard) Watch(maker guest.Maker) guest.Maker {
	return func(scope *step.Scope, n *plan.Node, host shell.Host, after pulumi.Resource) pulumix.Output[guest.Booted] {
		g.want.VMIDs[n.Name] = n.Slot.VMID
		return maker(scope, n, host, after)
	}
}

// Register registers the step, unless there is no VM.
func (g Guard) Register(after pulumi.ResourceOption) error {
	if len(g.want.VMIDs) > 0 {
		guardStep.Register(g.scope, "guard", g.want, pulumix.Val(step.None{}), after)
	}
	return g.scope.Err()
}
