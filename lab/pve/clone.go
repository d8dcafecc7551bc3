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
	storage *storage // nil keeps each disk on the storage of its source
	// contents are the disks of the snapshot that is cloned, if any.
	contents map[*volume]string
}

func (c *call) cloneVM() (any, error) {
	source, err := c.loadVM()
	if err != nil {
		return nil, err
	}
	cl := &cloning{
		call: c, newID: c.params.number("newid", 0), full: c.params.number("full", bit(!source.isTemplate())) == 1,
	}
	cl.target, err = c.findHost(cmp.Or(c.params["target"], c.host.Name))
	if err != nil {
		return nil, err
	}
	if c.params.has("storage") {
		cl.storage, err = c.findImageStorage(c.params["storage"])
		if err != nil {
			return nil, err
		}
	}
	if err := cl.check(source); err != nil {
		return nil, err
	}
	return c.fork("qmclone", c.params["vmid"], func(t *task) error {
		// Clones of a stopped VM share its lock.
		return c.withFileLock(t.ctx, source.id, !c.running(source), cloneLockWait, func() error {
			return c.withFileLock(t.ctx, cl.newID, false, cloneLockWait, func() error { return cl.run(t) })
		})
	}), nil
}

func (cl *cloning) check(source *vm) error {
	elsewhere := cl.target != cl.host
	errs := []error{
		failIf(cl.newID == 0, "newid: property is missing and it is not optional"),
		cl.checkPoolExists(),
		failIf(elsewhere && cl.storage != nil && !cl.storage.shared,
			"can't clone to non-shared storage '%s'", cl.params["storage"]),
		cl.checkUnlocked(source),
		failIf(cl.params.has("snapname") && source.snapshot(cl.params["snapname"]) == nil,
			"snapshot '%s' does not exist", cl.params["snapname"]),
		failIf(!cl.full && cl.storage != nil, "parameter 'storage' not allowed for linked clones"),
		failIf(!cl.full && cl.params.has("format"), "parameter 'format' not allowed for linked clones"),
	}
	for _, key := range source.config.keys() {
		if family(key) == "net" {
			errs = append(errs, cl.needBridge(parseNIC(source.config[key])))
		} else if family(key) == "hostpci" {
			errs = append(errs, cl.needPCI(key, source.config[key]))
		} else if isDrive(key) && parseDrive(source.config[key]).file == "cdrom" {
			errs = append(errs, cl.need("/", "Sys.Console"))
		}
	}
	var unlinkable error
	for _, a := range cl.attachments(source) {
		if !isDrive(a.key) {
			continue
		}
		if !a.drive.isCDROM() {
			errs = append(errs, cl.needSpace(cmp.Or(cl.storage, a.volume.storage).name))
			unlinkable = cmp.Or(unlinkable, failIf(!cl.full && !a.volume.isBase(),
				"Linked clone feature is not supported for '%s' (%s)", a.drive.file, a.key))
		}
		errs = append(errs,
			failIf(elsewhere && !a.volume.storage.shared,
				"can't clone VM to node '%s' (VM uses local storage)", cl.target.Name))
	}
	taken := failIf(cl.vms[cl.newID] != nil, "unable to create VM %d: config file already exists", cl.newID)
	return cmp.Or(append(errs, taken, unlinkable)...)
}

func (cl *cloning) run(t *task) error {
	source, err := cl.loadChecked(cl.check)
	if err != nil {
		return err
	}
	if snap := source.snapshot(cl.params["snapname"]); snap != nil {
		source, cl.contents = &vm{id: source.id, host: source.host, config: snap.config}, snap.contents
	}
	// Until its first drive is copied, a clone has neither its name nor its description.
	v := cl.addVM(cl.newID, cl.host, Params{"lock": "clone", "description": " qmclone temporary file"})
	before := slices.Clone(cl.volumes)
	if err := cl.copyDrives(t, source, v); err != nil {
		return errors.Join(fail("clone failed: %v", err), cl.removeFailedVM(v, before))
	}
	v.host, v.pool = cl.target, cl.params["pool"]
	return nil
}

func (cl *cloning) copyDrives(t *task, source, v *vm) error {
	config := cl.newConfig(source)
	config["lock"] = "clone"
	var owned []attachment
	for _, a := range cl.attachments(source) {
		if isDrive(a.key) && a.volume.content == "images" {
			owned = append(owned, a)
			delete(config, a.key)
		}
	}
	// The task spends its time on the first disk. A cloud-init drive on IDE is copied before that, and takes no time.
	work := sync.OnceValue(t.work)
	for _, a := range owned {
		if !a.volume.isCloudInit() && work() != nil {
			break
		}
		vol, from := cl.newVolume(a.volume), *a.volume
		if disk, held := cl.contents[a.volume]; held {
			from.disk = disk
		}
		if err := cl.copyVolume(&from, vol); err != nil {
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

func (cl *cloning) newVolume(source *volume) *volume {
	st := cmp.Or(cl.storage, source.storage)
	vol := &volume{
		storage: st, host: cl.host, owner: cl.newID, format: st.formatFor(cmp.Or(cl.params["format"], source.format)),
	}
	// A thin LVM snapshot lives on without its origin, and is named like any disk.
	if !cl.full && source.isBase() && st.kind != "lvmthin" {
		vol.base, vol.format = source, st.formatFor("qcow2")
	}
	return vol
}

// newConfig returns the source's config, with a new name, new MAC addresses and new UUIDs.
func (cl *cloning) newConfig(source *vm) Params {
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
	config["name"] = cmp.Or(cl.params["name"], "Copy-of-VM-"+cmp.Or(config["name"], strconv.Itoa(source.id)))
	if description := normalize("description", cl.params["description"]); description != "" {
		config["description"] = description
	}
	return config
}
