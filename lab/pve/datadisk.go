package pve

import (
	"cmp"
	"net/url"
	"regexp"
)

// dataDisks lists a VM's disks other than the one it boots from. A blank volume gets its contents
// from the Hypervisor when a guest first sees it.
func (s *Simulator) dataDisks(v *vm, system string) (disks []DataDisk, err error) {
	plugged := map[string]DataDisk{}
	for _, a := range s.attachments(v) {
		if !isDisk(a.key, a.drive) || a.volume.disk == system {
			continue
		}
		if a.volume.disk == "" {
			a.volume.disk, err = s.cfg.Hypervisor.BlankDisk()
			if err != nil {
				return nil, err
			}
		}
		disk := DataDisk{Disk: a.volume.disk, Size: a.volume.size, ID: s.diskID(a)}
		// Proxmox takes a new serial number at once, but does not tell QEMU.
		if old := v.plugged[a.key]; old.Disk == disk.Disk {
			disk.ID = old.ID
		}
		disks, plugged[a.key] = append(disks, disk), disk
	}
	v.plugged = plugged
	return disks, nil
}

// hotplugDisks gives a running guest its current data disks.
func (s *Simulator) hotplugDisks(v *vm) error {
	if !v.hasGuest() || !s.running(v) {
		return nil
	}
	disks, err := s.dataDisks(v, v.systemDisk)
	if err == nil {
		s.unlocked(func() { err = s.cfg.Hypervisor.SetDataDisks(v.id, disks) })
	}
	return failIf(err != nil, "hotplug problem - %v", err)
}

// maxSerial is how much of a serial number a virtio or ATA disk passes on.
const maxSerial = 20

var unsafeInLink = regexp.MustCompile(`[^\w#+.:=@-]`)

// diskID is the name that udev would give a drive in /dev/disk/by-id.
func (s *Simulator) diskID(a attachment) string {
	serial, _ := url.PathUnescape(a.drive.options["serial"]) // what cannot be decoded counts as none
	serial = unsafeInLink.ReplaceAllString(serial[:min(len(serial), maxSerial)], "_")
	switch bus := family(a.key); {
	case bus == "scsi" && s.cfg.Version == V8:
		return "scsi-0QEMU_QEMU_HARDDISK_" + cmp.Or(serial, "drive-"+a.key)
	case bus == "scsi":
		return "scsi-0QEMU_QEMU_HARDDISK_drive-" + a.key
	case serial == "":
		return ""
	case bus == "virtio":
		return "virtio-" + serial
	}
	return "ata-QEMU_HARDDISK_" + serial
}
