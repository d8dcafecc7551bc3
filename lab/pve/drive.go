package pve

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// drive is an option such as scsi0, parsed.
type drive struct {
	file    string // a volume's ID, "none", "cdrom", STORAGE:GIB or STORAGE:cloudinit
	options Params
}

var isCloudInitFile = matches(`.*[:/](vm-\d+-)?cloudinit(\.\w+)?`)

func isDrive(key string) bool {
	return isIndexed(key) && listed("ide sata scsi virtio efidisk tpmstate", family(key))
}

// isDisk reports whether a guest sees the drive as a hard disk.
func isDisk(key string, d drive) bool {
	return isDrive(key) && !listed("efidisk tpmstate", family(key)) && !d.isCDROM()
}

func parseDrive(text string) drive {
	p := parseProperties(text, "file")
	for key, value := range p {
		if listed("backup iothread pre-enrolled-keys replicate ro shared ssd", key) && booleanWord.MatchString(value) {
			p[key] = strconv.Itoa(bit(p.flag(key)))
		}
	}
	return drive{cmp.Or(p["file"], p["volume"]), p.without("file", "volume")}
}

func (d drive) isCloudInit() bool { return isCloudInitFile(d.file) }

// isCDROM is also true for the cloud-init drive.
func (d drive) isCDROM() bool { return d.options["media"] == "cdrom" }

func (d drive) storage() string {
	name, _, _ := strings.Cut(d.file, ":")
	return name
}

// newSize is the size that STORAGE:GIB asks for.
func (d drive) newSize() (int64, bool) {
	_, size, _ := strings.Cut(d.file, ":")
	return parseSize(size + "G")
}

// backedBy is the drive with another volume.
func (d drive) backedBy(v *volume) string {
	options := d.options.without("format", "import-from")
	options["size"] = formatSize(v.size)
	return options.print(v.id())
}

// attachment is a drive that has a volume.
type attachment struct {
	key    string
	drive  drive
	volume *volume
}

// attachments are sorted by key, and include unused disks.
func (s *Simulator) attachments(v *vm) []attachment {
	var list []attachment
	for _, key := range v.config.keys() {
		if isDrive(key) || family(key) == "unused" {
			d := parseDrive(v.config[key])
			if vol := s.volumeOn(v.host, d.file); vol != nil {
				list = append(list, attachment{key, d, vol})
			}
		}
	}
	return list
}

// bootVolumes are the disks in the boot order, or all if there is no order.
func (s *Simulator) bootVolumes(v *vm) (volumes []*volume) {
	keys := bootOrder(v.config)
	if len(keys) == 0 {
		keys = v.config.keys()
	}
	for _, key := range keys {
		d := parseDrive(v.config[key])
		if vol := s.volumeOn(v.host, d.file); isDisk(key, d) && vol != nil {
			volumes = append(volumes, vol)
		}
	}
	return volumes
}

// cloudInitDrive returns the drive's key, or "".
func cloudInitDrive(config Params) string {
	for key, value := range config {
		if isDrive(key) && parseDrive(value).isCloudInit() {
			return key
		}
	}
	return ""
}

// checkDrive checks that the caller may use the storage or volume that a drive names.
func (c *call) checkDrive(key string, d drive) error {
	size, isNew := d.newSize()
	source := d.options["import-from"]
	switch {
	case d.file == "":
		return badParam(key, "unable to parse drive options")
	case source != "" && (!isNew || size != 0):
		return badParam(key, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
	case d.file == "none" || strings.HasSuffix(d.file, ":cloudinit"):
		return nil
	case d.file == "cdrom":
		return c.need("/", "Sys.Console")
	case strings.HasPrefix(d.file, d.storage()+":iso/") && !d.isCDROM() && c.cfg.Version == V9:
		return badParam(key, "explicit 'media=cdrom' is required for iso images")
	case !isNew:
		return c.checkSource(key, d.file, "images", "iso")
	}
	_, err := c.findImageStorage(d.storage())
	if err := cmp.Or(c.needSpace(d.storage()), err); err != nil || source == "" {
		return err
	}
	return c.checkSource(key, source, "images", "import")
}

// checkSource checks that the caller may use a volume. A missing volume passes here, because only the task notices it.
func (c *call) checkSource(key, id string, contents ...string) error {
	if strings.HasPrefix(id, "/") {
		return cmp.Or(failIf(c.user != root, "Only root can pass arbitrary filesystem paths."),
			notSimulated("a path on the host"))
	}
	v := c.volumeOn(c.host, id)
	switch {
	case v == nil:
		_, err := c.findStorage(drive{file: id}.storage())
		return err
	case !slices.Contains(contents, v.content):
		return badParam(key, "%s has wrong type '%s' - needs to be '%s'", id, v.content,
			strings.Join(contents, "' or '"))
	case v.content == "images" && slices.Contains(contents, "import"):
		return c.need(fmt.Sprint("/vms/", v.owner), "VM.Clone")
	}
	return c.needVolume(v, c.params.number("vmid", 0))
}

// needDrive checks the privilege to add, change or remove a kind of drive on an existing VM.
func (c *call) needDrive(key, value string) error {
	switch d := parseDrive(value); {
	case !isDrive(key) || value == "":
		return nil
	case d.isCloudInit():
		return cmp.Or(c.needOnVM("VM.Config.Cloudinit"), c.needOnVM("VM.Config.CDROM"))
	case d.isCDROM():
		return c.needOnVM("VM.Config.CDROM")
	}
	return c.needOnVM("VM.Config.Disk")
}

// createDrive allocates what a drive asks for, and returns the drive as it is stored.
// The config is the one that the drive is to join.
func (s *Simulator) createDrive(v *vm, config Params, key string, d drive) (string, error) {
	if d.file == "none" || d.file == "cdrom" {
		return d.options.without("size").print(d.file), nil
	}
	if other := cloudInitDrive(config.without(key)); other != "" && d.isCloudInit() {
		return "", fail("%s - cloud-init drive is already attached at '%s'", key, other)
	}
	st, err := s.findStorage(d.storage())
	if err != nil {
		return "", err
	}
	size, isNew := d.newSize()
	vol := &volume{storage: st, host: v.host, owner: v.id, size: size, format: cmp.Or(d.options["format"], "raw")}
	switch id := d.options["import-from"]; {
	case strings.HasSuffix(d.file, ":cloudinit"):
		vol.name, vol.size = cloudInitName(v.id), cloudInitSize
		vol.format = cmp.Or(d.options["format"], st.formatFor("qcow2"))
		d.options["media"] = "cdrom"
		err := s.allocate(vol)
		return d.options.without("format").print(vol.id()), err
	case !isNew:
		vol = s.volumeOn(v.host, d.file)
		if vol == nil {
			return "", fail("volume %s does not exist", d.file)
		}
		return d.backedBy(vol), nil
	case id != "":
		source := s.volumeOn(v.host, id)
		if source == nil {
			return "", fail("cannot import from '%s' - could not get size of %[1]s", id)
		}
		vol.format = st.formatFor(cmp.Or(d.options["format"], source.format))
		if err := s.copyVolume(source, vol); err != nil {
			return "", fail("cannot import from '%s' - %v", id, err)
		}
	default:
		if size, fixed := fixedSize(key, d); fixed {
			vol.size = st.roundUp(size)
		}
		if s.cfg.Version == V9 && d.options["efitype"] == "4m" && d.options.flag("pre-enrolled-keys") {
			d.options["ms-cert"] = "2023k"
		}
		if err := s.allocate(vol); err != nil {
			return "", err
		}
		if config.flag("template") { // an imported disk does not become a base
			vol.makeBase()
		}
	}
	return d.backedBy(vol), nil
}

// fixedSize returns the size of the drives that ignore the requested size.
func fixedSize(key string, d drive) (size int64, fixed bool) {
	switch {
	case key == "tpmstate0":
		return tpmStateSize, true
	case key != "efidisk0":
		return 0, false
	case d.options["efitype"] == "4m":
		return largeEFISize, true
	}
	return smallEFISize, true
}

func (v *volume) makeBase() { v.name = strings.Replace(v.name, "vm-", "base-", 1) }

// detach handles the volume of a drive that was removed from a VM. A disk is kept as unused, and a
// cloud-init drive is deleted.
func (s *Simulator) detach(v *vm, d drive) error {
	vol := s.volumeOn(v.host, d.file)
	switch {
	case vol == nil || vol.owner != v.id:
		return nil
	case vol.isCloudInit():
		return s.free(vol)
	}
	for n := 0; ; n++ {
		if key := fmt.Sprint("unused", n); !v.config.has(key) {
			v.config[key] = d.file
			return nil
		}
	}
}
