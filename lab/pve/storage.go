package pve

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

const storageSize int64 = 2048 * gib

func (st *storage) describe() object {
	return object{
		"storage": st.name, "type": st.kind, "content": strings.Join(st.content, ","), "shared": bit(st.shared),
	}
}

func (st *storage) config() object {
	o := st.describe()
	if st.dir != "" {
		o["path"] = st.dir
	}
	return o
}

func (c *call) usage(st *storage) object {
	var used int64
	for _, v := range c.volumes {
		if v.storage == st && v.isOn(c.host) {
			used += min(v.size, imageSize) // every storage here is thin
		}
	}
	o := st.describe()
	o["enabled"], o["active"], o["total"], o["used"], o["avail"] = 1, 1, storageSize, used, storageSize-used
	return o
}

func (c *call) visibleStorages(describe func(*storage) object) []object {
	list := []object{}
	content := splitList(c.params["content"])
	for _, st := range c.storages {
		if c.may("/storage/"+st.name, "Datastore.Audit", "Datastore.AllocateSpace") &&
			st.name == cmp.Or(c.params["storage"], st.name) &&
			st.kind == cmp.Or(c.params["type"], st.kind) &&
			(len(content) == 0 || slices.ContainsFunc(content, st.holds)) {
			list = append(list, describe(st))
		}
	}
	return list
}

func (c *call) listStorageConfigs() (any, error) { return c.visibleStorages((*storage).config), nil }

func (c *call) listStorages() (any, error) { return c.visibleStorages(c.usage), nil }

func (c *call) readStorageConfig() (any, error) {
	st, err := c.findStorage(c.params["storage"])
	if err != nil {
		return nil, err
	}
	return st.config(), nil
}

func (c *call) storageStatus() (any, error) {
	st, err := c.findStorage(c.params["storage"])
	if err != nil {
		return nil, badParam("storage", "No such storage.")
	}
	return c.usage(st), nil
}

// needVolume checks that the caller may use a volume, for the VM with that ID if any.
func (c *call) needVolume(v *volume, vmid int) error {
	path := "/storage/" + v.storage.name
	switch {
	case c.may(path, "Datastore.Allocate"):
		return nil
	case v.content != "images":
		return c.need(path, "Datastore.AllocateSpace", "Datastore.Audit")
	case v.owner == vmid:
		return nil
	}
	return cmp.Or(c.need(path, "Datastore.Audit"), c.need(fmt.Sprint("/vms/", v.owner), "VM.Config.Disk"))
}

func (c *call) listVolumes() (any, error) {
	st, err := c.findStorage(c.params["storage"])
	if err != nil {
		return nil, err
	}
	list := []object{}
	for _, v := range c.volumes {
		if v.storage != st || !v.isOn(c.host) || !st.holds(v.content) || c.needVolume(v, 0) != nil ||
			v.content != cmp.Or(c.params["content"], v.content) || v.owner != c.params.number("vmid", v.owner) {
			continue
		}
		o := object{"volid": v.id(), "content": v.content, "format": v.format, "size": v.size}
		switch v.content {
		case "images":
			o["vmid"] = v.owner
		case "iso":
			o["format"] = "iso"
		}
		list = append(list, o)
	}
	return list, nil
}

var (
	isVolumeSize = matches(`\d+[MG]?`)
	isImageName  = matches(`[^/\s]+\.(raw|qcow2|vmdk)`)
)

// allocateVolume creates a disk for an owner that need not exist. It starts no task.
func (c *call) allocateVolume() (any, error) {
	name, text := c.params["filename"], c.params["size"]
	v := &volume{host: c.host, owner: c.params.number("vmid", 0), name: name, format: cmp.Or(c.params["format"], "raw")}
	if isImageName(name) {
		v.format = path.Ext(name)[1:]
	}
	switch {
	case !isVolumeSize(text):
		return nil, badParam("size", "value does not match the regex pattern")
	case v.owner == 0:
		return nil, badParam("vmid", "property is missing and it is not optional")
	case cmp.Or(c.params["format"], v.format) != v.format:
		return nil, badParam("format", "different storage formats (%s != %s)", c.params["format"], v.format)
	case v.format == "subvol":
		return nil, notSimulated("a container's subvolume")
	}
	st, err := c.findStorage(c.params["storage"])
	if err != nil {
		return nil, err
	}
	if st.dir == "" {
		err = failIf(name != "" && !strings.HasPrefix(name, fmt.Sprintf("vm-%d-", v.owner)),
			"illegal name '%s' - should be 'vm-%d-*'", name, v.owner)
	} else {
		v.name = strings.TrimSuffix(name, "."+v.format)
		err = failIf(name != "" && !isImageName(name), "unable to parse volume filename '%s'", name)
	}
	if err != nil {
		return nil, err
	}
	if !strings.ContainsAny(text, "MG") {
		text += "K"
	}
	size, _ := parseSize(text)
	v.storage, v.size = st, st.roundUp(size)
	err = c.allocate(v)
	return v.id(), err
}

// volumeInPath accepts a volume's full ID or its name. For a missing volume it returns nil, and no error.
func (c *call) volumeInPath() (id string, v *volume, err error) {
	storage, id := c.params["storage"], c.params["volume"]
	if prefix, _, ok := strings.Cut(id, ":"); !ok {
		id = storage + ":" + id
	} else if prefix != storage {
		return "", nil, badParam("volume", "storage ID mismatch (%s != %s)", prefix, storage)
	}
	_, err = c.findStorage(storage)
	return id, c.volumeOn(c.host, id), err
}

func (c *call) readVolume() (any, error) {
	id, v, err := c.volumeInPath()
	if err := cmp.Or(err, failIf(v == nil, "volume_size_info on '%s' failed - no format", id)); err != nil {
		return nil, err
	}
	size := v.size
	if v.content == "import" {
		size = imageSize
	}
	return object{
		"path": v.path(), "format": v.format, "size": size, "used": min(v.size, imageSize),
	}, c.needVolume(v, 0)
}

func (c *call) deleteVolume() (any, error) {
	id, _, err := c.volumeInPath()
	if err := cmp.Or(err, c.need("/storage/"+c.params["storage"], "Datastore.Allocate")); err != nil {
		return nil, err
	}
	return c.fork("imgdel", c.params["storage"], func(t *task) error {
		if err := t.work(); err != nil {
			return err
		}
		if v := c.volumeOn(c.host, id); v != nil {
			return c.free(v)
		}
		t.printf("disk image '%s' does not exist", id) // only a warning
		return nil
	}).awaitFor(c.params.number("delay", 0))
}
