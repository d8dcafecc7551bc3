package virsh

import (
	"context"
	"path"
	"slices"

	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// A domain has a carry disk only during a rebuild. Ensure attaches it for as long as its volume exists. The
// disk comes and goes while the domain is off, since a domain may have no slot that takes one while it runs.

func (r OwnerRef) carryName() string { return r.prefix() + "carry.qcow2" }

// carryDisk returns the domain's carry volume, if there is one. It outlasts a domain that is undefined by hand.
func (s storage) carryDisk(ref OwnerRef) []volume {
	file := s.pathOf(ref.carryName())
	if file == "" {
		return nil
	}
	disk := s.measure(file, state.CarrySerial)
	size := uint64(disk.GiB) * gib
	return []volume{{pool: disk.Pool, path: file, serial: disk.Serial, size: size, current: size}}
}

// AddCarryDisk shuts the domain down, and gives it an empty carry disk.
func (h Host) AddCarryDisk(ctx context.Context, ref OwnerRef, pool string, gibibytes int) error {
	if err := h.DropCarryDisk(ctx, ref); err != nil {
		return err
	}
	s, err := h.inspect(ctx, ref, "")
	if err != nil {
		return err
	}
	v, err := s.place(pool, ref.carryName(), gibibytes)
	if err == nil {
		err = h.create(ctx, v)
	}
	if err != nil {
		return err
	}
	v.serial = state.CarrySerial
	return h.editDisks(ctx, ref, func(disks []libvirtxml.DomainDisk) []libvirtxml.DomainDisk {
		return append(disks, virtioDisk(freeTarget(disks, 0), v, "qcow2"))
	})
}

// DropCarryDisk shuts the domain down and deletes its carry disk, if it has one.
func (h Host) DropCarryDisk(ctx context.Context, ref OwnerRef) error {
	s, err := h.inspect(ctx, ref, "")
	file := s.pathOf(ref.carryName())
	if err != nil || file == "" {
		return err
	}
	err = h.editDisks(ctx, ref, func(disks []libvirtxml.DomainDisk) []libvirtxml.DomainDisk {
		return slices.DeleteFunc(disks, func(disk libvirtxml.DomainDisk) bool {
			return path.Base(sourceOf(disk)) == ref.carryName()
		})
	})
	if err != nil {
		return err
	}
	return h.deleteVolumes(ctx, file)
}

func (h Host) editDisks(
	ctx context.Context, ref OwnerRef, edit func([]libvirtxml.DomainDisk) []libvirtxml.DomainDisk,
) error {
	domain, err := h.requireOwned(ctx, ref)
	if err != nil {
		return err
	}
	domain.Definition.Devices.Disks = edit(domain.Definition.Devices.Disks)
	definition, err := domain.Definition.Marshal()
	if err == nil {
		err = h.shutDown(ctx, domain.Definition.UUID)
	}
	if err != nil {
		return err
	}
	return h.do(ctx, defineScript, ssh.Values{"xml": definition})
}
