package pve

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// seed returns the files on a VM's cloud-init drive, or nil if it has none.
func (s *Simulator) seed(v *vm) (map[string]string, error) {
	if cloudInitDrive(v.config) == "" {
		return nil, nil
	}
	if v.config.has("cicustom") || cmp.Or(v.config["citype"], "nocloud") != "nocloud" {
		return nil, notSimulated("cloud-init data from snippets, or in another format than nocloud,")
	}
	user, network := userData(v), s.networkConfig(v.config)
	return map[string]string{
		"user-data":      user,
		"network-config": network,
		// Any change to the other two makes the guest a new instance.
		"meta-data": fmt.Sprintf("instance-id: %x\n", sha1.Sum([]byte(user+network))),
	}, nil
}

// lines builds a text. Seeds are not marshalled, because Proxmox quotes nothing in user data.
type lines struct{ strings.Builder }

func (l *lines) add(format string, args ...any) { fmt.Fprintf(l, format+"\n", args...) }

// addIf adds a line with the value in it, if there is one.
func (l *lines) addIf(format, value string) {
	if value != "" {
		l.add(format, value)
	}
}

func userData(v *vm) string {
	config := v.config
	fqdn := cmp.Or(config["name"], fmt.Sprint("VM", v.id))
	hostname, _, qualified := strings.Cut(fqdn, ".")
	if !qualified && config.has("searchdomain") {
		fqdn += "." + config["searchdomain"]
	}
	var l lines
	l.add("#cloud-config\nhostname: %s\nmanage_etc_hosts: true\nfqdn: %s", hostname, fqdn)
	l.addIf("user: %s", config["ciuser"])
	if config["ciuser"] == "root" {
		l.add("disable_root: False")
	}
	l.addIf("password: %s", config["cipassword"])
	if config.has("sshkeys") {
		l.add("ssh_authorized_keys:")
		for _, key := range sshKeys(config["sshkeys"]) {
			l.add("  - %s", key)
		}
	}
	l.add("chpasswd:\n  expire: False")
	if config["ciuser"] != "root" {
		l.add("users:\n  - default")
	}
	if config["ciupgrade"] != "0" {
		l.add("package_upgrade: true")
	}
	return l.String()
}

func (s *Simulator) networkConfig(config Params) string {
	var l lines
	l.add("version: 1\nconfig:")
	for _, key := range config.keys() {
		index := strings.TrimPrefix(key, "net")
		if family(key) != "net" || !config.has("ipconfig"+index) {
			continue
		}
		l.add("    - type: physical\n      name: eth%s", index)
		l.add("      mac_address: '%s'\n      subnets:", strings.ToLower(parseNIC(config[key])["macaddr"]))
		l.addSubnets(parseProperties(config["ipconfig"+index], ""))
	}
	l.add("    - type: nameserver")
	l.addList("address", cmp.Or(config["nameserver"], strings.Join(s.cfg.Nameservers, " ")))
	l.addList("search", cmp.Or(config["searchdomain"], s.cfg.SearchDomain))
	return l.String()
}

func (l *lines) addSubnets(ip Params) {
	// A gateway without a static address makes Proxmox drop the whole option.
	if ip.has("gw") && !strings.Contains(ip["ip"], "/") || ip.has("gw6") && !strings.Contains(ip["ip6"], "/") {
		return
	}
	if prefix, err := netip.ParsePrefix(ip["ip"]); err == nil {
		l.add("      - type: static\n        address: '%s'", prefix.Addr())
		l.add("        netmask: '%s'", net.IP(net.CIDRMask(prefix.Bits(), 32)))
		l.addIf("        gateway: '%s'", ip["gw"])
	} else if ip["ip"] == "dhcp" {
		l.add("      - type: dhcp4")
	}
	switch ip["ip6"] {
	case "":
	case "dhcp":
		l.add("      - type: dhcp6")
	case "auto":
		l.add("      - type: ipv6_slaac")
	default:
		l.add("      - type: static6\n        address: '%s'", ip["ip6"])
		l.addIf("        gateway: '%s'", ip["gw6"])
	}
}

// addList splits at spaces only: a list with commas stays one item, as in Proxmox.
func (l *lines) addList(key, list string) {
	for i, item := range strings.Fields(list) {
		if i == 0 {
			l.add("      %s:", key)
		}
		l.add("      - '%s'", item)
	}
}
