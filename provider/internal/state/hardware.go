package state

import (
	"cmp"
	"maps"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Hardware holds the settings of a VM that need a reboot to change.
type Hardware struct {
	Cores   int                      `json:"cores"`
	CPUType string                   `json:"cpuType"`
	Memory  spec.MiB                 `json:"memoryMiB"`
	Disk    spec.GiB                 `json:"diskGiB"`
	NICs    []NIC                    `json:"nics"`
	DNS     []string                 `json:"dns,omitempty"`
	Disks   map[string]spec.DataDisk `json:"disks,omitempty"`
	PCI     []string                 `json:"pci,omitempty"`
	UEFI    bool                     `json:"uefi,omitempty"`
	// SearchDomain is nil for the platform's default, and empty for none.
	SearchDomain *string `json:"searchDomain,omitempty"`
	// Adopted says that the guest has network settings of its own, and the VM more of them than a stack declares.
	Adopted bool `json:"adopted,omitempty"`
}

// WithoutDatastores returns the hardware without the place of its data disks, which move without a reboot.
func (h Hardware) WithoutDatastores() Hardware {
	h.Disks = maps.Clone(h.Disks)
	for name, disk := range h.Disks {
		disk.Datastore = ""
		h.Disks[name] = disk
	}
	return h
}

// Serial returns the serial number by which a guest finds a data disk.
func Serial(disk string) string { return "data-" + disk }

// CarrySerial is that of the disk which takes a node's volumes through a rebuild.
const CarrySerial = "proxk3s-carry"

// NIC is a network device and its address.
type NIC struct {
	MAC    string `json:"mac"`
	Bridge string `json:"bridge"`
	// Network is a libvirt network, which is used instead of the bridge.
	Network string `json:"network,omitempty"`
	VLAN    int    `json:"vlan,omitempty"`
	MTU     int    `json:"mtu,omitempty"`
	// Address includes its prefix length, unless it is spec.DHCP. It is empty for a VM without cloud-init.
	Address  string `json:"address"`
	Gateway  string `json:"gateway,omitempty"`
	Address6 string `json:"address6,omitempty"`
	Gateway6 string `json:"gateway6,omitempty"`
}

// Metadata holds the settings of a VM that can change while it runs.
type Metadata struct {
	Tags         []string `json:"tags"`
	ResourcePool string   `json:"resourcePool,omitempty"`
	OnBoot       bool     `json:"onBoot"`
	// Stopped says that the VM is powered off for cluster.stopped.
	Stopped bool `json:"stopped,omitempty"`
}

// AddNICs adds a NIC for each link. Only the first link with a gateway gets that gateway, because two
// default routes would conflict.
func (h *Hardware) AddNICs(links []config.Link) {
	prefixed := func(address, cidr string) string {
		_, length, _ := strings.Cut(cidr, "/")
		return address + "/" + length
	}
	routed, routed6 := false, false
	for _, link := range links {
		on := link.On
		nic := NIC{
			MAC: link.MAC, Bridge: on.Bridge, Network: link.VirtualNetwork, VLAN: on.VLAN, MTU: on.MTU,
			Address: link.Address,
		}
		if link.Address != spec.DHCP {
			nic.Address = prefixed(link.Address, on.CIDR)
			if !routed {
				nic.Gateway = on.Gateway
			}
		}
		routed = routed || on.Gateway != "" // With DHCP, the lease sets the route.
		if link.Address6 != "" {
			nic.Address6 = prefixed(link.Address6, on.CIDR6)
			if !routed6 {
				nic.Gateway6, routed6 = on.Gateway6, on.Gateway6 != ""
			}
		}
		h.NICs = append(h.NICs, nic)
		if len(h.DNS) == 0 {
			h.DNS = on.DNS
		}
		h.SearchDomain = cmp.Or(h.SearchDomain, on.SearchDomain)
	}
}

// HardwareOf gives the hardware that a VM is declared with.
func HardwareOf(n config.Node) Hardware {
	hardware := Hardware{
		Cores: n.Cores, CPUType: n.Pool.CPUType, Memory: n.Memory, Disk: n.Disk, Disks: n.Disks,
		PCI: n.Pool.PCI, UEFI: n.Pool.UEFI || len(n.Pool.PCI) > 0,
	}
	hardware.AddNICs(n.Links)
	if n.ISO != "" { // An installer has no cloud-init, which would set addresses and name servers.
		hardware.DNS, hardware.SearchDomain = nil, nil
		for i := range hardware.NICs {
			hardware.NICs[i].Address = ""
		}
	}
	return hardware
}

// MetadataOf gives the metadata that a VM is declared with.
func MetadataOf(n config.Node) Metadata {
	return Metadata{Tags: n.VMTags, ResourcePool: n.Pool.ResourcePool, OnBoot: *n.Pool.OnBoot}
}
