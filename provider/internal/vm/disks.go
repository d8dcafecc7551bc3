package vm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Data disks are on the virtio bus, which leaves the SCSI slots to the CSI driver.
const dataSlots = 16

func dataSlot(i int) string { return fmt.Sprint("virtio", i) }

// dataDisks are by serial.
func dataDisks(config pve.Config) map[string]pve.Disk {
	disks := map[string]pve.Disk{}
	for i := range dataSlots {
		if disk, found := config.Disk(dataSlot(i)); found && isDataDisk(config, disk.Slot) {
			disks[config.Options(disk.Slot, "file")["serial"]] = disk
		}
	}
	return disks
}

func isDataDisk(config pve.Config, slot string) bool {
	return strings.HasPrefix(slot, "virtio") && strings.HasPrefix(config.Options(slot, "file")["serial"], plan.Serial(""))
}

// freeSlot spares the first, where a template may have its boot disk.
func freeSlot(taken func(slot string) bool) string {
	for i := 1; ; i++ {
		if !taken(dataSlot(i)) {
			return dataSlot(i)
		}
	}
}

// fitDataDisks adds those that a VM lacks to changes, and those that are too small to growth.
func fitDataDisks(config pve.Config, want map[string]spec.DataDisk, changes pve.Params, growth map[string]spec.GiB) {
	has := dataDisks(config)
	for _, name := range slices.Sorted(maps.Keys(want)) {
		switch disk, there := has[plan.Serial(name)]; {
		case !there:
			slot := freeSlot(func(slot string) bool { return config[slot] != "" || changes[slot] != nil })
			changes[slot] = fmt.Sprintf("%s:%d,serial=%s,discard=on,iothread=1", want[name].Datastore, want[name].Size, plan.Serial(name))
		case disk.GiB < int(want[name].Size):
			growth[disk.Slot] = want[name].Size
		}
	}
}

// These start the notes of the VMs that only hold disks for another.
const (
	keeperNotes = "Holds data disks during a rebuild."
	donorNotes  = "Holds a new boot disk during a rebuild."
)

// keeperOf is the VM that holds another's data disks while that is rebuilt, since Proxmox deletes a VM
// only with all the disks that it owns. Its VMID is far from those that people choose.
func keeperOf(title pve.Title) pve.Title {
	return pve.Title{Owner: title.Owner, VMID: 900_000_000 + (title.VMID+50_000_000)%100_000_000}
}

// park gives a VM's data disks to its keeper.
func park(ctx context.Context, title pve.Title) error {
	client, keeperTitle := pve.From(ctx), keeperOf(title)
	held, err := client.Settle(ctx, title)
	if err == nil && held.Standing == pve.Offline {
		return fmt.Errorf("%s is on a host that is offline; bring that back", held.Occupant())
	}
	if err != nil || held.Standing != pve.Ours || len(dataDisks(held.Config)) == 0 {
		return err
	}
	step.Status(ctx, "setting the data disks aside, in VM %d", keeperTitle.VMID)
	keeper, err := client.Settle(ctx, keeperTitle)
	if err == nil && keeper.Standing == pve.Free {
		_, err = client.Create(ctx, held.VM.Host, keeperTitle.VMID, pve.Params{
			"name": fmt.Sprint("disks-of-", title.VMID), "description": keeperNotes + "\n\n" + keeperTitle.Notes(),
		})
	}
	if err == nil {
		keeper, err = client.Own(ctx, keeperTitle)
	}
	if err == nil {
		err = held.VM.Shutdown(ctx, true)
	}
	if err == nil {
		err = handOver(ctx, held, keeper)
	}
	if err != nil {
		return fmt.Errorf("setting the data disks of VM %d aside, so it was not deleted: %w", title.VMID, err)
	}
	return nil
}

// unpark gives a VM the data disks that its keeper has, if it has one. It returns the VM as it is then.
func unpark(ctx context.Context, title pve.Title, held pve.Holding) (pve.Holding, error) {
	client := pve.From(ctx)
	keeper, err := client.Settle(ctx, keeperOf(title))
	switch {
	case err != nil || keeper.Standing == pve.Free:
		return held, err
	case keeper.Standing == pve.Foreign:
		return held, fmt.Errorf("%s may have its data disks, but lacks the mark; put %s back in its notes, or give this node another VMID", keeper.Occupant(), keeperOf(title).Mark())
	case keeper.Standing == pve.Offline:
		return held, fmt.Errorf("its data disks are in %s, which is offline; bring that host back", keeper.Occupant())
	case keeper.VM.Host != held.VM.Host:
		keeper.VM, err = keeper.VM.Migrate(ctx, held.VM.Host)
	}
	if err == nil {
		err = held.VM.Shutdown(ctx, true)
	}
	if err == nil {
		err = handOver(ctx, keeper, held)
	}
	if err == nil {
		err = Release(ctx, keeperOf(title))
	}
	if err != nil {
		return held, fmt.Errorf("taking its data disks back from VM %d: %w", keeper.VM.ID, err)
	}
	return client.Own(ctx, title)
}

func handOver(ctx context.Context, from, to pve.Holding) error {
	disks, has := dataDisks(from.Config), dataDisks(to.Config)
	for _, serial := range slices.Sorted(maps.Keys(disks)) {
		if _, twice := has[serial]; twice {
			return fmt.Errorf("VMs %d and %d both have a disk %s; remove the one without the data", from.VM.ID, to.VM.ID, serial)
		}
		slot := freeSlot(func(slot string) bool { return to.Config[slot] != "" })
		if err := from.VM.GiveDisk(ctx, disks[serial].Slot, to.VM, slot); err != nil {
			return err
		}
		to.Config[slot] = serial
	}
	return nil
}
