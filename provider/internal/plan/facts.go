package plan

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Facts are what a plan starts from, beside the stack.
type Facts struct {
	Cluster *state.Cluster
	Records map[string]NodeRecord
	// Observed has what the platforms said of each machine that is declared or recorded.
	Observed map[MachineRef]Machine
	// Offline holds the platforms' hosts that are offline.
	Offline map[string]bool

	// Seen has the nodes that answered over SSH.
	Seen map[string]*NodeStatus
	// Strays are the machines with the owner's mark that are neither wanted nor applied.
	Strays []Machine
	// HostInfo has the existing machines that are to be taken into use, as far as they answered.
	HostInfo map[string]state.HostInfo
	// Leases has the address that DHCP has given each node by now.
	Leases map[string]string
	// LocalFiles has the local files of each node that gets any.
	LocalFiles map[string]LocalFiles
	// Addons digests all of them, and is empty if there is none.
	Addons string
	// Pins are as the charter is to have them.
	Pins map[string]string
	// Templates has the keys of the stack's.
	Templates map[string]bool
	// Erase and Forget are the values of EraseVariable and ForgetVariable.
	Erase, Forget string
	// Restored names a server on which a snapshot has just been restored, and Epoch is that of the last restore.
	Restored          string
	RestoreGeneration int
	// MayBootstrapAgain lets the cluster be bootstrapped again, if no server is left of it.
	MayBootstrapAgain bool
	// Lost holds the existing servers that have been given up, and do not answer.
	Lost map[string]bool
}

// LocalFiles are files from the machine that runs Pulumi.
type LocalFiles struct {
	// Binary digests a K3s among them, which may change while its version does not.
	Binary string
	// All digests them all.
	All string
}

func (f Facts) cluster() state.Cluster { return *cmp.Or(f.Cluster, &state.Cluster{}) }

// MachineRef identifies a machine on its platform: by its VMID if it has one, and otherwise by its name.
type MachineRef struct {
	platform spec.Platform
	name     string
	vmID     int
}

// RefTo identifies a node's machine.
func RefTo(name string, platform spec.Platform, vmID int) MachineRef {
	if vmID != 0 {
		return MachineRef{platform: platform, vmID: vmID}
	}
	return MachineRef{platform: platform, name: name}
}

// Machine is what the platform said of a node's machine. One that nobody looked at is Unknown.
func (f Facts) Machine(name string, platform spec.Platform, vmID int) Machine {
	return f.Observed[RefTo(name, platform, vmID)]
}

// machineOf is the machine that a node has a claim on. One whose record names another node is that node's by now.
func (f Facts) machineOf(name string, was NodeRecord) Machine {
	if was.Placement == nil {
		return Machine{}
	}
	vm := f.Machine(name, was.Drain.Platform, was.Placement.VMID)
	if vm.Record != nil && vm.Record.Node != name {
		vm.Presence = Foreign
	}
	return vm
}

// Machine is what Proxmox has under a VMID, or libvirt under a name.
type Machine struct {
	Presence Presence
	Host     string
	Stopped  bool
	// Description describes it for a message.
	Description string
	// Mark is the line in its notes that would make it the stack's.
	Mark string
	// OtherOwner says that a Foreign one bears the mark of another stack, or of one whose state is lost.
	OtherOwner bool

	// The rest is known only of one that is Ours.

	// Name is the VM's or the domain's, and VMID is 0 on libvirt.
	Name string
	VMID int
	// Record is nil on a machine that 0.1.0 marked.
	Record *state.MachineRecord
	// DiskGeneration is that of the boot disk, where the platform can tell without a record.
	DiskGeneration int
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
