package proxmoxve

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

const diskOptions = "aio=io_uring,backup=1,iothread=0,ssd=0,discard=ignore,cache=none,replicate=1"

// configured are the properties that a clone gets in one request, once it exists.
var configured = []string{
	"agent", "cdrom", "cpu", "initialization", "memory", "networkDevices", "onBoot", "operatingSystem",
	"serialDevices", "tags", "vga",
}

// settingsFor turns the named properties into a change of a VM's config.
func settingsFor(state bridge.Object, names []string) params {
	change := params{}
	var unset []string
	fill := func(prefix string, slots int, devices []bridge.Object, describe func(bridge.Object) string) {
		for i := range slots {
			if i < len(devices) {
				change[prefix+strconv.Itoa(i)] = describe(devices[i])
			} else {
				unset = append(unset, prefix+strconv.Itoa(i))
			}
		}
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		block := bridge.Child(state, name)
		switch name {
		case "name", "description", "onBoot":
			change[strings.ToLower(name)] = encode(state[name])
		case "tags":
			change["tags"] = tagsOf(state)
		case "agent":
			change["agent"] = optionList("enabled", block["enabled"], "fstrim_cloned_disks", block["trim"],
				"type", block["type"])
		case "vga":
			change["vga"] = optionList("memory", block["memory"], "type", block["type"])
		case "cdrom":
			// The drive is attached even when it is not enabled, and without a file it is the host's own.
			file := cmp.Or(bridge.Text(block, "fileId"), "cdrom")
			change[bridge.Text(block, "interface")] = "file=" + file + ",media=cdrom,"
		case "initialization":
			maps.Copy(change, cloudInitSettings(block))
		case "networkDevices":
			fill("net", 32, bridge.List[bridge.Object](state, name), func(nic bridge.Object) string {
				return optionList("model", "virtio", "bridge", nic["bridge"], "firewall", false,
					"macaddr", nic["macAddress"], "tag", nic["vlanId"], "mtu", nic["mtu"])
			})
		case "serialDevices":
			fill("serial", 4, bridge.List[bridge.Object](state, name), func(port bridge.Object) string {
				return bridge.Text(port, "device")
			})
		case "cpu":
			change["cpu"] = optionList("cputype", block["type"])
		}
		for leaf, key := range plainKeys[name] {
			change[key] = encode(block[leaf])
		}
	}
	change["delete"] = strings.Join(unset, ",")
	return change.given()
}

// plainKeys lists, by block, the properties that map directly to one config key.
var plainKeys = map[string]map[string]string{
	"cpu": {
		"cores": "cores", "sockets": "sockets", "units": "cpuunits", "numa": "numa", "affinity": "affinity",
	},
	"memory":          {"dedicated": "memory", "floating": "balloon", "hugepages": "hugepages"},
	"operatingSystem": {"type": "ostype"},
}

func cloudInitSettings(initialization bridge.Object) params {
	dns, account := bridge.Child(initialization, "dns"), bridge.Child(initialization, "userAccount")
	keys := url.QueryEscape(strings.Join(bridge.List[string](account, "keys"), "\n"))
	change := params{
		"citype":       bridge.Text(initialization, "type"),
		"searchdomain": bridge.Text(dns, "domain"),
		"nameserver":   strings.Join(bridge.List[string](dns, "servers"), " "),
		"ciuser":       bridge.Text(account, "username"),
		"cipassword":   bridge.Text(account, "password"),
		"sshkeys":      strings.ReplaceAll(keys, "+", "%20"),
	}
	for i, ip := range bridge.List[bridge.Object](initialization, "ipConfigs") {
		v4, v6 := bridge.Child(ip, "ipv4"), bridge.Child(ip, "ipv6")
		change["ipconfig"+strconv.Itoa(i)] = optionList(
			"gw", v4["gateway"], "gw6", v6["gateway"], "ip", v4["address"], "ip6", v6["address"])
	}
	return change
}

func tagsOf(properties bridge.Object) string {
	return strings.Join(slices.Sorted(slices.Values(bridge.List[string](properties, "tags"))), ";")
}

// optionList joins names and values as "a=1,b=2", leaving out nil, "" and the number 0.
func optionList(pairs ...any) string {
	var options []string
	for pair := range slices.Chunk(pairs, 2) {
		if value := pair[1]; value != nil && value != "" && value != 0.0 {
			options = append(options, fmt.Sprintf("%s=%s", pair[0], encode(value)))
		}
	}
	return strings.Join(options, ",")
}

func encode(value any) string {
	switch v := value.(type) {
	case bool:
		return map[bool]string{false: "0", true: "1"}[v]
	case float64:
		return strconv.Itoa(int(v))
	}
	return fmt.Sprint(value)
}

// given drops the empty parameters.
func (p params) given() params {
	maps.DeleteFunc(p, func(_, value string) bool { return value == "" })
	return p
}
