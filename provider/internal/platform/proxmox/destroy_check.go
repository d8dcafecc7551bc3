package proxmox

import (
	"context"
	"errors"
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

type destroyCheckSpec struct {
	Owner string `json:"owner"`
	// VMIDs are by node.
	VMIDs map[string]int `json:"vmIds"`
}

// destroyCheck fails a destroy before any VM is stopped, if one of them could not be deleted. A destroy runs no
// program, and a claim cannot tell a destroy from the removal of one node. So this resource depends on all others, and
// is deleted first.
var destroyCheck = resource.Type[destroyCheckSpec, resource.None, resource.None]{
	Name: "ProxmoxDestroyCheck",
	Delete: func(ctx context.Context, last resource.Record[destroyCheckSpec, resource.None]) error {
		if err := checkDelete(ctx, last.Spec.Owner, last.Spec.VMIDs); err != nil {
			return fmt.Errorf("no VM was stopped, since not all could be deleted:\n%w", err)
		}
		return nil
	},
}

// pendingCheck collects the VMs of one component, until its ProxmoxDestroyCheck is registered.
type pendingCheck struct {
	scope *resource.Scope
	want  destroyCheckSpec
}

// RegisterDestroyCheck implements platform.DestroyChecker.
func (d *Driver) RegisterDestroyCheck(after pulumi.ResourceOption) (err error) {
	for _, check := range d.checks {
		if len(check.want.VMIDs) > 0 {
			destroyCheck.Register(check.scope, "destroy-check", check.want, pulumix.Val(resource.None{}), after)
		}
		err = errors.Join(err, check.scope.Err())
	}
	return err
}
