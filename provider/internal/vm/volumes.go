package vm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
)

// spareSlot holds a new boot disk until it takes the old one's place. Proxmox fills such slots from the first.
const spareSlot = "unused255"

// templateSerial starts the serial of each further disk that a VM got from its template.
const templateSerial = "tpl-"

// bootDisk is the one that a rebuild erases.
func (o own) bootDisk() (pve.Disk, bool) {
	disk, found := o.Config.BootDisk()
	if o.note != nil && o.note.Boot != "" {
		disk, found = o.Config.Disk(o.note.Boot)
	}
	if !found || isDataDisk(o.Config, disk.Slot) {
		return pve.Disk{}, false
	}
	return disk, true
}

// isSystem says whether a slot holds what came with the boot disk, and goes with it.
func (o own) isSystem(slot string) bool {
	boot, _ := o.bootDisk()
	return slot == boot.Slot || slot == "efidisk0" || strings.HasPrefix(o.Config.Options(slot, "file")["serial"], templateSerial)
}

// isScrap says whether a slot holds what an unfinished rebuild left.
func (o own) isScrap(slot string) bool {
	return slot == spareSlot || strings.HasPrefix(slot, "unused") && o.note != nil && slices.Contains(o.note.Scrap, o.Config.Volume(slot))
}

// otherDisks are the volumes that would go with the VM, though the stack did not make them. A CSI driver's
// volumes belong to a VMID of its own, and so are not among them.
func (o own) otherDisks() (disks []string) {
	for _, slot := range o.Config.OwnedBy(o.VM.ID) {
		if !o.isSystem(slot) && !o.isScrap(slot) && !isDataDisk(o.Config, slot) && slot != "tpmstate0" {
			disks = append(disks, fmt.Sprintf("%s (%s)", o.Config.Volume(slot), slot))
		}
	}
	return disks
}
