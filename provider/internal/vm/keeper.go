package vm

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
)

// A keeper is a VM in which 0.1.0 parked another's data disks during a rebuild. One that was interrupted leaves them there.

const keeperNotes = "Holds data disks during a rebuild."

func keeperOf(title pve.Title) pve.Title { return helperOf(title, 900_000_000) }

// helperOf is a title among VMIDs that are far from those that people choose.
func helperOf(title pve.Title, first int) pve.Title {
	return pve.Title{Owner: title.Owner, VMID: first + (title.VMID+50_000_000)%100_000_000}
}

// takeBack gives a VM the data disks that its keeper has, if it has one. It returns the VM as it is then.
func takeBack(ctx context.Context, o own) (own, error) {
	title := keeperOf(o.title)
	keeper, err := pve.From(ctx).Settle(ctx, title)
	switch {
	case err != nil || keeper.Standing == pve.Free:
		return o, err
	case keeper.Standing == pve.Foreign && !keeper.Hidden:
		return o, fmt.Errorf("%s may have its data disks, but lacks the mark; put %s back in its notes", keeper.Occupant(), title.Mark())
	case keeper.Standing != pve.Ours:
		return o, fmt.Errorf("another VM may have its data disks: %w", keeper.Obstacle(title))
	case keeper.VM.Host != o.VM.Host:
		keeper.VM, err = keeper.VM.Migrate(ctx, o.VM.Host)
	}
	if err == nil {
		err = amend(ctx, o.title, holdData)
	}
	if err == nil {
		err = o.VM.Shutdown(ctx, true)
	}
	if err == nil {
		err = handOver(ctx, keeper, o.Holding)
	}
	if err == nil {
		err = Release(ctx, title)
	}
	if err != nil {
		return o, fmt.Errorf("taking its data disks back from VM %d: %w", keeper.VM.ID, err)
	}
	return load(ctx, o.title)
}

// holdData ends the proof that a new VM holds nothing, on the strength of which it could be deleted.
func holdData(o own) (pve.Params, error) {
	if !o.note.record().NeverUsed() {
		return nil, nil
	}
	used := *o.note
	used.Used = max(used.Incarnation-1, 1)
	return o.noting(used), nil
}

func handOver(ctx context.Context, from, to pve.Holding) error {
	disks, has := dataDisks(from.Config), dataDisks(to.Config)
	for _, serial := range slices.Sorted(maps.Keys(disks)) {
		if _, twice := has[serial]; twice {
			return fmt.Errorf("VMs %d and %d both have a disk %s; detach that of VM %[2]d, which keeps it as an unused disk",
				from.VM.ID, to.VM.ID, serial)
		}
		slot := freeSlot(func(slot string) bool { return to.Config[slot] != "" })
		if err := from.VM.GiveDisk(ctx, disks[serial].Slot, to.VM, slot); err != nil {
			return err
		}
		to.Config[slot] = serial
	}
	return nil
}
