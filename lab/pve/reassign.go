package pve

import (
	"cmp"
	"fmt"
	"slices"
)

// busesByOption lists the drive options that only some kinds of drive have.
var busesByOption = map[string]string{
	"iothread": "scsi virtio", "ro": "scsi virtio", "ssd": "ide sata scsi", "wwn": "ide sata scsi", "model": "ide",
	"product": "scsi", "queues": "scsi", "scsiblock": "scsi", "vendor": "scsi",
	"efitype": "efidisk", "ms-cert": "efidisk", "pre-enrolled-keys": "efidisk", "version": "tpmstate",
}

// reassignment is a request to give a disk to another VM.
type reassignment struct {
	*call
	targetID  int
	targetKey string

	// check sets these.
	source, target *vm
	disk           attachment
}

func (c *call) reassignDisk() (any, error) {
	r := &reassignment{
		call: c, targetID: c.params.number("target-vmid", 0),
		targetKey: cmp.Or(c.params["target-disk"], c.params["disk"]),
	}
	sourceID := c.params.number("vmid", 0)
	if !isDrive(r.targetKey) && (family(r.targetKey) != "unused" || !isIndexed(r.targetKey)) {
		return nil, badParam("target-disk", "value '%s' does not have a value in the enumeration", r.targetKey)
	}
	if err := c.need("/vms/"+c.params["target-vmid"], "VM.Config.Disk"); err != nil {
		return nil, err
	}
	if r.targetID == sourceID {
		return nil, badParam("target-vmid", "must be different than source VMID to reassign disk")
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	if err := c.needSpace(r.disk.drive.storage()); err != nil {
		return nil, err
	}
	id := fmt.Sprintf("%d-%s>%d-%s", sourceID, r.disk.key, r.targetID, r.targetKey)
	return c.fork("qmmove", id, func(t *task) error {
		return c.withFileLock(t.ctx, sourceID, false, lockWait, func() error {
			return c.withFileLock(t.ctx, r.targetID, false, lockWait, func() error {
				if err := cmp.Or(t.work(), r.check()); err != nil {
					return err
				}
				return r.run()
			})
		})
	}), nil
}

func (r *reassignment) check() error {
	source, target := r.vms[r.params.number("vmid", 0)], r.vms[r.targetID]
	if err := cmp.Or(
		failIf(source == nil, "could not find VM %s", r.params["vmid"]),
		failIf(target == nil, "could not find target VM %d", r.targetID),
	); err != nil {
		return err
	}
	key := r.params["disk"]
	_, notHere := r.loadVM()
	disk, noVolume := r.findDisk(source)
	d := parseDrive(source.config[key])
	const modified = "VM %d: detected modified configuration - file changed by other user? Try again."
	if err := cmp.Or(
		failIf(source.host != target.host,
			"Both VMs need to be on the same node (%s != %s)", source.host.Name, target.host.Name),
		notHere, r.checkUnlocked(source), r.checkUnlocked(target),
		failIf(source.isTemplate() || target.isTemplate(), "Can't move disks from or to template VMs"),
		failIf(cmp.Or(r.params["digest"], source.digest()) != source.digest(), modified, source.id),
		failIf(cmp.Or(r.params["target-digest"], target.digest()) != target.digest(), modified, target.id),
		failIf(!source.config.has(key), "Disk '%s' for VM '%d' does not exist", key, source.id),
		failIf(target.config.has(r.targetKey), "Target disk key '%s' is already in use for VM '%d'",
			r.targetKey, target.id),
		failIf(d.isCDROM() && !d.isCloudInit(), "CD drive contents can't be moved to another VM"),
		noVolume,
	); err != nil {
		return err
	}
	r.source, r.target, r.disk = source, target, disk
	incompatible := isDrive(r.targetKey) && slices.ContainsFunc(d.options.keys(), func(option string) bool {
		buses, limited := busesByOption[option]
		return limited && !listed(buses, family(r.targetKey))
	})
	return cmp.Or(
		failIf(disk.volume.isBase(), "Storage does not support moving of this disk to another VM"),
		failIf(r.running(source) && isDrive(key),
			"Cannot move disk to another VM while the source VM is running - detach first"),
		failIf(incompatible, "failed to parse source disk for target disk format - "),
	)
}

// run renames the volume for its new owner. An unused disk has no options, on either side.
func (r *reassignment) run() error {
	vol := r.disk.volume
	vol.name, vol.owner = r.freeDiskName(r.host, vol.storage, r.targetID), r.targetID
	if order := bootOrder(r.source.config); slices.Contains(order, r.disk.key) {
		r.source.config["boot"] = printBootOrder(slices.DeleteFunc(order, func(key string) bool {
			return key == r.disk.key
		}))
		if r.source.config["boot"] == "" {
			delete(r.source.config, "boot")
		}
	}
	delete(r.source.config, r.disk.key)
	if !isDrive(r.targetKey) {
		r.target.config[r.targetKey] = vol.id()
		return nil
	}
	// The rest is an ordinary update of the target, and so is hot-plugged or left pending.
	onTarget := *r.call
	onTarget.params = Params{"vmid": r.params["target-vmid"]}
	u := &update{call: &onTarget, set: Params{r.targetKey: r.disk.drive.options.print(vol.id())}}
	return u.apply(r.target)
}
