package pve

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// optionValue is an option as a reply gives it.
func optionValue(key, value string) any {
	if n, err := strconv.Atoi(value); err == nil && listed(numericOptions, key) {
		return n
	}
	if key == "cipassword" {
		return masked
	}
	return value
}

func (c *call) readConfig() (any, error) {
	v, err := c.loadVM()
	if err != nil {
		return nil, err
	}
	config := v.latest()
	if c.params.flag("current") {
		config = v.config
	}
	reply := object{"digest": v.digest()}
	for key, value := range config {
		reply[key] = optionValue(key, value)
	}
	return reply, nil
}

func (c *call) readPending() (any, error) {
	v, err := c.loadVM()
	if err != nil {
		return nil, err
	}
	all := maps.Clone(v.config)
	maps.Copy(all, v.pending)
	list := []object{{"key": "digest", "value": v.digest()}}
	for _, key := range all.keys() {
		o := object{"key": key}
		if v.config.has(key) {
			o["value"] = optionValue(key, v.config[key])
		}
		if v.pending[key] != "" {
			o["pending"] = optionValue(key, v.pending[key])
		} else if v.pending.has(key) {
			o["delete"] = 1
		}
		list = append(list, o)
	}
	return list, nil
}

// update is a checked request to change a VM's options.
type update struct {
	*call
	set            Params
	delete, revert []string
}

func (c *call) updateConfig() (any, error) {
	u, err := c.newUpdate()
	if err != nil {
		return nil, err
	}
	return nil, c.withVM(c.ctx, u.check, u.apply)
}

func (c *call) updateConfigInTask() (any, error) {
	u, err := c.newUpdate()
	if err != nil {
		return nil, err
	}
	t := c.forkVM("qmconfig", u.check, func(_ *task, v *vm) error { return u.apply(v) })
	return t.awaitFor(c.params.number("background_delay", 0))
}

func (c *call) newUpdate() (*update, error) {
	u := &update{call: c, delete: splitList(c.params["delete"]), revert: splitList(c.params["revert"])}
	given := c.params.without("node", "vmid", "digest", "delete", "revert", "force", "skiplock", "background_delay",
		"import-working-storage")
	if len(given)+len(u.delete)+len(u.revert) == 0 {
		return nil, fail("no options specified")
	}
	for i, key := range u.delete {
		if key == "cdrom" {
			key, u.delete[i] = "ide2", "ide2"
		}
		if given.has(key) {
			return nil, badParam("delete", "you can't use '-%s' and -delete %[1]s' at the same time", key)
		}
		if !isOption(key) {
			return nil, badParam("delete", "unknown option '%s'", key)
		}
		if err := c.needOption(key); err != nil {
			return nil, err
		}
	}
	var err error
	u.set, err = c.checkOptions(given)
	if err != nil {
		return nil, err
	}
	_, err = c.loadChecked(u.check)
	return u, err
}

func (u *update) check(v *vm) error {
	after := v.latest()
	maps.Copy(after, u.set)
	tooLarge := (u.set.has("memory") || u.set.has("balloon")) && after.number("balloon", 0) > memoryMiB(after)
	return cmp.Or(u.checkDigest(v), u.checkUnlocked(v),
		failIf(tooLarge, "balloon value too large (must be smaller than assigned memory)"))
}

// apply makes every change pending first. As in Proxmox, a failure leaves the earlier changes pending.
func (u *update) apply(v *vm) error {
	for _, key := range u.revert {
		delete(v.pending, key)
	}
	for _, key := range u.delete {
		if err := u.deleteOption(v, key); err != nil {
			return err
		}
	}
	for _, key := range u.set.keys() {
		if err := u.setOption(v, key, u.set[key]); err != nil {
			return err
		}
	}
	return cmp.Or(u.applyPending(v), u.hotplugDisks(v), u.checkBootDiskStays(v))
}

// checkBootDiskStays fails an update that would unplug the boot disk of a running guest. The change
// still stays pending.
func (u *update) checkBootDiskStays(v *vm) error {
	for _, key := range slices.Concat(u.delete, u.set.keys()) {
		if v.pending.has(key) && unplugsBootDisk(v.config, key, v.pending[key]) {
			return badParam(key, "hotplug problem - can't unplug bootdisk '%s'", key)
		}
	}
	return nil
}

func (u *update) deleteOption(v *vm, key string) error {
	old := cmp.Or(v.config[key], v.pending[key])
	if old == "" {
		return nil
	}
	if err := cmp.Or(u.needDrive(key, old), u.needDevice(key, old)); err != nil {
		return err
	}
	if isDrive(key) || family(key) == "unused" {
		if err := v.checkProtection("can't remove drive '" + key + "'"); err != nil {
			return err
		}
	}
	if order := bootOrder(v.latest()); slices.Contains(order, key) {
		v.pending["boot"] = printBootOrder(slices.DeleteFunc(order, func(device string) bool { return device == key }))
	}
	erase := family(key) == "unused" || isDrive(key) && u.params.flag("force") && !u.running(v)
	if vol := u.volumeOn(v.host, parseDrive(old).file); erase && vol != nil && vol.owner == v.id {
		if err := u.needSpace(vol.storage.name); err != nil {
			return err
		}
		if v.snapshotHolds(vol) {
			return fail("unable to delete '%s' - volume is still in use (snapshot?)", vol.id())
		}
		delete(v.config, key)
		return u.free(vol)
	}
	return u.stage(v, key, "")
}

func (u *update) setOption(v *vm, key, value string) (err error) {
	old := v.config[key]
	if err := cmp.Or(u.needDevice(key, old), u.needDrive(key, old), u.needDrive(key, value)); err != nil {
		return err
	}
	switch {
	case isDrive(key):
		d := parseDrive(value)
		order := bootOrder(v.latest())
		if d.isCDROM() && !d.isCloudInit() && len(order) > 0 && !slices.Contains(order, key) && !u.set.has("boot") {
			v.pending["boot"] = printBootOrder(append(order, key))
		}
		// A cloud-init drive whose removal is still pending counts as attached.
		config := v.latest()
		maps.Copy(config, v.config)
		value, err = u.createDrive(v, config, key, d)
		if err != nil {
			return err
		}
	case key == "tags":
		if err := u.needTags(old, value); err != nil {
			return err
		}
	case key == "cipassword":
		value = hashPassword(value)
	case key == "boot":
		for _, device := range bootOrder(u.set) {
			if !v.latest().has(device) && !u.set.has(device) {
				return fail("invalid bootorder: device '%s' does not exist'", device)
			}
		}
	}
	return u.stage(v, key, value)
}

// stage makes a change pending. If another drive was pending under the same key, it is detached.
func (s *Simulator) stage(v *vm, key, value string) error {
	old := parseDrive(v.pending[key])
	v.pending[key] = value
	if isDrive(key) && old.file != parseDrive(value).file && old.file != parseDrive(v.config[key]).file {
		return s.detach(v, old)
	}
	return nil
}
