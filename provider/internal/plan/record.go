package plan

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// NodeRecord says how far earlier runs got with a node. It is loaded from state, and then corrected
// by Reconcile. A pointer is nil if there is no such record. But a node with any record has a Drain,
// even if that holds only its platform.
type NodeRecord struct {
	Drain     *state.NodeDrain
	Placement *state.Placement
	Boot      *state.Boot
	// Address is the one that its VM last had on its first NIC.
	Address string
	// HostKey is the SSH host key of its current disk, if that is known.
	HostKey string
	// Login is how earlier runs logged in to an existing machine.
	Login ssh.Host
	// Cloned says that state has a ProxmoxVE resource for its VM.
	Cloned bool
	// Wipes says that an existing machine loses its volumes when it leaves.
	Wipes bool
	// Installed is the K3s release on its disk, which may have run.
	Installed spec.Version
	// Settings are those of its last install, if state has that.
	Settings *Settings
	Ready    *state.NodeReady
	// Rollout is the highest rollout that its setup or its install has run for.
	Rollout int
	// SetupDiffers says that state has no NodeSetup for it, or another one than its NodeReady followed.
	SetupDiffers bool

	// The fields below come from its machine.

	// InUse says that nothing proves its current disk to be unused.
	InUse bool
	Seen  *NodeStatus
	// TakenBack says that state had no Placement, and Recovered that it had no NodeReady for the current disk. These
	// records were then reconstructed from the machine.
	TakenBack, Recovered bool
	// Unproven is a rebuild that its claim has and its machine lacks, while state has no boot of either disk. The rebuild
	// may be unfinished, or the machine may have been restored since.
	Unproven state.Rebuild
}

// Booted says whether the node's current disk may hold data.
func (r NodeRecord) Booted() bool {
	return r.Placement != nil && (r.InUse || r.knowsDisk() || r.Joined())
}

// knowsDisk says whether state knows the node's current disk.
func (r NodeRecord) knowsDisk() bool {
	return r.Placement != nil && r.Boot != nil && r.Boot.DiskGeneration == r.Placement.DiskGeneration
}

// Joined says whether the node has been Ready on its current disk.
func (r NodeRecord) Joined() bool {
	return r.Placement != nil && r.Ready != nil && r.Ready.DiskGeneration == r.Placement.DiskGeneration
}

// InService says whether the node has joined, and no run has taken it down since it was last Ready.
func (r NodeRecord) InService() bool { return r.Joined() && r.Ready.Rollout == r.Drain.Rollout }

// Traits are those of the platform that the node was made on.
func (r NodeRecord) Traits() config.Traits {
	return config.TraitsOf(cmp.Or(r.Drain, &state.NodeDrain{}).Platform)
}

// IsVM says whether the stack made the node's machine. Otherwise the machine existed already.
func (r NodeRecord) IsVM() bool { return r.Traits().MakesVMs }

// WasMadeOn says whether the node was made on a platform.
func (r NodeRecord) WasMadeOn(platform spec.Platform) bool {
	return r.Drain != nil && r.Drain.Platform == platform
}

// Leased says whether the node's VM has booted, and gets its first address by DHCP.
func (r NodeRecord) Leased() bool {
	return r.Booted() && r.Boot != nil && len(r.Boot.Hardware.NICs) > 0 && r.Boot.Hardware.NICs[0].Address == spec.DHCP
}

// IsServer says whether the node was made as a server.
func (r NodeRecord) IsServer() bool { return r.Drain != nil && r.Drain.Role == spec.RoleServer }
