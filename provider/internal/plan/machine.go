package plan

import (
	"cmp"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// wantMachine gives a node its slot, and the hardware of its VM.
func (n *Node) wantMachine(facts Facts) {
	n.wantSlot(facts.Found[n.Name])
	n.outdated = n.Slot.Origin != origin(n.Node) && (!n.Slot.Cloned() || facts.Templates[n.Slot.template()])
	n.Machine = Machine{Incarnation: n.Slot.Incarnation}
	if n.Existing != nil {
		n.Address = cmp.Or(n.Address, n.Slot.Found.Address, spec.Unknown)
		return
	}
	n.Machine.Hardware = Hardware{
		Cores: n.Cores, CPUType: n.Pool.CPUType, Memory: n.Memory, Disk: n.Disk, Disks: n.Disks,
		PCI: n.Pool.PCI, UEFI: n.Pool.UEFI || len(n.Pool.PCI) > 0,
	}
	n.Machine.Hardware.Connect(n.Links)
	for i := range n.Machine.Hardware.NICs {
		nic := &n.Machine.Hardware.NICs[i]
		if n.ISO != "" {
			nic.Address, n.Machine.Hardware.DNS = "", nil
		}
		if n.On(spec.PlatformLibvirt) {
			nic.Network = n.Links[i].On.LibvirtNetwork
		}
	}
	n.Machine.Listing = Listing{OnBoot: *n.Pool.OnBoot}
	if n.On(spec.PlatformProxmox) {
		n.Machine.Listing.Tags, n.Machine.Listing.ResourcePool = n.Tags, n.Pool.ResourcePool
	}
	if !n.Fresh() && n.Was.Machine != nil {
		if n.Machine.Lease = n.Was.Machine.Lease; facts.Leases[n.Name] != "" && facts.Leases[n.Name] != n.Was.Address {
			n.Machine.Lease = facts.Leases[n.Name]
		}
	}
}

// Connect gives the hardware a NIC for each link. Only the first with a gateway gets it, as two default
// routes would take turns.
func (h *Hardware) Connect(links []resolve.Link) {
	prefixed := func(address, cidr string) string {
		_, length, _ := strings.Cut(cidr, "/")
		return address + "/" + length
	}
	routed, routed6 := false, false
	for _, link := range links {
		on := link.On
		nic := NIC{MAC: link.MAC, Bridge: on.Bridge, VLAN: on.VLAN, MTU: on.MTU, Address: link.Address}
		if link.Address != spec.DHCP {
			if nic.Address = prefixed(link.Address, on.CIDR); !routed {
				nic.Gateway = on.Gateway
			}
		}
		routed = routed || on.Gateway != "" // A lease brings it too.
		if link.Address6 != "" {
			if nic.Address6 = prefixed(link.Address6, on.CIDR6); !routed6 {
				nic.Gateway6, routed6 = on.Gateway6, on.Gateway6 != ""
			}
		}
		if h.NICs = append(h.NICs, nic); len(h.DNS) == 0 {
			h.DNS = on.DNS
		}
	}
}
