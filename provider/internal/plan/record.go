package plan

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// NodeRecord is how far earlier runs got with a node: at first as state has it, and then as Believe corrects that.
// A record is nil if nothing tells of it, but a node that has any has a Turn, if only with its platform.
type NodeRecord struct {
	Drain     *state.NodeDrain
	Placement *state.Placement
	Boot      *state.Boot
	// Address is the one that its VM last had on its first NIC.
	Address string
	// HostKey is the one that its present disk is known by, if any is.
	HostKey string
	// Login is how earlier runs logged in to an existing machine.
	Login ssh.Host
	// Cloned says that state has a ProxmoxVE resource for its VM.
	Cloned bool
	// Wipes says that an existing machine loses its volumes when it leaves.
	Wipes bool
	// Installed is the K3s release on its disk, which may have run.
	Installed spec.Version
	Ready     *state.NodeReady
	// Rollout is the highest that its setup or its install was last run for.
	Rollout int

	// The rest comes from its machine.

	// InUse says that nothing proves its present disk to be unused.
	InUse bool
	Seen  *NodeStatus
	// TakenBack and Recovered say that its Slot and its Member are made up from the machine, as state lacks them.
	TakenBack, Recovered bool
}

// Booted says whether the node's present disk may hold data.
func (a NodeRecord) Booted() bool {
	return a.Placement != nil && (a.InUse || a.knowsDisk() || a.Joined())
}

// knowsDisk says whether state knows the node's present disk.
func (a NodeRecord) knowsDisk() bool {
	return a.Placement != nil && a.Boot != nil && a.Boot.DiskGeneration == a.Placement.DiskGeneration
}

// Joined says whether the node has been Ready on its present disk.
func (a NodeRecord) Joined() bool {
	return a.Placement != nil && a.Ready != nil && a.Ready.DiskGeneration == a.Placement.DiskGeneration
}

// InService says whether the node has joined, and no run has taken it down since it was last Ready.
func (a NodeRecord) InService() bool { return a.Joined() && a.Ready.Rollout == a.Drain.Rollout }

// Traits are those of the platform that the node was made on.
func (a NodeRecord) Traits() config.Traits {
	return config.TraitsOf(cmp.Or(a.Drain, &state.NodeDrain{}).Platform)
}

// IsVM says whether the stack made the node's machine. Otherwise the machine existed already.
func (a NodeRecord) IsVM() bool { return a.Traits().MakesVMs }

// WasMadeOn says whether the node was made on a platform.
func (a NodeRecord) WasMadeOn(platform spec.Platform) bool {
	return a.Drain != nil && a.Drain.Platform == platform
}

// Leased says whether the node's VM has booted, and gets its first address by DHCP.
func (a NodeRecord) Leased() bool {
	return a.Booted() && a.Boot != nil && len(a.Boot.Hardware.NICs) > 0 && a.Boot.Hardware.NICs[0].Address == spec.DHCP
}

// IsServer says whether the node was made as a server.
func (a NodeRecord) IsServer() bool { return a.Drain != nil && a.Drain.Role == spec.RoleServer }
