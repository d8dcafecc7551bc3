package proxmoxve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// read brings state up to date, following the VMID to whichever host has it. It fails with errMissing if none does.
func (v *vm) read(ctx context.Context) error {
	type guest struct {
		VMID int
		Node string
	}
	var guests []guest
	if err := v.do(ctx, "GET", "cluster/resources?type=vm", nil, &guests); err != nil {
		return err
	}
	i := slices.IndexFunc(guests, func(g guest) bool { return g.VMID == v.id })
	if i < 0 {
		return errMissing
	}
	v.node = guests[i].Node
	config, err := v.config(ctx)
	if err != nil {
		return err
	}
	s, err := v.status(ctx)
	if err != nil {
		return err
	}

	v.state["nodeName"], v.state["started"] = v.node, s.Status == "running"
	v.readLabels(config)
	v.readHardware(config)
	v.readNetwork(config)
	if v.state["initialization"] != nil {
		v.state["initialization"] = readCloudInit(config)
	}
	if err := v.readDisks(ctx, config); err != nil {
		return err
	}
	v.readAgent(ctx)
	return nil
}

// readLabels reads the name, description and tags, but only if they were declared. Neither onBoot nor
// poolId is ever read.
func (v *vm) readLabels(config params) {
	for _, name := range []string{"name", "description"} {
		if v.state[name] != "" {
			v.state[name] = strings.TrimSpace(config[name])
		}
	}
	if tagsOf(v.state) != "" {
		v.state["tags"] = split(config["tags"], ";")
	}
}

func (v *vm) readHardware(config params) {
	v.state["cpu"] = bridge.Object{
		"cores": config.number("cores", "1"), "sockets": config.number("sockets", "1"),
		"units": config.number("cpuunits", "1024"), "numa": config["numa"] == "1", "affinity": config["affinity"],
		"type": cmp.Or(options(config["cpu"], "cputype")["cputype"], "qemu64"),
	}
	v.state["memory"] = bridge.Object{
		"dedicated": config.number("memory", "0"), "floating": config.number("balloon", "0"),
		"hugepages": config["hugepages"],
	}
	v.state["operatingSystem"] = bridge.Object{"type": config["ostype"]}

	vga := options(config["vga"], "type")
	v.state["vga"] = bridge.Object{"type": vga["type"], "memory": vga.number("memory", "16")}

	timeout := cmp.Or(bridge.Text(bridge.Child(v.state, "agent"), "timeout"), "15m")
	v.state["agent"] = nil
	if agent := options(config["agent"], "enabled"); len(agent) > 0 {
		v.state["agent"] = bridge.Object{
			"enabled": agent["enabled"] == "1", "trim": agent["fstrim_cloned_disks"] == "1", "type": agent["type"],
			"timeout": timeout,
		}
	}

	cdrom := bridge.Child(v.state, "cdrom")
	if file := options(config[bridge.Text(cdrom, "interface")], "file")["file"]; file == "" {
		v.state["cdrom"] = nil
	} else if cdrom["fileId"] != "" {
		cdrom["fileId"] = file
	}
	v.state["serialDevices"] = numbered(config, "serial", func(device string) bridge.Object {
		return bridge.Object{"device": device}
	})
}

func (v *vm) readNetwork(config params) {
	macs := []any{}
	v.state["networkDevices"] = numbered(config, "net", func(value string) bridge.Object {
		nic := options(value, "model")
		mac := cmp.Or(nic["virtio"], nic["macaddr"])
		macs = append(macs, mac)
		return bridge.Object{
			"bridge": nic["bridge"], "macAddress": mac, "vlanId": nic.number("tag", "0"), "mtu": nic.number("mtu", "0"),
		}
	})
	v.state["macAddresses"] = macs
}

// readCloudInit also reads what was inherited from the template, which then differs from the inputs for ever.
func readCloudInit(config params) bridge.Object {
	initialization := bridge.Object{
		"datastoreId": cloudInitDrive(config).store,
		"type":        config["citype"],
		"ipConfigs": numbered(config, "ipconfig", func(value string) bridge.Object {
			o, families := options(value, ""), bridge.Object{}
			for family, suffix := range map[string]string{"ipv4": "", "ipv6": "6"} {
				if o["ip"+suffix]+o["gw"+suffix] != "" {
					families[family] = bridge.Object{"address": o["ip"+suffix], "gateway": o["gw"+suffix]}
				}
			}
			return families
		}),
	}
	if config["searchdomain"]+config["nameserver"] != "" {
		initialization["dns"] = bridge.Object{
			"domain": config["searchdomain"], "servers": split(config["nameserver"], " "),
		}
	}
	if config["ciuser"]+config["cipassword"]+config["sshkeys"] != "" {
		keys, _ := url.PathUnescape(config["sshkeys"])
		initialization["userAccount"] = bridge.Object{
			"username": config["ciuser"], "password": config["cipassword"], "keys": split(keys, "\n"),
		}
	}
	return initialization
}

// readDisks asks for the format of every disk, but keeps only those that were declared.
func (v *vm) readDisks(ctx context.Context, config params) error {
	drives, found := drivesOf(config), bridge.Object{}
	for _, slot := range slices.Sorted(maps.Keys(drives)) {
		d := drives[slot]
		if d.isCloudInit() {
			continue
		}
		volume := struct{ Format string }{d.options["format"]}
		if volume.Format == "" {
			path := fmt.Sprintf("nodes/%s/storage/%s/content/%s", v.node, d.store, url.PathEscape(d.volume))
			if err := v.do(ctx, "GET", path, nil, &volume); err != nil {
				return errors.New(err.Error()) // Drop errMissing: a missing volume does not mean a missing VM.
			}
		}
		found[slot] = bridge.Object{
			"interface": slot, "datastoreId": d.store, "size": float64(d.gibibytes()), "fileFormat": volume.Format,
		}
	}
	disks := []any{}
	for _, declared := range bridge.List[bridge.Object](v.state, "disks") {
		if disk, ok := found[bridge.Text(declared, "interface")]; ok {
			disks = append(disks, disk)
		}
	}
	v.state["disks"] = disks
	return nil
}

// numbered reads the keys prefix0, prefix1 and so on, up to the first that is unset.
func numbered(config params, prefix string, read func(value string) bridge.Object) []any {
	items := []any{}
	for i := 0; config[prefix+strconv.Itoa(i)] != ""; i++ {
		items = append(items, read(config[prefix+strconv.Itoa(i)]))
	}
	return items
}

func split(list, separator string) []any {
	items := []any{}
	for item := range strings.SplitSeq(list, separator) {
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}
