package plan

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Facts are what a plan starts from, beside the stack.
type Facts struct {
	Charter *Charter
	Applied map[string]Applied
	// VMs says what has become of each VMID that is wanted or applied.
	VMs map[int]VM
	// Offline holds the Proxmox hosts that are.
	Offline map[string]bool
	// Domains says the same as VMs of the nodes on libvirt, by name.
	Domains map[string]VM
	// Hosts says the same of the existing machines. One that does not answer is Unknown.
	Hosts map[string]VM
	// Seen has the nodes that answered over SSH.
	Seen map[string]*Sight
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
	// Pins are as the charter is to have them.
	Pins map[string]string
	// Templates has the keys of the stack's.
	Templates map[string]bool
	// Erase and Forget are the values of EraseVariable and ForgetVariable.
	Erase, Forget string
	// Restored names a server on which a snapshot has just been restored, and Epoch is that of the last restore.
	Restored string
	Epoch    int
	// Refound lets the cluster be founded again, if no server is left of it.
	Refound bool
	// Lost holds the existing servers that have been given up, and do not answer.
	Lost map[string]bool
}

// Supplies are files from the machine that runs Pulumi.
type Supplies struct {
	// Binary digests a K3s among them, which may change while its version does not.
	Binary string
	// All digests them all.
	All string
}

func (f Facts) charter() Charter { return *cmp.Or(f.Charter, &Charter{}) }

// Machine is what has become of a node's machine.
func (f Facts) Machine(name string, platform spec.Platform, vmID int) VM {
	switch platform {
	case spec.PlatformProxmox:
		return f.VMs[vmID]
	case spec.PlatformLibvirt:
		return f.Domains[name]
	case spec.PlatformExisting:
		return f.Hosts[name]
	}
	return VM{}
}

// machineOf is the machine that a node has a claim on. One whose record names another node is that node's by now.
func (f Facts) machineOf(name string, was Applied) VM {
	if was.Slot == nil {
		return VM{}
	}
	vm := f.Machine(name, was.Turn.Platform, was.Slot.VMID)
	if vm.Record != nil && vm.Record.Node != name {
		vm.Standing = Foreign
	}
	return vm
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
