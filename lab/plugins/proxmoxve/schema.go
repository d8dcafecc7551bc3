package proxmoxve

import (
	"regexp"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// schema is the modelled part of a VirtualMachine.
//
// It keeps three pitfalls of the real plugin. An omitted block gets its defaults, and so overrides the template's
// settings. The defaults of cpu.affinity, memory.hugepages and initialization.type are not valid as inputs, but they
// become inputs when their blocks are ignored. And disks[].speed has a default that is never read back.
var schema = bridge.Schema{
	"vmId":          {Kind: bridge.Int, Replace: true},
	"nodeName":      {Kind: bridge.String, Required: true, Replace: true},
	"name":          text(""),
	"description":   text(""),
	"poolId":        text(""),
	"tags":          {Kind: bridge.Strings},
	"onBoot":        flag(true),
	"started":       flag(true),
	"stopOnDestroy": flag(false),

	"timeoutClone": number(1800), "timeoutCreate": number(1800), "timeoutMigrate": number(1800),
	"timeoutReboot": number(1800), "timeoutShutdownVm": number(1800), "timeoutStartVm": number(1800),
	"timeoutStopVm": number(300),

	"clone": {Kind: bridge.Block, Replace: true, Fields: bridge.Schema{
		"vmId":     {Kind: bridge.Int, Required: true},
		"nodeName": text(""), "datastoreId": text(""), "full": flag(true), "retries": number(1),
	}},
	"cpu": injected(bridge.Schema{
		"cores": number(1), "sockets": number(1), "units": number(1024), "numa": flag(false),
		"type": matching("qemu64", strings.Join(cpuTypes, "|")+"|custom-.+"), "affinity": matching("", `[\d,-]+`),
	}),
	"memory": injected(bridge.Schema{
		"dedicated": number(512), "floating": number(0), "hugepages": matching("", `1024|2|any`),
	}),
	"agent": injected(bridge.Schema{
		"enabled": flag(false), "trim": flag(false), "type": matching("virtio", `isa|virtio`),
		"timeout": matching("15m", `([\d.]+(ms|s|m|h))+`),
	}),
	"vga":             injected(bridge.Schema{"type": matching("std", `.+`), "memory": number(16)}),
	"operatingSystem": injected(bridge.Schema{"type": matching("other", `.+`)}),
	"cdrom":           injected(bridge.Schema{"enabled": flag(false), "fileId": text(""), "interface": text("ide3")}),

	"serialDevices": {
		Kind: bridge.Blocks, Default: []any{bridge.Object{}}, Fields: bridge.Schema{"device": text("socket")},
	},
	"disks": {Kind: bridge.Blocks, Default: []any{bridge.Object{"interface": "scsi0"}}, Fields: bridge.Schema{
		"interface":   {Kind: bridge.String, Required: true},
		"fileFormat":  {Kind: bridge.String, Computed: true},
		"datastoreId": text("local-lvm"), "size": number(8), "speed": injected(nil),
	}},
	"networkDevices": {Kind: bridge.Blocks, Fields: bridge.Schema{
		"macAddress": {Kind: bridge.String, Computed: true},
		"bridge":     text("vmbr0"), "vlanId": number(0), "mtu": number(0),
	}},
	"initialization": {Kind: bridge.Block, Fields: bridge.Schema{
		"datastoreId": text("local-lvm"),
		"type": {
			Kind: bridge.String, Default: "", Valid: regexp.MustCompile(`^(configdrive2|nocloud)$`), Replace: true,
		},
		"dns": {
			Kind: bridge.Block, Fields: bridge.Schema{"domain": text(""), "servers": {Kind: bridge.Strings}},
		},
		"ipConfigs": {Kind: bridge.Blocks, Fields: bridge.Schema{"ipv4": address, "ipv6": address}},
		"userAccount": {Kind: bridge.Block, Replace: true, Fields: bridge.Schema{
			"username": text(""), "password": text(""), "keys": {Kind: bridge.Strings},
		}},
	}},
}

// cpuTypes are those that the plugin knows. Proxmox VE has newer ones.
var cpuTypes = strings.Fields(`
	486 Broadwell Broadwell-IBRS Broadwell-noTSX Broadwell-noTSX-IBRS Cascadelake-Server Cascadelake-Server-noTSX
	Cascadelake-Server-v2 Cascadelake-Server-v4 Cascadelake-Server-v5 Conroe Cooperlake Cooperlake-v2 EPYC
	EPYC-IBPB EPYC-Milan EPYC-Rome EPYC-Rome-v2 EPYC-v3 EPYC-v4 Haswell Haswell-IBRS Haswell-noTSX
	Haswell-noTSX-IBRS Icelake-Client Icelake-Client-noTSX Icelake-Server Icelake-Server-noTSX Icelake-Server-v3
	Icelake-Server-v4 Icelake-Server-v5 Icelake-Server-v6 IvyBridge IvyBridge-IBRS KnightsMill Nehalem Nehalem-IBRS
	Opteron_G1 Opteron_G2 Opteron_G3 Opteron_G4 Opteron_G5 Penryn SandyBridge SandyBridge-IBRS SapphireRapids
	Skylake-Client Skylake-Client-IBRS Skylake-Client-noTSX-IBRS Skylake-Client-v4 Skylake-Server
	Skylake-Server-IBRS Skylake-Server-noTSX-IBRS Skylake-Server-v4 Skylake-Server-v5 Westmere Westmere-IBRS athlon
	core2duo coreduo host kvm32 kvm64 max pentium pentium2 pentium3 phenom qemu32 qemu64 x86-64-v2 x86-64-v2-AES
	x86-64-v3 x86-64-v4`)

var address = bridge.Field{Kind: bridge.Block, Fields: bridge.Schema{"address": text(""), "gateway": text("")}}

func text(fallback string) bridge.Field { return bridge.Field{Kind: bridge.String, Default: fallback} }
func number(fallback int) bridge.Field  { return bridge.Field{Kind: bridge.Int, Default: fallback} }
func flag(fallback bool) bridge.Field   { return bridge.Field{Kind: bridge.Bool, Default: fallback} }

func matching(fallback, pattern string) bridge.Field {
	return bridge.Field{Kind: bridge.String, Default: fallback, Valid: regexp.MustCompile("^(" + pattern + ")$")}
}

func injected(fields bridge.Schema) bridge.Field {
	return bridge.Field{Kind: bridge.Block, Default: bridge.Object{}, Fields: fields}
}
