package pve

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// storage is an entry of storage.cfg. One that is not shared has its own volumes on each host.
type storage struct {
	name, kind string
	content    []string
	dir        string // empty for block storage
	shared     bool
}

func defaultStorages() []*storage {
	return []*storage{
		{name: "local", kind: "dir", dir: "/var/lib/vz", content: []string{"iso", "vztmpl", "backup", "import"}},
		{name: "local-lvm", kind: "lvmthin", content: []string{"images", "rootdir"}},
		{name: "local-zfs", kind: "zfspool", content: []string{"images", "rootdir"}},
		{name: "nfs", kind: "nfs", dir: "/mnt/pve/nfs", content: []string{"images", "iso", "import"}, shared: true},
	}
}

func (s *Simulator) findStorage(name string) (*storage, error) {
	for _, st := range s.storages {
		if st.name == name {
			return st, nil
		}
	}
	return nil, fail("storage '%s' does not exist", name)
}

func (s *Simulator) findImageStorage(name string) (*storage, error) {
	st, err := s.findStorage(name)
	if err == nil && !st.holds("images") {
		err = badParam("storage", "storage '%s' does not support vm images", name)
	}
	return st, err
}

func (st *storage) holds(content string) bool { return slices.Contains(st.content, content) }

// formatFor returns the format that a copy gets here.
func (st *storage) formatFor(wanted string) string {
	if st.dir == "" {
		return "raw"
	}
	return cmp.Or(wanted, "raw")
}

// roundUp returns the size that a volume really gets.
func (st *storage) roundUp(size int64) int64 {
	unit := cmp.Or(map[string]int64{"lvmthin": 4 * mib, "zfspool": mib}[st.kind], 1)
	return (size + unit - 1) / unit * unit
}

// volume is a VM's disk, or a downloaded file.
type volume struct {
	storage *storage
	host    *host // where it was made, which matters unless the storage is shared
	content string
	name    string // vm-100-disk-0, or a file's name
	format  string
	size    int64
	owner   int
	base    *volume // for a linked clone, the volume that it depends on
	disk    string  // the Hypervisor's; empty for a disk that no guest has seen
	data    []byte  // of a file
	// bootable disks descend from an imported image.
	bootable bool
}

const (
	// imageSize is the virtual size of Ubuntu's cloud images.
	imageSize     = 3584 * mib
	cloudInitSize = 4 * mib
	tpmStateSize  = 4 * mib
	// The firmware's variables, for efitype 2m and 4m.
	smallEFISize = 128 << 10
	largeEFISize = 528 << 10
)

func (v *volume) id() string {
	if v.base != nil {
		return v.base.id() + "/" + v.ownName()
	}
	return v.storage.name + ":" + v.ownName()
}

func (v *volume) ownName() string {
	switch {
	case v.content != "images":
		return v.content + "/" + v.name
	case v.storage.dir != "":
		return fmt.Sprintf("%d/%s.%s", v.owner, v.name, v.format)
	}
	return v.name
}

func (v *volume) path() string {
	switch v.storage.kind {
	case "lvmthin":
		return "/dev/pve/" + v.name
	case "zfspool":
		return "/dev/zvol/rpool/data/" + v.name
	}
	folder := map[string]string{"images": "images", "iso": "template"}[v.content]
	return path.Join(v.storage.dir, folder, v.ownName())
}

func (v *volume) isBase() bool { return v.content == "images" && strings.HasPrefix(v.name, "base-") }

func (v *volume) isCloudInit() bool { return v.name == cloudInitName(v.owner) }

func (v *volume) isOn(h *host) bool { return v.storage.shared || v.host == h }

func cloudInitName(vmid int) string { return fmt.Sprintf("vm-%d-cloudinit", vmid) }

// volumeOn returns nil for what is not a volume on that host, such as "none".
func (s *Simulator) volumeOn(h *host, id string) *volume {
	for _, v := range s.volumes {
		if v.isOn(h) && v.id() == id {
			return v
		}
	}
	return nil
}

func (s *Simulator) isPinned(base *volume) bool {
	return slices.ContainsFunc(s.volumes, func(v *volume) bool { return v.base == base })
}

// nameTaken reports whether a volume name is in use. base-100-disk-0 also blocks vm-100-disk-0.
func (s *Simulator) nameTaken(h *host, st *storage, name string) bool {
	return slices.ContainsFunc(s.volumes, func(v *volume) bool {
		return v.storage == st && v.isOn(h) && strings.Replace(v.name, "base-", "vm-", 1) == name
	})
}

func (s *Simulator) freeDiskName(h *host, st *storage, vmid int) string {
	for n := 0; ; n++ {
		if name := fmt.Sprintf("vm-%d-disk-%d", vmid, n); !s.nameTaken(h, st, name) {
			return name
		}
	}
}

// allocate adds a VM's volume, under the first free name unless it has one.
func (s *Simulator) allocate(v *volume) error {
	v.content = "images"
	if v.name == "" {
		v.name = s.freeDiskName(v.host, v.storage, v.owner)
	}
	if v.storage.dir == "" && v.format != "raw" {
		return fail("unsupported format '%s'", v.format)
	}
	if s.nameTaken(v.host, v.storage, v.name) {
		return v.errExists()
	}
	s.volumes = append(s.volumes, v)
	return nil
}

func (v *volume) errExists() error {
	switch v.storage.kind {
	case "lvmthin":
		return fail(`lvcreate 'pve/%s' error:   Logical Volume "%[1]s" already exists in volume group "pve"`, v.name)
	case "zfspool":
		return fail("zfs error: cannot create 'rpool/data/%s': dataset already exists", v.name)
	}
	return fail("disk image '%s' already exists", v.path())
}

// copyVolume allocates target, and fills it from a disk or a downloaded image.
func (s *Simulator) copyVolume(source, target *volume) error {
	target.size, target.bootable = source.size, source.bootable || source.content == "import"
	if source.isCloudInit() {
		target.name = cloudInitName(target.owner)
	} else if source.content == "import" {
		target.size = imageSize
	}
	if err := s.allocate(target); err != nil {
		return err
	}
	var err error
	from, disk := *source, ""
	s.unlocked(func() {
		if from.content == "import" {
			disk, err = s.cfg.Hypervisor.ImportDisk(from.data)
		} else if from.disk != "" {
			disk, err = s.cfg.Hypervisor.CloneDisk(from.disk)
		}
	})
	if err != nil {
		return cmp.Or(s.free(target), err)
	}
	target.disk = disk
	return nil
}

func (s *Simulator) free(v *volume) (err error) {
	if s.isPinned(v) {
		return fail("base volume '%s' is still in use by linked clones", v.ownName())
	}
	s.volumes = slices.DeleteFunc(s.volumes, func(other *volume) bool { return other == v })
	if disk := v.disk; disk != "" {
		s.unlocked(func() { err = s.cfg.Hypervisor.DeleteDisk(disk) })
	}
	return err
}
