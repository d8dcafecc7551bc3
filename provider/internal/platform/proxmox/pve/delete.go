package pve

import (
	"context"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// CheckDelete fails on a VM that would be stopped in vain, or forgotten though it may be the title's.
func (h VMStatus) CheckDelete(ref OwnerRef) error {
	switch {
	case h.Presence == plan.Hidden:
		return h.Obstacle(ref)
	case h.Presence == plan.Owned && h.Config.Protected():
		return fmt.Errorf("%s is protected in Proxmox; if all its disks may go, run `qm set %d --protection 0`",
			h.Description(), ref.VMID)
	}
	return nil
}

// Vacate deletes the title's VM, and fails unless the VMID is free afterwards.
func (c *Client) Vacate(ctx context.Context, ref OwnerRef) error {
	vm, err := c.Delete(ctx, ref, false)
	if err == nil && vm.Presence != plan.Absent {
		err = vm.Obstacle(ref)
	}
	return err
}

// Delete deletes the title's VM with its disks, if it is ours and can be reached. It returns what is left.
// Unless it is for good, the VMID stays in Proxmox's backup jobs, for the VM that will have it next.
func (c *Client) Delete(ctx context.Context, ref OwnerRef, forGood bool) (VMStatus, error) {
	return c.DeleteIf(ctx, ref, forGood, func(VMStatus) error { return nil })
}

// DeleteIf is Delete for a VM that passes a check, which is made before it is stopped.
func (c *Client) DeleteIf(
	ctx context.Context, ref OwnerRef, forGood bool, check func(VMStatus) error,
) (vm VMStatus, err error) {
	// A task left going by an interrupted run may start or move the VM between these requests.
	tries := 0
	err = poll.Until(ctx, taskTimeout, func(ctx context.Context) error {
		var err error
		vm, err = c.WaitUnlocked(ctx, ref)
		if err != nil {
			return poll.Final(err)
		}
		if vm.Presence == plan.Owned {
			err = check(vm)
		}
		if err == nil {
			err = vm.CheckDelete(ref)
		}
		if err != nil || vm.Presence != plan.Owned {
			return poll.Final(err)
		}
		if !vm.Config.IsTemplate() {
			err = vm.VM.powerOff(ctx, "stop", nil)
		}
		if err == nil {
			err = vm.VM.destroy(ctx, forGood)
		}
		if !forGood && (says(err, "purge parameter") || says(err, "replication")) {
			forGood = true // Proxmox deletes a VM under HA or replication no other way.
			return err
		}
		tries++
		if tries < 3 && (says(err, "is running") || says(err, "is locked") || says(err, "does not exist")) {
			return err
		}
		if says(err, "linked clone") {
			err = fmt.Errorf("%w; keep it, or give the linked clones of template %d disks of their own, "+
				"with `qm disk move VMID DISK OTHER-STORAGE --delete`", err, ref.VMID)
		}
		if err == nil {
			vm = VMStatus{Presence: plan.Absent}
		}
		return poll.Final(err)
	})
	return vm, err
}
