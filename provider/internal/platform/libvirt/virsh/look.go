package virsh

import (
	"context"
	_ "embed"
	"path"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// Domain is a title's name as it was found.
type Domain struct {
	Presence plan.Presence
	// OtherOwner says that a Foreign one has the mark of another owner.
	OtherOwner bool
	// RenamedTo is the name that the title's domain has been given by hand. It is Foreign until it has its own again.
	RenamedTo string
	// Boots are the incarnations that have a volume, and HasData says that a data disk has. Both may outlive the
	// domain.
	Boots   []int
	HasData bool

	// The rest is known only of one that is Ours.

	Running bool
	// Record is the text that its owner keeps in its metadata.
	Record string
	// DiskGeneration is that of its boot disk, or 0 if that was detached.
	DiskGeneration int
	// A disk has no pool and no size unless an active pool holds it.
	Boot  Disk
	Disks []Disk
	// OtherDisks were attached by hand.
	OtherDisks []string
}

//go:embed scripts/look.sh
var lookScript ssh.Script

// Look finds what has become of each name, and adds the owner's other domains.
func (h Host) Look(ctx context.Context, owner string, names []string) (map[string]Domain, error) {
	var all struct {
		Found []*found `xml:"found"`
		storage
	}
	values := ssh.Values{"owner": owner, "names": strings.Join(names, " "), "prefix": ownerPrefix(owner)}
	if err := h.read(ctx, lookScript, values, &all); err != nil {
		return nil, err
	}
	domains := map[string]Domain{}
	for _, name := range names {
		domains[name] = Domain{Presence: plan.Absent}
	}
	for _, f := range all.Found {
		name := f.Definition.Name
		domain := all.describe(f, OwnerRef{owner, name})
		if _, asked := domains[name]; asked || domain.Presence == plan.Owned {
			domains[name] = domain
		}
	}
	for _, f := range all.Found {
		ref := OwnerRef{owner, markOf(&f.Definition).Name}
		if domain, asked := domains[ref.Name]; asked && domain.Presence == plan.Absent &&
			f.Definition.UUID == ref.uuid() {
			domains[ref.Name] = Domain{Presence: plan.Foreign, RenamedTo: f.Definition.Name}
		}
	}
	return domains, nil
}

// Find is Look for one title, and alone tells of its volumes.
func (h Host) Find(ctx context.Context, ref OwnerRef) (Domain, error) {
	s, err := h.snapshot(ctx, ref, "")
	domain := s.describe(s.Domain, ref)
	for _, v := range s.Volumes {
		if diskGeneration := ref.diskGeneration(v.Name); diskGeneration > 0 {
			domain.Boots = append(domain.Boots, diskGeneration)
		}
		domain.HasData = domain.HasData || strings.HasPrefix(v.Name, ref.dataPrefix())
	}
	return domain, err
}

func (s storage) describe(f *found, ref OwnerRef) Domain {
	domain := Domain{Presence: f.presence(ref)}
	if domain.Presence == plan.Foreign {
		owner := markOf(&f.Definition).Owner
		domain.OtherOwner = owner != "" && owner != ref.Owner
	}
	if domain.Presence != plan.Owned {
		return domain
	}
	domain.Running, domain.Record = f.is(running), metadataOf(&f.Definition).Record
	for _, disk := range f.attached() {
		switch source := sourceOf(disk); {
		case domain.DiskGeneration == 0 && ref.diskGeneration(source) > 0:
			domain.DiskGeneration, domain.Boot = ref.diskGeneration(source), s.measure(source, "")
		case stem(source) == stem(ref.dataName(disk.Serial)):
			domain.Disks = append(domain.Disks, s.measure(source, disk.Serial))
		case disk.Device == "disk" && path.Base(source) != ref.seedName():
			domain.OtherDisks = append(domain.OtherDisks, source)
		}
	}
	return domain
}

func (s storage) measure(file, serial string) Disk {
	disk := Disk{Serial: serial}
	for _, pool := range s.Pools {
		if pool.Target.Path == path.Dir(file) {
			disk.Pool = pool.Name
		}
	}
	for _, v := range s.Volumes {
		if v.Target.Path == file {
			disk.GiB = int(wholeGiB(v.Capacity.Value))
		}
	}
	return disk
}

func (f *found) attached() []libvirtxml.DomainDisk {
	if f == nil || f.Definition.Devices == nil {
		return nil
	}
	return f.Definition.Devices.Disks
}

// sourceOf names what a disk is stored on, or else its device in the guest.
func sourceOf(disk libvirtxml.DomainDisk) string {
	switch source := disk.Source; {
	case source == nil:
	case source.File != nil:
		return source.File.File
	case source.Block != nil:
		return source.Block.Dev
	case source.Volume != nil:
		return source.Volume.Pool + "/" + source.Volume.Volume
	}
	return disk.Target.Dev
}
