package pve

import (
	"cmp"
	"strings"
)

func (c *call) migrateVM() (any, error) {
	target, err := c.findHost(c.params["target"])
	if err != nil {
		return nil, err
	}
	if target == c.host {
		return nil, badParam("target", "target is local node.")
	}
	storages, err := c.storageMap()
	if err != nil {
		return nil, err
	}
	check := func(v *vm) error {
		return cmp.Or(c.checkUnlocked(v),
			failIf(c.running(v) && !c.params.flag("online"), "can't migrate running VM without --online"))
	}
	if _, err := c.loadChecked(check); err != nil {
		return nil, err
	}
	return c.fork("qmigrate", c.params["vmid"], func(t *task) error {
		return c.withVM(t.ctx, check, func(v *vm) error {
			v.config["lock"] = "migrate"
			defer delete(v.config, "lock")
			if err := cmp.Or(t.work(), c.checkMigratable(v, target)); err != nil {
				t.printf("ERROR: %v", err) // the reason is only in the log
				return fail("migration aborted")
			}
			c.relocate(v, target, storages)
			return nil
		})
	}), nil
}

// storageMap reads targetstorage, a list of SOURCE:TARGET or TARGET. The latter has the key "".
func (c *call) storageMap() (map[string]*storage, error) {
	storages := map[string]*storage{}
	for _, entry := range splitList(c.params["targetstorage"]) {
		if entry == "1" { // each storage to itself
			continue
		}
		from, to, paired := strings.Cut(entry, ":")
		if !paired {
			from, to = "", entry
		}
		st, err := c.findImageStorage(to)
		if err := cmp.Or(c.needOnVM("VM.Config.Disk"), err, c.needSpace(to)); err != nil {
			return nil, err
		}
		storages[from] = st
	}
	return storages, nil
}

func (c *call) checkMigratable(v *vm, target *host) error {
	errs := []error{
		failIf(target.offline, "Can't connect to destination address using public key"),
		c.checkPCIMigratable(v, target),
	}
	for key, value := range v.config {
		errs = append(errs,
			failIf(isDrive(key) && parseDrive(value).file == "cdrom", "can't migrate local cdrom drive"))
	}
	for _, a := range c.attachments(v) {
		const prefix = "can't migrate local disk '%s': "
		if vol, id := a.volume, a.drive.file; !vol.storage.shared {
			live := c.running(v) && isDrive(a.key) && !vol.isCloudInit()
			errs = append(errs,
				failIf(vol.content != "images", prefix+"local cdrom image", id),
				failIf(vol.owner != v.id, prefix+"owned by other VM (owner = VM %d)", id, vol.owner),
				failIf(c.isPinned(vol), prefix+"referenced by linked clone(s)", id),
				failIf(live && !c.params.flag("with-local-disks"),
					prefix+"can't live migrate attached local disks without with-local-disks option", id),
				failIf(vol.base != nil, "can't migrate '%s' as it's a clone of another volume", id))
		}
	}
	return cmp.Or(errs...)
}

// relocate moves a VM and its local volumes. A running guest notices nothing.
func (s *Simulator) relocate(v *vm, target *host, storages map[string]*storage) {
	for _, a := range s.attachments(v) {
		vol := a.volume
		if vol.storage.shared {
			continue
		}
		st := cmp.Or(storages[vol.storage.name], storages[""], vol.storage)
		if !vol.isCloudInit() && s.nameTaken(target, st, vol.name) {
			vol.name = s.freeDiskName(target, st, v.id)
		}
		vol.host, vol.storage, vol.format = target, st, st.formatFor(vol.format)
		v.config[a.key] = a.drive.options.print(vol.id())
	}
	v.host = target
}
