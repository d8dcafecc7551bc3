package pve

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
)

// optionsByPrivilege lists a VM's options, the indexed ones by family. Drives have rules of their own.
var optionsByPrivilege = map[string]string{
	"VM.Config.CPU":     "cores cpu cpulimit cpuunits numa smp sockets vcpus",
	"VM.Config.Memory":  "memory balloon shares allow-ksm",
	"VM.Config.HWType":  "acpi hotplug kvm machine scsihw smbios tablet vga watchdog audio rng serial usb hostpci",
	"VM.Config.Disk":    "boot bootdisk vmstatestorage unused virtiofs",
	"VM.Config.Network": "net",
	"VM.PowerMgmt":      "freeze",
	"VM.Config.Options": `agent autostart bios description keyboard localtime migrate_downtime migrate_speed name
		onboot ostype protection reboot startdate startup tags tdf template`,
	"VM.Config.Cloudinit|VM.Config.Network": cloudInitOptions,
	root: "affinity amd-sev arch args hookscript hugepages intel-tdx ivshmem " +
		"keephugepages lock parallel spice_enhancements vmgenid",
}

const (
	cloudInitOptions = "cicustom cipassword citype ciuser ciupgrade ipconfig nameserver searchdomain sshkeys"
	// numericOptions are JSON numbers in a reply. Memory is not among them.
	numericOptions = `acpi allow-ksm autostart balloon ciupgrade cores cpuunits freeze keephugepages kvm localtime
		migrate_speed numa onboot protection reboot shares smp sockets tablet tdf template vcpus`
)

// deviceLimits says how many there can be of each indexed option.
var deviceLimits = map[string]int{
	"ide": 4, "sata": 6, "scsi": 31, "virtio": 16, "efidisk": 1, "tpmstate": 1, "unused": 256, "net": 32,
	"ipconfig": 32, "serial": 4, "parallel": 3, "usb": 14, "hostpci": 16, "numa": 8, "virtiofs": 10,
}

func listed(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

func isIndexed(key string) bool {
	index, err := strconv.Atoi(strings.TrimPrefix(key, family(key)))
	return err == nil && index < deviceLimits[family(key)]
}

// optionPrivilege returns the privilege that an option needs. It returns "" for a drive and for an unknown key.
func optionPrivilege(key string) string {
	if deviceLimits[family(key)] > 0 && !isIndexed(key) && key != "numa" {
		return ""
	}
	for privilege, options := range optionsByPrivilege {
		if listed(options, family(key)) {
			return privilege
		}
	}
	return ""
}

func isOption(key string) bool { return isDrive(key) || optionPrivilege(key) != "" }

// needOption checks the privileges to set or delete an option, whatever its value.
func (c *call) needOption(key string) error {
	switch privilege := optionPrivilege(key); {
	case c.user == root || isDrive(key) || listed("serial usb hostpci", family(key)):
		return nil
	case privilege == root:
		return fail("only root can set '%s' config", key)
	case key == "startup":
		return cmp.Or(c.needOnVM(privilege), c.need("/", "Sys.Modify"))
	default:
		return c.needOnVM(strings.Split(privilege, "|")...)
	}
}

// needDevice checks the privileges that depend on what a device is, or was, connected to.
func (c *call) needDevice(key, value string) error {
	if value == "" || c.user == root {
		return nil
	}
	switch family(key) {
	case "net":
		return c.needBridge(parseNIC(value))
	case "serial":
		return cmp.Or(failIf(value != "socket", "only root can set '%s' config for real devices", key),
			c.needOnVM("VM.Config.HWType"))
	case "hostpci":
		err := cmp.Or(c.needPCI(key, value), c.needOnVM("VM.Config.HWType"))
		if err == nil && parsePCI(value).has("romfile") {
			return badParam(key, "only root@pam can set 'romfile' option")
		}
		return err
	case "usb":
		mapping := parseProperties(value, "host")["mapping"]
		return cmp.Or(failIf(mapping == "", "only root can set '%s' config for non-mapped devices", key),
			c.need("/mapping/usb/"+mapping, "Mapping.Use"), c.needOnVM("VM.Config.HWType"))
	}
	return nil
}

func (c *call) needBridge(nic Params) error {
	if !nic.has("bridge") {
		return nil
	}
	return c.need(strings.TrimSuffix(bridgePath+nic["bridge"]+"/"+nic["tag"], "/"), "SDN.Use")
}

// checkOptions checks the options that a create or an update sets, and returns them as they are stored.
func (c *call) checkOptions(given Params) (Params, error) {
	options := given.without("cdrom")
	if given.has("cdrom") {
		options["ide2"] = given["cdrom"] + ",media=cdrom"
	}
	for _, key := range options.keys() {
		value := options[key]
		if !isOption(key) {
			return nil, badParam(key,
				"property is not defined in schema and the schema does not allow additional properties")
		}
		if err := cmp.Or(c.needOption(key), c.checkValue(key, value)); err != nil {
			return nil, err
		}
		options[key] = normalize(key, value)
	}
	return options, nil
}

func (c *call) checkValue(key, value string) error {
	switch {
	case isDrive(key):
		return c.checkDrive(key, parseDrive(value))
	case key == "sshkeys":
		for _, line := range sshKeys(value) {
			if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
				return fail("SSH public key validation error")
			}
		}
	case key != "description" && strings.ContainsAny(value, "\r\n"):
		return fail("unable to parse value of '%s' - property contains a line feed", key)
	}
	return c.needDevice(key, value)
}

func sshKeys(encoded string) []string {
	text, err := url.PathUnescape(encoded)
	if err != nil {
		text = encoded
	}
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
}

func normalize(key, value string) string {
	switch {
	case key == "description":
		return strings.TrimRight(value, " \t\r\n")
	case key == "tags":
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(splitList(strings.ToLower(value))))), ";")
	case key == "searchdomain": // An empty value is written as "searchdomain: ", which reads back as a space.
		return cmp.Or(strings.TrimSpace(value), " ")
	case key == "vmgenid" && value == "1":
		return newUUID()
	case family(key) == "net":
		return printNIC(parseNIC(value))
	}
	return strings.TrimSpace(value)
}

var isNICModel = matches(`virtio|e1000.*|i825\w+|ne2k_\w+|pcnet|rtl8139|vmxnet3`)

// parseNIC knows that virtio=MAC is short for model=virtio,macaddr=MAC.
func parseNIC(text string) Params {
	nic := parseProperties(text, "model")
	for _, key := range nic.keys() {
		if isNICModel(key) {
			nic["model"], nic["macaddr"] = key, nic[key]
			delete(nic, key)
		}
	}
	return nic
}

// printNIC makes up a MAC address for a device that has none.
func printNIC(nic Params) string {
	b := randomBytes(3)
	mac := cmp.Or(nic["macaddr"], fmt.Sprintf("BC:24:11:%02X:%02X:%02X", b[0], b[1], b[2]))
	return nic.without("model", "macaddr").print(nic["model"] + "=" + mac)
}

func bootOrder(config Params) []string {
	return splitList(parseProperties(config["boot"], "legacy")["order"])
}

func printBootOrder(devices []string) string {
	if len(devices) == 0 {
		return ""
	}
	return "order=" + strings.Join(devices, ";")
}
