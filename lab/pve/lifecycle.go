package pve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

func (c *call) createVM() (any, error) {
	id := c.params.number("vmid", 0)
	switch {
	case id == 0:
		return nil, badParam("vmid", "property is missing and it is not optional")
	case c.params.has("archive"):
		return nil, notSimulated("restoring a backup")
	case c.needOnVM("VM.Allocate") != nil || c.params.flag("start") && c.needOnVM("VM.PowerMgmt") != nil:
		return nil, errForbidden
	}
	options, err := c.checkOptions(c.params.without("node", "vmid", "pool", "start", "storage", "bwlimit",
		"ha-managed", "import-working-storage"))
	if err := cmp.Or(c.checkPoolExists(), err, c.needTags("", options["tags"])); err != nil {
		return nil, err
	}
	if other := c.vms[id]; other != nil {
		return nil, fail("unable to create VM %d - VM %[1]d already exists on node '%s'", id, other.host.Name)
	}
	v := c.addVM(id, c.host, Params{"lock": "create"})
	return c.fork("qmcreate", c.params["vmid"], func(t *task) error {
		before := slices.Clone(c.volumes)
		if err := c.withFileLock(t.ctx, id, false, cloneLockWait, func() error {
			return c.populate(t, v, options)
		}); err != nil {
			return errors.Join(fail("unable to create VM %d - %v", id, err), c.removeFailedVM(v, before))
		}
		if c.params.flag("start") {
			c.forkStart()
		}
		return nil
	}), nil
}

// populate gives a new VM its disks, and the options that Proxmox adds.
func (c *call) populate(t *task, v *vm, options Params) error {
	err := t.work()
	if err != nil {
		return err
	}
	maps.DeleteFunc(options, func(_, value string) bool { return value == "" })
	for _, key := range options.keys() {
		if isDrive(key) {
			options[key], err = c.createDrive(v, options, key, parseDrive(options[key]))
			if err != nil {
				return err
			}
			t.printf("%s: successfully created disk '%s'", key, options[key])
		}
	}
	if boot := cmp.Or(options["boot"], defaultBootOrder(options)); boot != "" {
		options["boot"] = boot
	}
	qemu := map[Version]string{V8: "9.2.0", V9: "10.1.2"}[c.cfg.Version]
	options["meta"] = fmt.Sprintf("creation-qemu=%s,ctime=%d", qemu, time.Now().Unix())
	options["smbios1"] = cmp.Or(options["smbios1"], "uuid="+newUUID())
	options["vmgenid"] = cmp.Or(options["vmgenid"], newUUID())
	v.config, v.pool = options, c.params["pool"]
	return nil
}

// defaultBootOrder is the first disk, the first CD-ROM and the first NIC.
func defaultBootOrder(config Params) string {
	var disk, cdrom, nic string
	for _, key := range config.keys() {
		switch d := parseDrive(config[key]); {
		case family(key) == "net":
			nic = cmp.Or(nic, key)
		case !isDrive(key) || listed("efidisk tpmstate", family(key)):
		case d.isCDROM():
			cdrom = cmp.Or(cdrom, key)
		default:
			disk = cmp.Or(disk, key)
		}
	}
	return printBootOrder(splitList(disk + " " + cdrom + " " + nic))
}

func (c *call) destroyVM() (any, error) {
	check := func(v *vm) error {
		return cmp.Or(v.checkProtection(fmt.Sprint("can't remove VM ", v.id)),
			failIf(c.running(v), "VM %d is running - destroy failed", v.id))
	}
	return c.checkAndForkVM("qmdestroy", check, func(_ *task, v *vm) error {
		if err := c.checkUnlocked(v); err != nil {
			return err
		}
		for _, a := range c.attachments(v) {
			if v.isTemplate() && c.isPinned(a.volume) {
				return fail("base volume '%s' is still in use by linked cloned", a.drive.file)
			}
		}
		if err := c.powerOff(v); err != nil { // lets the Hypervisor forget a guest that powered itself off
			return err
		}
		if !c.quorate() {
			defer func() { c.vms[v.id] = v }() // Its config stays.
			return cmp.Or(c.remove(v, false), c.readOnlyError())
		}
		c.access.grants = slices.DeleteFunc(c.access.grants, func(g grant) bool { return g.path == v.aclPath() })
		return c.remove(v, c.params.flag("destroy-unreferenced-disks"))
	})
}

// remove deletes a VM with the volumes that it owns: those in its config, or all.
func (s *Simulator) remove(v *vm, unreferencedToo bool) error {
	errs := []error{s.applyPending(v)}
	for _, snap := range v.snapshots {
		errs = append(errs, s.dropContents(snap))
	}
	attached := s.attachments(v)
	for _, vol := range slices.Clone(s.volumes) {
		referenced := slices.ContainsFunc(attached, func(a attachment) bool { return a.volume == vol })
		if vol.owner == v.id && vol.isOn(v.host) && (referenced || unreferencedToo) {
			errs = append(errs, s.free(vol))
		}
	}
	delete(s.vms, v.id)
	return errors.Join(errs...)
}

// removeFailedVM deletes a VM whose creation failed. It keeps the volumes that existed before.
func (s *Simulator) removeFailedVM(v *vm, before []*volume) error {
	var errs []error
	for _, vol := range slices.Clone(s.volumes) {
		if vol.owner == v.id && !slices.Contains(before, vol) {
			errs = append(errs, s.free(vol))
		}
	}
	delete(s.vms, v.id)
	return errors.Join(errs...)
}

func (c *call) makeTemplate() (any, error) {
	only := c.params["disk"]
	check := func(v *vm) error {
		return cmp.Or(c.checkUnlocked(v),
			failIf(v.isTemplate() && only == "", "you can't convert a template to a template"),
			failIf(c.running(v), "you can't convert a VM to template if VM is running"))
	}
	return c.checkAndForkVM("qmtemplate", check, func(_ *task, v *vm) error {
		v.config["template"] = "1"
		for _, a := range c.attachments(v) {
			if isDrive(a.key) && !a.drive.isCDROM() && a.key == cmp.Or(only, a.key) {
				a.volume.makeBase()
				v.config[a.key] = a.drive.backedBy(a.volume)
			}
		}
		return nil
	})
}
