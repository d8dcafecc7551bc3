package proxmox

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Data disks are on the virtio bus, which leaves the SCSI slots to the CSI driver.
const dataSlots = 16

func dataSlot(i int) string { return fmt.Sprint("virtio", i) }

// dataDisks returns a VM's data disks, by serial.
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
	return strings.HasPrefix(slot, "virtio") &&
		strings.HasPrefix(config.Options(slot, "file")["serial"], state.Serial(""))
}

// freeSlot finds a slot for a data disk. It skips virtio0, where a template may have its boot disk.
func freeSlot(taken func(slot string) bool) string {
	for i := 1; ; i++ {
		if !taken(dataSlot(i)) {
			return dataSlot(i)
		}
	}
}

// fitDataDisks adds the data disks that a VM lacks to changes, and those that are too small to growth.
func fitDataDisks(config pve.Config, want map[string]spec.DataDisk, changes pve.Params, growth map[string]spec.GiB) {
	has := dataDisks(config)
	for _, name := range slices.Sorted(maps.Keys(want)) {
		switch disk, there := has[state.Serial(name)]; {
		case !there:
			slot := freeSlot(func(slot string) bool { return config[slot] != "" || changes[slot] != nil })
			changes[slot] = fmt.Sprintf("%s:%d,serial=%s,discard=on,iothread=1", want[name].Datastore,
				want[name].Size, state.Serial(name))
		case disk.GiB < int(want[name].Size):
			growth[disk.Slot] = want[name].Size
		}
	}
}
