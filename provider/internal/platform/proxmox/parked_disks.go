package proxmox

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
)

// A keeper is a VM in which 0.1.0 parked another VM's data disks during a rebuild.
// If that rebuild was interrupted, the disks are still there.

const keeperNotes = "Holds data disks during a rebuild."

func keeperOf(ref pve.OwnerRef) pve.OwnerRef { return helperOf(ref, 900_000_000) }

// takeParkedDisks gives a VM the data disks that its keeper has, if it has a keeper. It returns the VM as it is then.
func takeParkedDisks(ctx context.Context, o ownedVM) (ownedVM, error) {
	ref := keeperOf(o.ref)
	keeper, err := pve.From(ctx).WaitUnlocked(ctx, ref)
	switch {
	case err != nil || keeper.Presence == plan.Absent:
		return o, err
	case keeper.Presence == plan.Foreign:
		return o, fmt.Errorf("%s may have its data disks, but lacks the mark; put %s back in its notes",
			keeper.Description(), ref.Mark())
	case keeper.Presence != plan.Owned:
		return o, fmt.Errorf("another VM may have its data disks: %w", keeper.NotOwnedError(ref))
	case keeper.VM.Host != o.VM.Host:
		keeper.VM, err = keeper.VM.Migrate(ctx, o.VM.Host, nil)
	}
	if err == nil {
		err = update(ctx, o.ref, markHasData)
	}
	if err == nil {
		err = o.VM.Shutdown(ctx, true)
	}
	if err == nil {
		err = moveDataDisks(ctx, keeper, o.VMStatus)
	}
	if err == nil {
		err = DeleteVM(ctx, ref)
	}
	if err != nil {
		return o, fmt.Errorf("taking its data disks back from VM %d: %w", keeper.VM.ID, err)
	}
	return load(ctx, o.ref)
}

// markHasData records that a new VM holds data. A VM whose record says that it was never used could be deleted.
func markHasData(o ownedVM) (pve.Params, error) {
	if !o.note.record().NeverUsed() {
		return nil, nil
	}
	used := *o.note
	used.Used = max(used.DiskGeneration-1, 1)
	return o.noteChange(used), nil
}

func moveDataDisks(ctx context.Context, from, to pve.VMStatus) error {
	disks, has := dataDisks(from.Config), dataDisks(to.Config)
	for _, serial := range slices.Sorted(maps.Keys(disks)) {
		if _, twice := has[serial]; twice {
			return fmt.Errorf(
				"VMs %d and %d both have a disk %s; detach that of VM %[2]d, which keeps it as an unused disk",
				from.VM.ID, to.VM.ID, serial)
		}
		slot := freeSlot(func(slot string) bool { return to.Config[slot] != "" })
		if err := from.VM.ReassignDisk(ctx, disks[serial].Slot, to.VM, slot); err != nil {
			return err
		}
		to.Config[slot] = serial
	}
	return nil
}
