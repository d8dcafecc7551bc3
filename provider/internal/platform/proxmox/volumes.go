package proxmox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
)

const (
	// firstSlot has the boot disk of a VM without a template.
	firstSlot = "scsi0"
	efiSlot   = "efidisk0"
	tpmSlot   = "tpmstate0"

	// spareSlot holds a new boot disk until it takes the old one's place. Proxmox fills such slots from the first.
	spareSlot = "unused255"
	// copySlot does so for one that had to be copied, which Proxmox does only to an attached disk. That has copySerial.
	copySlot   = "scsi30"
	copySerial = "proxk3s-spare"
	// templateSerial starts the serial of each further disk that a VM got from its template.
	templateSerial = "tpl-"
)

func (o ownedVM) serial(slot string) string { return o.Config.Options(slot, "file")["serial"] }

// bootDisk is the one that a rebuild erases.
func (o ownedVM) bootDisk() (pve.Disk, bool) {
	disk, found := o.Config.BootDisk()
	if o.note != nil && o.note.Boot != "" {
		disk, found = o.Config.Disk(o.note.Boot)
	}
	if !found || isDataDisk(o.Config, disk.Slot) {
		return pve.Disk{}, false
	}
	return disk, true
}

// systemDisk is bootDisk, or else the one that the VM boots from, as after a move to another bus. It is not for
// erasing.
func (o ownedVM) systemDisk() (pve.Disk, bool) {
	if disk, found := o.bootDisk(); found {
		return disk, true
	}
	return o.Config.BootDisk()
}

// isSystem says whether a slot holds what came with the boot disk, and goes with it.
func (o ownedVM) isSystem(slot string) bool {
	boot, _ := o.bootDisk()
	return slot == boot.Slot || slot == efiSlot || strings.HasPrefix(o.serial(slot), templateSerial) ||
		o.note != nil && slices.Contains(o.note.With, slot)
}

// isScrap says whether a slot holds what an unfinished rebuild left.
func (o ownedVM) isScrap(slot string) bool {
	listed := o.note != nil && slices.Contains(o.note.Scrap, o.Config.Volume(slot))
	return slot == spareSlot || o.serial(slot) == copySerial || listed && strings.HasPrefix(slot, "unused")
}

// otherDisks are the volumes that would go with the VM, though the stack did not make them. A CSI driver's
// volumes belong to a VMID of its own, and so are not among them.
func (o ownedVM) otherDisks() (disks []string) {
	for _, slot := range o.Config.OwnedBy(o.VM.ID) {
		if !o.isSystem(slot) && !o.isScrap(slot) && !isDataDisk(o.Config, slot) && slot != tpmSlot {
			disks = append(disks, fmt.Sprintf("%s (%s)", o.Config.Volume(slot), slot))
		}
	}
	return disks
}

// markTemplateDisks gives a serial to each further disk of a VM that has yet to boot. Unlike its slot or its name,
// that stays with the disk, and no other disk takes it over. One that has a serial of its own counts as the user's.
func markTemplateDisks(o ownedVM) (pve.Params, error) {
	changes := pve.Params{}
	if o.note == nil {
		return changes, nil
	}
	for _, slot := range o.note.With {
		if o.Config[slot] != "" && o.serial(slot) == "" {
			changes[slot] = o.Config[slot] + ",serial=" + templateSerial + slot
		}
	}
	return changes, nil
}
