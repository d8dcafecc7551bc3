package virsh

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"libvirt.org/go/libvirtxml"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

const gib = 1 << 30

// ownerPrefix has only the owner's lineage, since the volumes of a running domain cannot be renamed when it is adopted.
func ownerPrefix(owner string) string { return "proxk3s_" + state.Lineage(owner) + "_" }

func (r OwnerRef) prefix() string     { return ownerPrefix(r.Owner) + r.Name + "_" }
func (r OwnerRef) dataPrefix() string { return r.prefix() + "data_" }
func (r OwnerRef) bootName(diskGeneration int) string {
	return fmt.Sprintf("%sboot_%d.qcow2", r.prefix(), diskGeneration)
}
func (r OwnerRef) dataName(serial string) string { return r.dataPrefix() + serial + ".qcow2" }
func (r OwnerRef) seedName() string              { return r.prefix() + "seed.iso" }

// diskGeneration reads the disk generation from the name of a boot volume, or of a snapshot's overlay on one. It
// returns 0 for any other file.
func (r OwnerRef) diskGeneration(file string) int {
	number, named := strings.CutPrefix(stem(file), r.prefix()+"boot_")
	diskGeneration, err := strconv.Atoi(number)
	if !named || err != nil {
		return 0
	}
	return diskGeneration
}

// hostView is everything on a host that matters for one domain.
type hostView struct {
	Capabilities libvirtxml.Caps `xml:"capabilities"`
	Domain       *domainInfo     `xml:"found"`
	storage
}

// storage is the part of a host's storage that a script was asked about.
type storage struct {
	// Pools are the active pools that hold files.
	Pools []libvirtxml.StoragePool `xml:"pool"`
	// Volumes are the volumes of one domain or of one owner, in any pool, and perhaps a base image.
	Volumes []libvirtxml.StorageVolume `xml:"volume"`
}

//go:embed scripts/inspect.sh
var inspectScript ssh.Script

func (h Host) inspect(ctx context.Context, ref OwnerRef, base string) (s hostView, err error) {
	err = h.read(ctx, inspectScript, ssh.Values{"name": ref.Name, "prefix": ref.prefix(), "base": base}, &s)
	return s, err
}

// directory returns where a pool keeps its files.
func (s hostView) directory(pool string) (string, error) {
	for _, p := range s.Pools {
		if p.Name == pool {
			return p.Target.Path, nil
		}
	}
	return "", fmt.Errorf("there is no active storage pool %s that holds files; see `virsh pool-list --all`", pool)
}

// volume is one of a domain's disks, as it should be.
type volume struct {
	pool, path, serial string
	// size and current are in bytes. A volume that does not exist has no current size.
	size, current uint64
	// backing is the path of the image to make it from.
	backing string
}

func (v volume) name() string { return path.Base(v.path) }

// layout is all of a domain's disks.
type layout struct {
	// disks has the boot disk first.
	disks []volume
	seed  volume
	// replaced is the path of the boot volume that is to be deleted, if any.
	replaced string
}

// layOut compares the wanted disks with those that exist, and refuses what would lose data.
func (s hostView) layOut(spec Spec) (layout, error) {
	dir, err := s.directory(spec.Pool)
	if err != nil {
		return layout{}, err
	}
	boot, err := s.place(spec.Pool, spec.OwnerRef.bootName(spec.DiskGeneration), int(spec.Disk))
	if err == nil && boot.current == 0 {
		boot.backing = path.Join(dir, spec.Base)
		err = s.checkBase(boot)
	}
	if err != nil {
		return layout{}, fmt.Errorf("the boot disk: %w", err)
	}
	l := layout{disks: []volume{boot}, seed: volume{pool: spec.Pool, path: path.Join(dir, spec.OwnerRef.seedName())}}
	l.replaced, err = s.replaced(spec)
	if err != nil {
		return layout{}, err
	}
	for _, disk := range spec.DataDisks {
		data, err := s.place(cmp.Or(disk.Pool, spec.Pool), spec.OwnerRef.dataName(disk.Serial), disk.GiB)
		if err != nil {
			return layout{}, fmt.Errorf("disk %s: %w", disk.Serial, err)
		}
		data.serial = disk.Serial
		l.disks = append(l.disks, data)
	}
	l.disks = append(l.disks, s.carryDisk(spec.OwnerRef)...)
	return l, nil
}

// replaced returns the path of the boot volume that the spec's boot volume replaces, or "".
func (s hostView) replaced(spec Spec) (string, error) {
	switch has := s.describe(s.Domain, spec.OwnerRef).DiskGeneration; {
	case s.Domain == nil || has == spec.DiskGeneration:
		return "", nil
	case spec.Replace:
		return s.pathOf(spec.OwnerRef.bootName(has)), nil
	}
	return "", fmt.Errorf("the domain does not boot from %s, and was not touched; attach that again with `virsh edit`",
		spec.OwnerRef.bootName(spec.DiskGeneration))
}

// pathOf returns the path of a volume, or "" if there is no such volume.
func (s storage) pathOf(name string) string {
	for _, v := range s.Volumes {
		if v.Name == name {
			return v.Target.Path
		}
	}
	return ""
}

// place finds where a volume belongs, and its current size. It refuses to move or to shrink the volume.
func (s hostView) place(pool, name string, sizeGiB int) (volume, error) {
	dir, err := s.directory(pool)
	if err != nil {
		return volume{}, err
	}
	v := volume{pool: pool, path: path.Join(dir, name), size: uint64(sizeGiB) * gib}
	for _, existing := range s.Volumes {
		if existing.Name == name && existing.Target.Path != v.path {
			return v, fmt.Errorf("it is at %s, and cannot move to pool %s; name its pool again",
				existing.Target.Path, pool)
		}
		if existing.Name == name {
			v.current = existing.Capacity.Value
		}
	}
	if v.current > v.size {
		return v, fmt.Errorf("it has %d GiB, and cannot shrink to %d GiB", wholeGiB(v.current), sizeGiB)
	}
	// An external snapshot's overlay is named after the disk, and holds all that was written since.
	for _, attached := range s.Domain.disks() {
		if attached != v.path && stem(attached) == stem(v.path) {
			return v, fmt.Errorf("the domain uses %s in its place; "+
				"merge any snapshot with `virsh blockcommit`, or name the disk's pool again", attached)
		}
	}
	return v, nil
}

func (s hostView) checkBase(boot volume) error {
	i := slices.IndexFunc(s.Volumes, func(v libvirtxml.StorageVolume) bool { return v.Target.Path == boot.backing })
	if i < 0 {
		return fmt.Errorf("%s is not in pool %s; put it back, and run `virsh pool-refresh %[2]s`",
			boot.name(), boot.pool)
	}
	if size := s.Volumes[i].Capacity.Value; size > boot.size {
		return fmt.Errorf("%d GiB is smaller than the image; give it at least %d GiB",
			wholeGiB(boot.size), wholeGiB(size))
	}
	return nil
}

func wholeGiB(bytes uint64) uint64 { return (bytes + gib - 1) / gib }

func stem(file string) string { return strings.TrimSuffix(path.Base(file), path.Ext(file)) }

// disks returns the files that a domain has attached.
func (f *domainInfo) disks() (files []string) {
	for _, disk := range f.attached() {
		if disk.Source != nil && disk.Source.File != nil {
			files = append(files, disk.Source.File.File)
		}
	}
	return files
}

// definition returns the XML for a volume that no other user can read.
func (v volume) definition(format string) (string, error) {
	definition := libvirtxml.StorageVolume{
		Name:     v.name(),
		Capacity: &libvirtxml.StorageVolumeSize{Unit: "bytes", Value: v.size},
		Target: &libvirtxml.StorageVolumeTarget{
			Format:      &libvirtxml.StorageVolumeTargetFormat{Type: format},
			Permissions: &libvirtxml.StorageVolumeTargetPermissions{Mode: "0600"},
		},
	}
	if format == "qcow2" {
		// The older version, which is libvirt's default, cannot give trimmed space back.
		definition.Target.Compat = "1.1"
		definition.Allocation = &libvirtxml.StorageVolumeSize{}
	}
	if v.backing != "" {
		definition.BackingStore = &libvirtxml.StorageVolumeBackingStore{
			Path: v.backing, Format: &libvirtxml.StorageVolumeTargetFormat{Type: "qcow2"},
		}
	}
	return definition.Marshal()
}

const (
	createScript ssh.Script = `printf %s "${in[xml]}" | virsh vol-create --pool "${in[pool]}" --file /dev/stdin`
	resizeScript ssh.Script = `virsh vol-resize --pool "${in[pool]}" --vol "${in[name]}" --capacity "${in[size]}"`
)

func (h Host) create(ctx context.Context, v volume) error {
	definition, err := v.definition("qcow2")
	if err != nil {
		return err
	}
	return h.do(ctx, createScript, ssh.Values{"pool": v.pool, "xml": definition})
}

func (h Host) grow(ctx context.Context, v volume) error {
	return h.do(ctx, resizeScript, ssh.Values{"pool": v.pool, "name": v.name(), "size": fmt.Sprint(v.size)})
}
