package pve

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"
)

// commonParams mean the same at every endpoint, so they are checked even without a schema.
var commonParams = properties{
	"vmid":        {Type: "integer", Minimum: "100", Maximum: "999999999"},
	"newid":       {Type: "integer", Minimum: "100", Maximum: "999999999"},
	"cores":       {Type: "integer", Minimum: "1"},
	"name":        named("dns-name"),
	"tags":        named("pve-tag-list"),
	"sshkeys":     named("urlencoded"),
	"nameserver":  named("address-list"),
	"ipconfig[n]": named("pve-qm-ipconfig"),
	"hostpci[n]":  named("pve-qm-hostpci"),
}

const (
	dnsName  = `([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)*[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`
	storeID  = `(?i:[a-z][a-z0-9_.-]*[a-z0-9])`
	volumeID = storeID + `:.+`
)

// formats are the formats that the schema names but does not define. A format that is neither here nor in
// propertyFormats is not checked.
var formats = map[string]struct {
	valid   func(string) bool
	message string
}{
	"dns-name":    {matches(dnsName), "value does not look like a valid DNS name"},
	"address":     {isAddress, "value does not look like a valid address"},
	"ipv4":        {isIP(32), "value does not look like a valid IPv4 address"},
	"ipv6":        {isIP(128), "value does not look like a valid IPv6 address"},
	"ipv4-config": {isIPConfig(32, "dhcp|manual"), "value does not look like a valid ipv4 network configuration"},
	"ipv6-config": {
		isIPConfig(128, "auto|dhcp|manual"), "value does not look like a valid ipv6 network configuration",
	},
	"mac-addr": {
		matches(`(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){5}`), "value does not look like a valid unicast MAC address",
	},
	"disk-size":     {matches(`\d+(\.\d+)?[KMGT]?`), "value does not look like a valid disk size"},
	"urlencoded":    {matches(`[-%a-zA-Z0-9_.!~*'()]*`), "invalid urlencoded string"},
	"pve-tag":       {matches(`(?i)[a-z0-9_][a-z0-9_+.-]*`), "invalid characters in tag"},
	"pve-vmid":      {matches(`[1-9]\d{2,8}`), "value does not look like a valid VM ID"},
	"pve-node":      {matches(`[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`), "value does not look like a valid node name"},
	"pve-configid":  {matches(`(?i)[a-z][a-z0-9_-]+`), "invalid configuration ID"},
	"pve-poolid":    {matches(`[\w.-]+(/[\w.-]+){0,2}`), "pool name contains invalid characters"},
	"pve-bridge-id": {matches(`[\w.-]+`), "invalid bridge ID"},

	"pve-storage-id": {matches(storeID), "storage ID contains illegal characters"},
	"pve-storage-content": {
		matches(`images|rootdir|vztmpl|iso|backup|snippets|import|none`), "invalid content type",
	},
	"pve-volume-id-or-qm-path":       {matches(`none|cdrom|/.*|` + volumeID), "unable to parse volume ID"},
	"pve-volume-id-or-absolute-path": {matches(`/.*|` + volumeID), "unable to parse volume ID"},
}

// propertyFormats are the property strings that the schema names but does not define.
var propertyFormats = map[string]properties{
	"pve-qm-ipconfig": {
		"ip": named("ipv4-config"), "gw": named("ipv4"), "ip6": named("ipv6-config"), "gw6": named("ipv6"),
	},
	"pve-qm-boot": {
		"legacy": {Optional: 1, DefaultKey: 1, Pattern: `[acdn]{1,4}`}, "order": named("pve-configid-list"),
	},
	"pve-qm-hostpci": {
		"host": {Optional: 1, DefaultKey: 1}, "mapping": named("pve-configid"), "mdev": {Optional: 1},
		"romfile": {Optional: 1},
		"pcie":    boolean, "rombar": boolean, "x-vga": boolean, "legacy-igd": boolean, "driver": {Optional: 1},
		"vendor-id": hexID, "device-id": hexID, "sub-vendor-id": hexID, "sub-device-id": hexID,
	},
	"pve-vm-cpu-conf": {
		"cputype": {Optional: 1, DefaultKey: 1},
		"flags":   {Optional: 1, Pattern: `[+-][\w.-]+(;[+-][\w.-]+)*`},
		"hidden":  boolean,

		"hv-vendor-id": {Optional: 1}, "phys-bits": {Optional: 1}, "guest-phys-bits": {Optional: 1},
		"reported-model": {Optional: 1},
	},
}

var (
	boolean = property{Optional: 1, Type: "boolean"}
	hexID   = property{Optional: 1, Pattern: `0x[0-9a-fA-F]{4}`}
)

func named(name string) property { return property{Optional: 1, Format: format{name: name}} }

func checkFormat(name, value string) error {
	if item, ok := strings.CutSuffix(name, "-list"); ok {
		for _, value := range splitList(value) {
			if err := checkFormat(item, value); err != nil {
				return err
			}
		}
	}
	if parts, ok := propertyFormats[name]; ok {
		return parts.checkString(value)
	}
	if f, ok := formats[name]; ok && !f.valid(value) {
		return errors.New(f.message)
	}
	return nil
}

func matches(pattern string) func(string) bool {
	return regexp.MustCompile(`^(?:` + pattern + `)$`).MatchString
}

var isDNSName = matches(dnsName)

func isAddress(text string) bool { return isIP(128)(text) || isDNSName(text) }

func isIP(bits int) func(string) bool {
	return func(text string) bool {
		addr, err := netip.ParseAddr(text)
		return err == nil && addr.BitLen() == bits
	}
}

func isIPConfig(bits int, words string) func(string) bool {
	isWord := matches(words)
	return func(text string) bool {
		prefix, err := netip.ParsePrefix(text)
		return isWord(text) || err == nil && prefix.Addr().BitLen() == bits
	}
}
