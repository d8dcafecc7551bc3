package pve

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync"
)

func (c *call) mayClone() error {
	if err := c.need("/vms/"+c.params["vmid"], "VM.Clone"); err != nil {
		return err
	}
	if c.may("/vms/"+c.params["newid"], "VM.Allocate") ||
		c.params.has("pool") && c.may("/pool/"+c.params["pool"], "VM.Allocate") {
		return nil
	}
	return errForbidden
}

// cloning is a request to clone a VM.
type cloning struct {
	*call
	newID   int
	full    bool
	target  *host
	storage *storage // nil keeps each disk on its own
	// contents are those of the snapshot that is cloned, if one is.
	contents map[*volume]string
}

func (c *call) cloneVM() (any, error) {
	source, err := c.loadVM()
	if err != nil {
		return nil, err
	}
	k := &cloning{
		call: c, newID: c.params.number("newid", 0), full: c.params.number("full", bit(!source.isTemplate())) == 1,
	}
	k.target, err = c.findHost(cmp.Or(c.params["target"], c.host.Name))
	if err != nil {
		return nil, err
	}
	if c.params.has("storage") {
		k.storage, err = c.findImageStorage(c.params["storage"])
		if err != nil {
			return nil, err
		}
	}
	if err := k.check(source); err != nil {
		return nil, err
	}
	return c.fork("qmclone", c.params["vmid"], func(t *task) error {
		// Clones of a stopped VM share its lock.
		return c.withFileLock(t.ctx, source.id, !c.running(source), cloneLockWait, func() error {
			return c.withFileLock(t.ctx, k.newID, false, cloneLockWait, func() error { return k.run(t) })
		})
	}), nil
}

func (k *cloning) check(source *vm) error {
	elsewhere := k.target != k.host
	errs := []error{
		failIf(k.newID == 0, "newid: property is missing and it is not optional"),
		k.checkPoolExists(),
		failIf(elsewhere && k.storage != nil && !k.storage.shared,
			"can't clone to non-shared storage '%s'", k.params["storage"]),
		k.checkUnlocked(source),
		failIf(k.params.has("snapname") && source.snapshot(k.params["snapname"]) == nil,
			"snapshot '%s' does not exist", k.params["snapname"]),
		failIf(!k.full && k.storage != nil, "parameter 'storage' not allowed for linked clones"),
		failIf(!k.full && k.params.has("format"), "parameter 'format' not allowed for linked clones"),
	}
	for _, key := range source.config.keys() {
		if family(key) == "net" {
			errs = append(errs, k.needBridge(parseNIC(source.config[key])))
		} else if family(key) == "hostpci" {
			errs = append(errs, k.needPCI(key, source.config[key]))
		} else if isDrive(key) && parseDrive(source.config[key]).file == "cdrom" {
			errs = append(errs, k.need("/", "Sys.Console"))
		}
	}
	var unlinkable error
	for _, a := range k.attachments(source) {
		if !isDrive(a.key) {
			continue
		}
		if !a.drive.isCDROM() {
			errs = append(errs, k.needSpace(cmp.Or(k.storage, a.volume.storage).name))
			unlinkable = cmp.Or(unlinkable, failIf(!k.full && !a.volume.isBase(),
				"Linked clone feature is not supported for '%s' (%s)", a.drive.file, a.key))
		}
		errs = append(errs,
			failIf(elsewhere && !a.volume.storage.shared,
				"can't clone VM to node '%s' (VM uses local storage)", k.target.Name))
	}
	taken := failIf(k.vms[k.newID] != nil, "unable to create VM %d: config file already exists", k.newID)
	return cmp.Or(append(errs, taken, unlinkable)...)
}

func (k *cloning) run(t *task) error {
	source, err := k.loadChecked(k.check)
	if err != nil {
		return err
	}
	if snap := source.snapshot(k.params["snapname"]); snap != nil {
		source, k.contents = &vm{id: source.id, host: source.host, config: snap.config}, snap.contents
	}
	// Until its first drive is copied, a clone has neither its name nor its description.
	v := k.addVM(k.newID, k.host, Params{"lock": "clone", "description": " qmclone temporary file"})
	before := slices.Clone(k.volumes)
	if err := k.copyDrives(t, source, v); err != nil {
		return errors.Join(fail("clone failed: %v", err), k.abandon(v, before))
	}
	v.host, v.pool = k.target, k.params["pool"]
	return nil
}

func (k *cloning) copyDrives(t *task, source, v *vm) error {
	config := k.newConfig(source)
	config["lock"] = "clone"
	var owned []attachment
	for _, a := range k.attachments(source) {
		if isDrive(a.key) && a.volume.content == "images" {
			owned = append(owned, a)
			delete(config, a.key)
		}
	}
	// The time goes into the first disk. A cloud-init drive on IDE comes before it, and takes none.
	work := sync.OnceValue(t.work)
	for _, a := range owned {
		if !a.volume.isCloudInit() && work() != nil {
			break
		}
		vol, from := k.newVolume(a.volume), *a.volume
		if disk, held := k.contents[a.volume]; held {
			from.disk = disk
		}
		if err := k.copyVolume(&from, vol); err != nil {
			return err
		}
		config[a.key] = a.drive.backedBy(vol)
		v.config = config
	}
	if err := work(); err != nil {
		return err
	}
	v.config = config.without("lock")
	return nil
}

func (k *cloning) newVolume(source *volume) *volume {
	st := cmp.Or(k.storage, source.storage)
	vol := &volume{
		storage: st, host: k.host, owner: k.newID, format: st.formatFor(cmp.Or(k.params["format"], source.format)),
	}
	// A thin LVM snapshot lives on without its origin, and is named like any disk.
	if !k.full && source.isBase() && st.kind != "lvmthin" {
		vol.base, vol.format = source, st.formatFor("qcow2")
	}
	return vol
}

// newConfig is the source's, with an identity of its own.
func (k *cloning) newConfig(source *vm) Params {
	config := source.config.without("template", "parent")
	for key, value := range config {
		switch family(key) {
		case "unused":
			delete(config, key)
		case "net":
			config[key] = printNIC(parseNIC(value).without("macaddr"))
		case "vmgenid":
			config[key] = newUUID()
		}
	}
	config["smbios1"] = parseProperties(config["smbios1"], "").without("uuid").print("uuid=" + newUUID())
	config["name"] = cmp.Or(k.params["name"], "Copy-of-VM-"+cmp.Or(config["name"], strconv.Itoa(source.id)))
	if description := normalize("description", k.params["description"]); description != "" {
		config["description"] = description
	}
	return config
}
