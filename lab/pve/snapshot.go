package pve

import (
	"cmp"
	"errors"
	"slices"
)

// snapshot is a VM's config at one moment, and the Hypervisor's copy of each of its disks. None can be rolled back to.
type snapshot struct {
	name     string
	config   Params
	contents map[*volume]string
}

func (v *vm) snapshot(name string) *snapshot {
	for _, snap := range v.snapshots {
		if snap.name == name {
			return snap
		}
	}
	return nil
}

func (v *vm) snapshotHolds(vol *volume) bool {
	return slices.ContainsFunc(v.snapshots, func(snap *snapshot) bool { _, held := snap.contents[vol]; return held })
}

func (c *call) listSnapshots() (any, error) {
	v, err := c.loadVM()
	if err != nil {
		return nil, err
	}
	var list []object
	for _, snap := range v.snapshots {
		list = append(list, object{"name": snap.name, "description": ""})
	}
	return append(list, object{
		"name": "current", "digest": v.digest(), "running": bit(c.running(v)), "description": "You are here!",
	}), nil
}

func (c *call) takeSnapshot() (any, error) {
	name := c.params["snapname"]
	if name == "current" {
		return nil, fail("unable to use snapshot name 'current' (reserved name)")
	}
	check := func(v *vm) error {
		return cmp.Or(c.checkUnlocked(v), failIf(v.snapshot(name) != nil, "snapshot name '%s' already used", name))
	}
	return c.forkVM("qmsnapshot", check, func(_ *task, v *vm) (err error) {
		snap := &snapshot{name: name, config: v.config.without("description"), contents: map[*volume]string{}}
		for _, a := range c.attachments(v) {
			if !isDisk(a.key, a.drive) {
				continue
			}
			disk := a.volume.disk
			if disk != "" {
				c.unlocked(func() { disk, err = c.cfg.Hypervisor.CloneDisk(disk) })
			}
			if err != nil {
				return errors.Join(err, c.dropContents(snap))
			}
			snap.contents[a.volume] = disk
		}
		v.snapshots, v.config["parent"] = append(v.snapshots, snap), name
		return nil
	}), nil
}

func (c *call) deleteSnapshot() (any, error) {
	name := c.params["snapname"]
	check := func(v *vm) error {
		return cmp.Or(c.checkUnlocked(v), failIf(v.snapshot(name) == nil, "snapshot '%s' does not exist", name))
	}
	return c.forkVM("qmdelsnapshot", check, func(_ *task, v *vm) error {
		snap := v.snapshot(name)
		v.snapshots = slices.DeleteFunc(v.snapshots, func(other *snapshot) bool { return other == snap })
		delete(v.config, "parent")
		if len(v.snapshots) > 0 {
			v.config["parent"] = v.snapshots[len(v.snapshots)-1].name
		}
		return c.dropContents(snap)
	}), nil
}

func (s *Simulator) dropContents(snap *snapshot) (err error) {
	for _, disk := range snap.contents {
		if disk != "" {
			s.unlocked(func() { err = errors.Join(err, s.cfg.Hypervisor.DeleteDisk(disk)) })
		}
	}
	return err
}
