package pve

import (
	"cmp"
	"strings"
)

// findDisk returns the drive that the call's disk parameter names.
func (c *call) findDisk(v *vm) (attachment, error) {
	key := c.params["disk"]
	for _, a := range c.attachments(v) {
		if a.key == key {
			return a, nil
		}
	}
	return attachment{}, cmp.Or(failIf(!v.config.has(key), "disk '%s' does not exist", key),
		fail("disk '%s' has no associated volume", key))
}

// resizeDisk checks everything in its task, even that the VM exists.
func (c *call) resizeDisk() (any, error) {
	check := func(v *vm) error { return cmp.Or(c.checkDigest(v), c.checkUnlocked(v)) }
	return c.forkVM("resize", check, func(_ *task, v *vm) error {
		a, err := c.findDisk(v)
		if err != nil {
			return err
		}
		size, ok := parseSize(c.params["size"])
		if strings.HasPrefix(c.params["size"], "+") {
			size += a.volume.size
		}
		if err := cmp.Or(
			failIf(!ok, "unable to parse size '%s'", c.params["size"]),
			failIf(a.drive.isCDROM(), "you can't resize a cdrom"),
			c.needSpace(a.volume.storage.name),
			failIf(size < a.volume.size, "shrinking disks is not supported"),
		); err != nil {
			return err
		}
		a.volume.size = size
		v.config[a.key] = a.drive.backedBy(a.volume)
		return c.hotplugDisks(v)
	}), nil
}

func (c *call) moveDisk() (any, error) {
	both := func(problem string) error { return badParams(Params{"storage": problem, "target-vmid": problem}) }
	switch toVM, toStorage := c.params.has("target-vmid"), c.params.has("storage"); {
	case toVM && toStorage:
		return nil, both("either set 'storage' or 'target-vmid', but not both")
	case toVM:
		return c.reassignDisk()
	case !toStorage:
		return nil, both("both 'storage' and 'target-vmid' missing, either needs to be set")
	}
	st, err := c.findImageStorage(c.params["storage"])
	if err := cmp.Or(c.needSpace(c.params["storage"]), err); err != nil {
		return nil, err
	}
	var a attachment
	var format string
	check := func(v *vm) (err error) {
		a, err = c.findDisk(v)
		if err != nil {
			return err
		}
		format = cmp.Or(c.params["format"], a.volume.format)
		return cmp.Or(c.checkUnlocked(v), c.checkDigest(v),
			failIf(a.volume.content != "images", "you can't move a cdrom"),
			failIf(a.volume.storage == st && a.volume.format == format,
				"you can't move to the same storage with same format"))
	}
	return c.checkAndForkVM("qmmove", check, func(_ *task, v *vm) error {
		// The new volume takes the contents over, so that a running guest keeps its disk.
		old := a.volume
		moved := &volume{storage: st, host: v.host, owner: v.id, format: st.formatFor(format)}
		blank := &volume{content: "images", name: old.name, owner: old.owner, size: old.size}
		if err := c.copyVolume(blank, moved); err != nil {
			return fail("storage migration failed: %v", err)
		}
		moved.disk, moved.bootable, old.disk = old.disk, old.bootable, ""
		if v.isTemplate() && !moved.isCloudInit() {
			moved.makeBase()
		}
		v.config[a.key] = a.drive.backedBy(moved)
		if c.params.flag("delete") && !c.isPinned(old) {
			return c.free(old)
		}
		return c.keepUnused(v, a, moved.disk)
	})
}

// keepUnused keeps the source volume of a move as an unused disk of the VM, with a copy of the contents.
func (s *Simulator) keepUnused(v *vm, source attachment, contents string) (err error) {
	disk := ""
	if contents != "" {
		s.unlocked(func() { disk, err = s.cfg.Hypervisor.CloneDisk(contents) })
	}
	source.volume.disk = disk
	return cmp.Or(err, s.detach(v, source.drive))
}
