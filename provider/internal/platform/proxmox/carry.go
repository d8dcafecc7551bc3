package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// pack saves the folders that are to be kept of the VM's boot disk. If that disk is unused, they are saved already.
func (p claimParams) pack(ctx context.Context, o ownedVM) error {
	if o.note.record().DiskUnused() {
		return nil
	}
	if p.Carry == nil {
		return dropCarryDisk(ctx, o.ref)
	}
	// An earlier try may have powered it off.
	if err := o.VM.Start(ctx); err != nil {
		return err
	}
	boot, _ := o.systemDisk()
	return p.Carry.Pack(ctx, func(gibibytes int) error {
		if err := dropCarryDisk(ctx, o.ref); err != nil || gibibytes == 0 {
			return err
		}
		return addCarryDisk(ctx, o.ref, cmp.Or(boot.Datastore, p.Request.Datastore), gibibytes)
	})
}

// carrySlot returns the slot of the VM's carry disk, or "".
func (o ownedVM) carrySlot() string {
	for i := range dataSlots {
		if o.serial(dataSlot(i)) == state.CarrySerial {
			return dataSlot(i)
		}
	}
	return ""
}

// addCarryDisk gives a running VM a carry disk.
func addCarryDisk(ctx context.Context, ref pve.OwnerRef, datastore string, gibibytes int) error {
	return update(ctx, ref, func(o ownedVM) (pve.Params, error) {
		if slot := o.carrySlot(); slot != "" {
			// A VM without a note, as from 0.1.0, has kept the disk of an earlier try.
			if disk, _ := o.Config.Disk(slot); o.note == nil && disk.GiB >= gibibytes {
				return nil, nil
			}
			return nil, fmt.Errorf("the disk of an earlier try is still in %s; restart the VM, or remove that disk", slot)
		}
		if !o.Config.HotplugsDisks() {
			return nil, errors.New("its VM does not hotplug disks, which is set under Options in Proxmox")
		}
		slot := freeSlot(func(slot string) bool { return o.Config[slot] != "" })
		return pve.Params{slot: fmt.Sprintf("%s:%d,serial=%s", datastore, gibibytes, state.CarrySerial)}, nil
	})
}

// dropCarryDisk deletes the VM's carry disk, unless that has the only copy.
func dropCarryDisk(ctx context.Context, ref pve.OwnerRef) error {
	err := update(ctx, ref, func(o ownedVM) (pve.Params, error) {
		slot := o.carrySlot()
		if slot == "" || o.note == nil || o.note.DiskUnused() {
			return nil, nil
		}
		// Once it is detached, it has no serial, and only the note shows that it is the stack's.
		next := *o.note
		next.OldVolumes = append(slices.Clone(next.OldVolumes), o.Config.Volume(slot))
		changes := o.noteChange(next)
		changes["delete"] = slot
		return changes, nil
	})
	if err != nil {
		return err
	}
	return dropLeftoverDisks(ctx, ref)
}
