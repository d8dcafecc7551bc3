package plan

import "github.com/proxk3s/pulumi-proxk3s/provider/spec"

// Applied is how far earlier runs got with a node: at first as state has it, and then as Believe corrects that.
// A record is nil if nothing tells of it, but a node that has any has a Turn, if only with its platform.
type Applied struct {
	Turn    *Turn
	Slot    *Slot
	Machine *Machine
	// Address is the one that its VM last had on its first NIC.
	Address string
	// HostKey is the one that its present disk is known by, if any is.
	HostKey string
	// Cloned says that state has a ProxmoxVE resource for its VM.
	Cloned bool
	// Wipes says that an existing machine loses its volumes when it leaves.
	Wipes bool
	// Installed is the K3s release on its disk, which may have run.
	Installed spec.Version
	Member    *Member
	// Roll is the highest that its setup or its install was last run for.
	Roll int

	// The rest comes from its machine.

	// InUse says that nothing proves its present disk to be unused.
	InUse bool
	Seen  *Sight
	// TakenBack and Recovered say that its Slot and its Member are made up from the machine, as state lacks them.
	TakenBack, Recovered bool
}

// Born says whether the node's present disk may hold data.
func (a Applied) Born() bool { return a.Slot != nil && (a.InUse || a.booted() || a.Joined()) }

// booted says whether state knows the node's present disk.
func (a Applied) booted() bool {
	return a.Slot != nil && a.Machine != nil && a.Machine.Incarnation == a.Slot.Incarnation
}

// Joined says whether the node has been Ready on its present disk.
func (a Applied) Joined() bool {
	return a.Slot != nil && a.Member != nil && a.Member.Incarnation == a.Slot.Incarnation
}

// InService says whether the node has joined, and no run has taken it down since it was last Ready.
func (a Applied) InService() bool { return a.Joined() && a.Member.Roll == a.Turn.Roll }

// On says whether the node was made on a platform.
func (a Applied) On(platform spec.Platform) bool { return a.Turn != nil && a.Turn.Platform == platform }

// Leased says whether the node's VM has booted, and gets its first address by DHCP.
func (a Applied) Leased() bool {
	return a.Born() && a.Machine != nil && len(a.Machine.Hardware.NICs) > 0 && a.Machine.Hardware.NICs[0].Address == spec.DHCP
}

// IsServer says whether the node was made as a server.
func (a Applied) IsServer() bool { return a.Turn != nil && a.Turn.Role == spec.RoleServer }
