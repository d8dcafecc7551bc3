package platform

import (
	"context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Adopter is the part of a Driver that `proxk3s adopt` and `proxk3s release` use. They run outside Pulumi.
type Adopter interface {
	// Find describes the machine that is where a node is declared, whoever owns it. It changes nothing. It fails if
	// there is none, or if the stack could not manage it. keys are the SSH keys that a stack may have made it with.
	Find(ctx context.Context, n config.Node, keys []spec.Secret) (Sighting, error)
	// Mark gives a machine another owner and its record, and restarts nothing. It fails if the machine's owner is no
	// longer the one that was seen.
	Mark(ctx context.Context, seen Sighting, to Transfer) error
}

// Sighting is a machine as its own owner would see it.
type Sighting struct {
	plan.Machine
	// Owner is the one in its mark. It is empty for a machine without a mark.
	Owner string
	// Address is the one that SSH reaches it at. HostKeys are the keys that it may show; there are none if the platform
	// cannot tell.
	Address  string
	HostKeys []string
	// MAC is the address of its first NIC, if the platform can tell.
	MAC string
	// HostInfo is what an existing machine reports.
	HostInfo state.HostInfo
	// SystemDisks names what a rebuild or a removal would erase.
	SystemDisks []string
	// Differences names the hardware that is not as declared.
	Differences []string
	// Shortcomings are what it lacks to be a node.
	Shortcomings spec.Problems
}

// Transfer is a change of a machine's owner.
type Transfer struct {
	// Node is nil in a release.
	Node *plan.Node
	// Owner is the new owner. If it is empty, the mark and the record are removed.
	Owner  string
	Record state.MachineRecord
	// Login works, and has the stack's key if the machine is a VM.
	Login ssh.Host
}

// KeyGiver is a Driver that can give a VM an SSH key without logging in to it.
type KeyGiver interface {
	// GiveKey reboots the VM, after which the login's user has the login's key.
	GiveKey(ctx context.Context, seen Sighting, login ssh.Host) error
}

// SizeDifferences names the disks of a VM that are not as declared.
func SizeDifferences(vm plan.Machine, n config.Node) (names []string) {
	if vm.Disk != n.Disk {
		names = append(names, "disk")
	}
	declared := config.MapValues(n.Disks, func(disk spec.DataDisk) spec.DataDisk {
		disk.Mount = ""
		return disk
	})
	for _, name := range state.ChangedKeys(vm.Disks, declared) {
		names = append(names, "disks."+name)
	}
	return names
}
