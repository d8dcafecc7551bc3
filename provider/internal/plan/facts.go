package plan

import (
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Facts are what a plan starts from, beside the stack. The zero value is a new stack with every host online.
type Facts struct {
	Charter *Charter
	Applied map[string]Applied
	// VMs says what has become of each VMID that is wanted or applied.
	VMs map[int]VM
	// Offline holds the Proxmox hosts that are.
	Offline map[string]bool
	// Domains says the same as VMs of the nodes on libvirt, by name.
	Domains map[string]VM
	// Strays are the machines with the owner's mark that are neither wanted nor applied.
	Strays []VM
	// Found has the existing machines that are to be taken into use, as far as they answered.
	Found map[string]Found
	// Leases has the address that DHCP has given each node by now.
	Leases map[string]string
	// Supplies has the local files of each node that gets any.
	Supplies map[string]Supplies
	// Addons digests all of them, and is empty if there is none.
	Addons string
	// Restored names a server on which a snapshot has just been restored, and Epoch is the one that this began.
	Restored string
	Epoch    int
	// Refound lets the cluster be founded again, if no server is left of it.
	Refound bool
	// Lost holds the existing servers that have been given up, and do not answer.
	Lost map[string]bool
}

// Founded says whether some server has been Ready.
func (f Facts) Founded() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.Applied)), func(was Applied) bool { return was.IsServer() && was.Member != nil })
}

// HasServer says whether the disk of any such server may still exist.
func (f Facts) HasServer() bool {
	for name, was := range f.Applied {
		if was.IsServer() && was.Joined() && !f.Lost[name] && f.Machine(name, was.Turn.Platform, was.Slot.VMID).Standing != Free {
			return true
		}
	}
	return false
}

// Supplies are files from the machine that runs Pulumi.
type Supplies struct {
	// Binary digests a K3s among them, which may change while its version does not.
	Binary string
	// All digests them all.
	All string
}

// Machine is what has become of a node's machine. One that exists is the stack's once it is in use.
func (f Facts) Machine(name string, platform spec.Platform, vmID int) VM {
	switch {
	case platform == spec.PlatformLibvirt:
		return f.Domains[name]
	case platform == spec.PlatformExisting && f.Applied[name].Born():
		return VM{Standing: Ours}
	}
	return f.VMs[vmID]
}

// VM is what Proxmox has under a VMID, or libvirt under a name.
type VM struct {
	Standing Standing
	Host     string
	Stopped  bool
	// Occupant describes it for a message.
	Occupant string
	// Mark is the line in its notes that would make it the stack's.
	Mark string
	// OtherOwner says that a Foreign one bears the mark of another stack, or of one whose state is lost.
	OtherOwner bool

	// The rest is known only of one that is Ours.

	// Name is the VM's or the domain's, and VMID is 0 on libvirt.
	Name string
	VMID int
	// Record is nil on a machine that 0.1.0 marked.
	Record *Record
	// Incarnation is that of the boot disk, where the platform can tell without a record.
	Incarnation int
	// Datastore and Disk are where the boot disk is, and its size.
	Datastore string
	Disk      spec.GiB
	// Disks are the data disks that the stack gave it, by name, without their mounts.
	Disks map[string]spec.DataDisk
	// OtherDisks are volumes that would go with the VM, though the stack did not make them.
	OtherDisks []string
	// Protected says that the platform would refuse to erase it.
	Protected bool
}

// Standing is whose a VMID is.
type Standing int

// The standings.
const (
	// Unknown means that nobody has looked. Nothing is erased, founded or forgotten on the strength of it.
	Unknown Standing = iota
	// Free means that the platform was asked, and has no such machine.
	Free
	Ours
	Foreign
	// Unseen is a VM on a host that is offline.
	Unseen
	// Hidden is a VM that exists, but that the login may not look at.
	Hidden
)

// Survey is how the running cluster is. It is taken only when nodes are about to be touched.
type Survey struct {
	// Quorum says that a server's API answered.
	Quorum bool
	// Ready has every Node that the API lists.
	Ready map[string]bool
	// Running has every node that answered over SSH, and says whether K3s works on it.
	Running map[string]bool
	// Volumes lists the local persistent volumes of each node.
	Volumes map[string][]Volume
}

// Volume is a persistent volume that one node holds.
type Volume struct {
	Name string
	// Path is its folder on the node, if it tells.
	Path string
}

// Health is how a node is, by a Survey.
type Health int

// The states of health.
const (
	// Down also describes a node that is yet to be made.
	Down Health = iota
	// Unreachable is silent to SSH, yet may well be serving. It is drained, but not counted on.
	Unreachable
	Up
)

func (p *Plan) health(name string, was Applied, vm VM, departs bool) Health {
	running, answered := p.survey.Running[name]
	switch {
	case p.Stale(name, was):
		return Down
	case running && (!p.survey.notReady(name) || was.IsServer()): // A server votes whatever ails its kubelet.
		return Up
	// Without quorum no server works. This one is taken to be sound, and gets its turn once the others are back.
	case answered && !p.Quorum && was.IsServer() && (departs || was.InService() && p.serverIsOut()):
		return Up
	case answered || vm.Standing != Ours || vm.Stopped:
		return Down
	case p.survey.Ready[name] || !p.Quorum && was.InService(): // If all are silent, the fault may be on our side.
		return Unreachable
	}
	return Down
}

// Stale says that the cluster was restored since the node was last Ready, so that what it holds is of another time.
func (p *Plan) Stale(name string, was Applied) bool {
	return was.Member != nil && was.Member.Epoch != p.Charter.Epoch && name != p.Charter.Restored
}

// serverIsOut says whether an earlier run left a server down, which may be what cost the quorum.
func (p *Plan) serverIsOut() bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.IsServer() && n.Was.Member != nil && n.Was.Born() && !n.Was.InService() })
}

func (s Survey) notReady(name string) bool { return s.Quorum && !s.Ready[name] }
