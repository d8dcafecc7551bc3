package guest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// drives are the data disks that a guest has.
type drives struct {
	mu    sync.Mutex
	disks []pve.DataDisk
	loops map[string]*loop // by disk
}

// SetDataDisks plugs, unplugs and grows the data disks of a running guest.
func (h *Hypervisor) SetDataDisks(vmid int, disks []pve.DataDisk) error {
	m := h.machine(vmid)
	if m == nil || m.drives.equal(disks) {
		return nil
	}
	h.mu.Lock()
	err := h.checkDataDisks(m, disks)
	if err == nil {
		err = m.plug(disks)
	}
	h.mu.Unlock()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	pid := m.initPID()
	// If the guest is between two boots, the error does not matter: it finds its disks at the next boot.
	if _, err := h.Shell(ctx, vmid, "/usr/lib/lab/disks.sh"); pid != 0 && pid == m.initPID() {
		return err
	}
	return nil
}

// checkDataDisks fails if a disk cannot be plugged in. Disks that m already has pass, and m may be nil. The
// caller must hold h.mu.
func (h *Hypervisor) checkDataDisks(m *machine, disks []pve.DataDisk) error {
	for _, disk := range disks {
		if m != nil && m.drives.has(disk.Disk) {
			continue
		}
		if err := h.checkIdle(disk.Disk); err != nil {
			return err
		}
		if info, err := os.Stat(h.disk(disk.Disk)); err == nil && info.IsDir() {
			return fmt.Errorf("disk %s came from an image, and the lab can only boot from such a disk", disk.Disk)
		}
	}
	return nil
}

func (d *drives) equal(disks []pve.DataDisk) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Equal(d.disks, disks)
}

func (d *drives) has(disk string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.loops[disk] != nil
}

// plug gives each disk a loop device, and lists the devices in the file that the guest's disks.sh reads.
func (m *machine) plug(disks []pve.DataDisk) error {
	d := &m.drives
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.loops == nil {
		return nil // the guest is off
	}
	for id, l := range d.loops {
		if !slices.ContainsFunc(disks, func(disk pve.DataDisk) bool { return disk.Disk == id }) {
			delete(d.loops, id)
			if err := l.close(); err != nil {
				return err
			}
		}
	}
	var list strings.Builder
	for _, disk := range disks {
		if d.loops[disk.Disk] == nil {
			l, err := openLoop(m.disk(disk.Disk))
			if err != nil {
				return err
			}
			d.loops[disk.Disk] = l
		}
		l := d.loops[disk.Disk]
		major, minor, err := l.numbers()
		if err := errors.Join(err, l.resize(disk.Size)); err != nil {
			return fmt.Errorf("plugging in disk %s: %w", disk.Disk, err)
		}
		fmt.Fprintln(&list, l.device.Name(), major, minor, disk.ID)
	}
	d.disks = disks
	path := filepath.Join(m.dir, "drives", "list")
	return errors.Join(os.WriteFile(path+".new", []byte(list.String()), 0o644), os.Rename(path+".new", path))
}

// release closes the loop devices. No disk can be plugged in afterwards.
func (d *drives) release() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var errs []error
	for _, l := range d.loops {
		errs = append(errs, l.close())
	}
	d.disks, d.loops = nil, nil
	return errors.Join(errs...)
}
