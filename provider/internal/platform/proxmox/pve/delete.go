package pve

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// CheckDelete fails for a protected VM, which would be stopped and then not deleted. It also fails for a hidden VM,
// which would be dropped from state though it may be the stack's. Without quorum either could happen.
func (s VMStatus) CheckDelete(ref OwnerRef) error {
	switch {
	case s.ReadOnly && (s.Presence == plan.Owned || s.Presence == plan.HostOffline):
		return ErrNoQuorum
	case s.Presence == plan.Hidden:
		return s.NotOwnedError(ref)
	case s.Presence == plan.Owned && s.Config.Protected():
		return fmt.Errorf("%s is protected in Proxmox; if all its disks may go, run `qm set %d --protection 0`",
			s.Description(), ref.VMID)
	}
	return nil
}

// FreeVMID deletes the VM that ref identifies, and fails unless the VMID is free afterwards.
func (c *Client) FreeVMID(ctx context.Context, ref OwnerRef) error {
	vm, err := c.Delete(ctx, ref, false)
	if err == nil && vm.Presence != plan.Absent {
		err = vm.NotOwnedError(ref)
	}
	return err
}

// Delete deletes the VM that ref identifies, with its disks, if the stack owns it and it can be reached. It returns
// what is left at the VMID. Without purge, the VMID stays in Proxmox's backup jobs for the VM that will have it next.
func (c *Client) Delete(ctx context.Context, ref OwnerRef, purge bool) (VMStatus, error) {
	return c.DeleteIf(ctx, ref, purge, func(VMStatus) error { return nil })
}

// DeleteIf is like Delete, but calls check before it stops the VM. If check fails, the VM is not touched.
func (c *Client) DeleteIf(
	ctx context.Context, ref OwnerRef, purge bool, check func(VMStatus) error,
) (vm VMStatus, err error) {
	// A task that an interrupted run left running may start or move the VM between these requests.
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
			err = vm.VM.destroy(ctx, purge)
		}
		if !purge && (errorContains(err, "purge parameter") || errorContains(err, "replication")) {
			purge = true // Proxmox deletes a VM under HA or replication only with purge.
			return err
		}
		tries++
		raced := errorContains(err, "is running") || errorContains(err, "is locked") ||
			errorContains(err, "does not exist") || Forbidden(err) // A VM that is gone has left its pool.
		if tries < 3 && raced {
			return err
		}
		if errorContains(err, "linked clone") {
			err = c.explainLinkedClones(ctx, vm, err)
		}
		if err == nil {
			vm = VMStatus{Presence: plan.Absent}
		}
		return poll.Final(err)
	})
	return vm, err
}

// ErrClonesOffline means that a template cannot be deleted only because of linked clones that cannot be reached.
var ErrClonesOffline = errors.New("its linked clones are on a host that is offline")

func (c *Client) explainLinkedClones(ctx context.Context, template VMStatus, refusal error) error {
	clones, _ := c.LinkedClones(ctx, template) // Without them, the refusal stands.
	inventory, err := c.Inventory(ctx)
	if err == nil && len(clones) > 0 && !slices.ContainsFunc(clones, func(id int) bool {
		clone, listed := inventory.VMs[id]
		return !listed || inventory.Online[clone.Host]
	}) {
		return ErrClonesOffline
	}
	return fmt.Errorf("%w; keep it, or give the linked clones of template %d disks of their own, "+
		"with `qm disk move VMID DISK OTHER-STORAGE --delete`", refusal, template.VM.ID)
}
