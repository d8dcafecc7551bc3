package proxmox

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

func TestChanges(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		has  pve.Config
		was  state.Hardware
		edit func(*state.Hardware)
		want pve.Params
	}{
		"as the provider leaves it": {},
		"as the web interface spells it": {
			has: pve.Config{
				"cpu": "x86-64-v2-AES", "sockets": "", "memory": "current=4096",
				"ipconfig0": "ip=10.0.0.5/24,gw=10.0.0.1",
			},
		},
		"the disk is not configuration": {edit: func(h *state.Hardware) { h.Disk = 99 }},
		"cores": {
			edit: func(h *state.Hardware) { h.Cores = 4 }, want: pve.Params{"cores": "4"},
		},
		"sockets added by hand": {has: pve.Config{"sockets": "2"}, want: pve.Params{"sockets": "1"}},
		"ballooning":            {has: pve.Config{"balloon": "1024"}, want: pve.Params{"balloon": "0"}},
		"memory": {
			edit: func(h *state.Hardware) { h.Memory = 8192 }, want: pve.Params{"memory": "8192"},
		},
		"the CPU type keeps its flags": {
			has:  pve.Config{"cpu": "kvm64,flags=+aes;-pcid"},
			want: pve.Params{"cpu": "cputype=x86-64-v2-AES,flags=+aes;-pcid"},
		},
		"a VLAN keeps the MAC address": {
			edit: func(h *state.Hardware) { h.NICs[0].VLAN, h.NICs[0].MTU = 7, 1400 },
			want: pve.Params{"net0": "bridge=vmbr0,firewall=0,mtu=1400,tag=7,virtio=02:6B:00:00:00:01"},
		},
		"a VLAN removed": {
			has:  pve.Config{"net0": "virtio=02:6B:00:00:00:01,bridge=vmbr0,tag=7"},
			want: pve.Params{"net0": "bridge=vmbr0,virtio=02:6B:00:00:00:01"},
		},
		"the gateway": {
			edit: func(h *state.Hardware) { h.NICs[0].Gateway = "10.0.0.2" },
			want: pve.Params{"ipconfig0": "gw=10.0.0.2,ip=10.0.0.5/24"},
		},
		"name servers": {
			edit: func(h *state.Hardware) { h.DNS = h.DNS[:1] }, want: pve.Params{"nameserver": "10.0.0.1"},
		},
		"no search domain": {
			edit: func(h *state.Hardware) { h.SearchDomain = new("") }, want: pve.Params{"searchdomain": " "},
		},
		"a search domain removed": {
			has: pve.Config{"searchdomain": "lab.test"}, was: state.Hardware{SearchDomain: new("lab.test")},
			want: pve.Params{"delete": "searchdomain"},
		},
		"name servers removed": {
			edit: func(h *state.Hardware) { h.DNS = nil }, want: pve.Params{"delete": "nameserver"},
		},
		"the template's MAC address": {
			has:  pve.Config{"net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0"},
			want: pve.Params{"net0": "bridge=vmbr0,macaddr=02:6B:00:00:00:01,model=virtio"},
		},
		"a NIC added": {
			edit: func(h *state.Hardware) {
				h.NICs = append(h.NICs, state.NIC{
					MAC: "02:6B:00:00:00:02", Bridge: "vmbr1", Address: "dhcp", Address6: "fd00::5/64",
				})
			},
			want: pve.Params{
				"net1": "bridge=vmbr1,macaddr=02:6B:00:00:00:02,model=virtio", "ipconfig1": "ip=dhcp,ip6=fd00::5/64",
			},
		},
		"a NIC removed, beside one added by hand": {
			has: pve.Config{
				"net1": "virtio=02:6b:00:00:00:02,bridge=vmbr1", "ipconfig1": "ip=dhcp",
				"net2": "virtio=BC:24:11:00:00:03,bridge=vmbr2",
			},
			want: pve.Params{"delete": "net1,ipconfig1"},
		},
		"a PCI device brings UEFI": {
			has:  pve.Config{"scsi0": "fast:vm-101-disk-0,size=20G", "boot": "order=scsi0"},
			edit: func(h *state.Hardware) { h.PCI, h.UEFI = []string{"gpu"}, true },
			want: pve.Params{
				"hostpci0": "mapping=gpu,pcie=1", "bios": "ovmf", "machine": "q35",
				"efidisk0": "fast:1,efitype=4m,pre-enrolled-keys=0",
			},
		},
		"a PCI device in place": {
			has: pve.Config{
				"hostpci0": "mapping=gpu,pcie=1,x-vga=1", "bios": "ovmf", "machine": "pc-q35-9.0",
				"efidisk0": "fast:vm-101-disk-1",
			},
			edit: func(h *state.Hardware) { h.PCI, h.UEFI = []string{"gpu"}, true },
		},
		"a PCI device removed": {
			has:  pve.Config{"hostpci0": "mapping=gpu,pcie=1", "bios": "ovmf", "machine": "q35"},
			was:  state.Hardware{PCI: []string{"gpu"}, UEFI: true},
			want: pve.Params{"delete": "hostpci0,bios,machine"},
		},
		"the template's firmware, and a device added by hand": {
			has: pve.Config{"hostpci0": "0000:01:00", "bios": "ovmf", "machine": "q35"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := pve.Config{
				"cpu": "cputype=x86-64-v2-AES", "cores": "2", "sockets": "1", "memory": "4096", "balloon": "0",
				"nameserver": "10.0.0.1 10.0.0.2",
				"net0":       "virtio=02:6B:00:00:00:01,bridge=vmbr0,firewall=0",
				"ipconfig0":  "gw=10.0.0.1,ip=10.0.0.5/24",
			}
			hardware := state.Hardware{
				Cores: 2, CPUType: "x86-64-v2-AES", Memory: 4096, Disk: 20, DNS: []string{"10.0.0.1", "10.0.0.2"},
				NICs: []state.NIC{
					{MAC: "02:6B:00:00:00:01", Bridge: "vmbr0", Address: "10.0.0.5/24", Gateway: "10.0.0.1"},
				},
			}
			maps.Copy(config, test.has)
			if test.edit != nil {
				test.edit(&hardware)
			}
			want := pve.Params{}
			maps.Copy(want, test.want)
			assert.Equal(t, want, Changes(config, test.was, hardware))
		})
	}
}
