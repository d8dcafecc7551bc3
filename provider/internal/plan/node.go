package plan

import (
	"cmp"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Node is a wanted node or plain machine, with what each of its steps is to record.
type Node struct {
	resolve.Node
	Was Applied
	VM  VM
	// Host is where its VM is, or is going.
	Host string
	// Stale is as Plan.Stale says.
	Stale bool

	// Record is what its machine is to carry, and Erasure why its present boot disk goes, if it does.
	Record  Record
	Erasure Erasure

	Turn    Turn
	Slot    Slot
	Machine Machine
	Member  Member

	Health Health
	// After names the nodes that must be in service before this one goes down or joins.
	After []string
}

func newNode(declared resolve.Node, facts Facts) *Node {
	return &Node{Node: declared, Was: facts.Applied[declared.Name], VM: facts.Machine(declared.Name, declared.Pool.Platform, declared.VMID)}
}

// Fresh says whether the node gets a new disk.
func (n *Node) Fresh() bool { return n.Was.Slot == nil || n.Was.Slot.Incarnation != n.Slot.Incarnation }

// Refits says whether the machine may be powered off for new hardware in this run, and is started if it is off.
func (n *Node) Refits() bool {
	if n.Fresh() || n.Was.Machine != nil {
		return n.Fresh() || n.Was.Machine.Roll != n.Machine.Roll
	}
	return n.GoesDown() || !n.Was.InService()
}

// Replaced says whether the node gets a new disk in place of one that has been in use.
func (n *Node) Replaced() bool { return n.Fresh() && n.Was.Born() }

// GoesDown says whether a node that has been in use is yet to be taken out of service.
func (n *Node) GoesDown() bool { return n.Was.Born() && n.Was.Turn.Roll != n.Turn.Roll }

// Joins says whether the node has to enter the cluster, for the first time or again.
func (n *Node) Joins() bool {
	return n.Fresh() || !n.Was.Joined() || n.Was.Member.Departures != n.Member.Departures || n.Stale
}

// Busy says whether more happens to the node than can be done while it serves.
func (n *Node) Busy() bool {
	if n.PoolName == "" {
		return n.Fresh() || n.refitted()
	}
	return n.Joins() || n.Was.Member.Roll != n.Member.Roll
}

func (n *Node) refitted() bool {
	return n.Was.Machine == nil || Digest(n.Was.Machine.Hardware) != Digest(n.Machine.Hardware)
}

func (n *Node) relisted() bool {
	return n.Was.Machine != nil && !reflect.DeepEqual(n.Was.Machine.Listing, n.Machine.Listing)
}

// Renews says whether a node is to get a new disk, or an existing machine to be taken into use anew.
func (f Facts) Renews(declared resolve.Node) bool {
	n := newNode(declared, f)
	n.Slot = n.nextSlot(Found{})
	return n.Fresh()
}

// nextSlot is the only place that decides to erase a disk: when the user asks, when the VM is
// gone anyway, or when it never got far enough to hold anything.
func (n *Node) nextSlot(found Found) Slot {
	var last Slot
	if n.Was.Slot != nil {
		last = *n.Was.Slot
	}
	slot := last
	slot.Pin, slot.Rebuild = n.Own.Host, last.Rebuild.next(n.Pool.Rebuild, n.Own.Rebuild)
	if slot.Rebuild.Raised > last.Rebuild.Raised || n.VM.Standing == Free || n.VM.Standing == Unknown || !n.Was.Born() {
		if n.VM.Standing == Ours {
			n.Erasure = Unused
		}
		if n.VM.Standing == Ours && slot.Rebuild.Raised > last.Rebuild.Raised {
			n.Erasure = Asked
		}
		slot.VMID, slot.Host, slot.Datastore, slot.Origin, slot.Found = n.VMID, n.Host, n.Datastore, n.origin(), found
		if n.Existing == nil {
			slot.User = n.User
		}
		slot.Incarnation++
	}
	return slot
}

func (n *Node) origin() string {
	switch {
	case n.Existing != nil:
		return ""
	case n.ISO != "":
		return "machine with " + n.ISO
	case n.Template.OnlyImage():
		return "copy of " + path.Base(resolve.SourceImage(n.Template).URL)
	case n.Pool.Clone == spec.CloneAuto:
		return "clone of " + n.Pool.Template
	}
	return string(n.Pool.Clone) + " clone of " + n.Pool.Template
}

func (n *Node) wantMachine(facts Facts) {
	n.Slot = n.nextSlot(facts.Found[n.Name])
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

func (n *Node) wantK3s(stack spec.Stack, facts Facts, epoch int) {
	if n.Existing != nil {
		n.SetNodeIP(stack.Cluster, n.Address)
		n.SetDefault("flannel-iface", n.Slot.Found.Interface)
	}
	if n.On(spec.PlatformProxmox) {
		topology := map[string]string{"topology.kubernetes.io/region": stack.Proxmox.Region, "topology.kubernetes.io/zone": n.Host}
		maps.Copy(topology, n.Labels)
		n.Labels = topology
	}
	images := stack.Cluster.Images && !resolve.LocalMirror(stack.Cluster)
	revision := Digest(struct {
		Version  spec.Version      `json:"version"`
		Binary   string            `json:"binary,omitempty"`
		Images   bool              `json:"images,omitempty"`
		Config   spec.Config       `json:"config"`
		Files    map[string]string `json:"files,omitempty"`
		Hardware Hardware          `json:"hardware"`
	}{n.Version, facts.Supplies[n.Name].Binary, images, n.Config, n.ConfigFiles, n.Machine.Hardware})
	// A stale node's roll starts its VM, if need be. Once that is recorded, it need not rise again.
	n.wantTurn(facts, revision, n.Stale && n.Was.InService())

	n.Member = Member{
		Incarnation: n.Slot.Incarnation, Roll: n.Turn.Roll, Epoch: epoch, Setups: n.Turn.Setup.Number,
		Restarts: n.Turn.Restart.Raised, Patches: n.Turn.Patch.Raised, Version: n.Version, Labels: n.Labels, Taints: n.Taints,
	}
	if n.IsServer() {
		shared := maps.Clone(n.Config)
		maps.DeleteFunc(shared, func(key string, _ any) bool { return !slices.Contains(resolve.SharedFlags, key) })
		n.Member.Shared = Digest(shared)
	}
}

func (n *Node) wantTurn(facts Facts, revision string, mustRoll bool) {
	var last Turn
	if n.Was.Turn != nil {
		last = *n.Was.Turn
	}
	n.Turn = Turn{
		Pool: n.PoolName, Role: n.Pool.Role, Platform: n.Pool.Platform, Address: n.Address,
		Incarnation: n.Slot.Incarnation, Revision: revision, Roll: last.Roll,
		Restart: last.Restart.next(n.Pool.Restart, n.Own.Restart),
		Patch:   last.Patch.next(n.Pool.Patch, n.Own.Patch),
		Setup:   last.Setup.next(n.setupDigest(facts.Supplies[n.Name])),
	}
	if mustRoll || n.Turn.Incarnation != last.Incarnation || n.Turn.Revision != last.Revision ||
		n.Turn.Restart.Raised != last.Restart.Raised || n.Turn.Patch.Raised != last.Patch.Raised {
		n.Turn.Roll++
	}
	n.Record = Record{
		Node: n.Name, Pool: n.PoolName, Role: n.Pool.Role, Address: n.Address,
		Incarnation: n.Slot.Incarnation, Origin: n.Slot.Origin, User: n.Slot.User, Rebuild: Rebuild{n.Pool.Rebuild, n.Own.Rebuild},
	}
	if n.Existing == nil {
		n.Machine.Roll = n.Turn.Roll
	}
}

// setupDigest is empty for a node that has nothing to be set up with.
func (n *Node) setupDigest(supplies Supplies) string {
	if Digest(n.Setup) == Digest(resolve.Setup{}) && supplies.All == "" && len(n.Disks) == 0 {
		return ""
	}
	return Digest([]any{n.Setup, supplies.All, n.Disks})
}
