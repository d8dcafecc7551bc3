package state

import (
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// NodeDrain is a node's place in a roll. It is recorded once the node may go down.
type NodeDrain struct {
	Pool     string        `json:"pool"`
	Role     spec.Role     `json:"role"`
	Platform spec.Platform `json:"platform"`
	// Address is the one for cluster traffic, or spec.DHCP.
	Address string `json:"address"`
	// DiskGeneration counts the node's disks.
	DiskGeneration int `json:"incarnation"`
	// ConfigHash digests all that it takes a restart to change.
	ConfigHash string `json:"revision"`
	// Rollout counts the times that the node was taken down. Each later step repeats it when done.
	Rollout int      `json:"roll"`
	Restart Counter  `json:"restart,omitzero"`
	Patch   Counter  `json:"patch,omitzero"`
	Setup   Revision `json:"setup,omitzero"`
	// Format is that of the scripts and defaults of its last roll.
	Format int `json:"format,omitempty"`
}

// Counter follows a pair of the user's one-off counters.
type Counter struct {
	Pool int `json:"pool,omitempty"`
	Node int `json:"node,omitempty"`
	// Raised counts the runs that found either one higher than before. Lowering does nothing.
	Raised int `json:"raised,omitempty"`
}

func (c Counter) Next(pool, node int) Counter {
	if pool > c.Pool || node > c.Node {
		c.Raised++
	}
	return Counter{Pool: pool, Node: node, Raised: c.Raised}
}

// Placement is where a node's machine is. It is recorded once that place is free for this incarnation.
type Placement struct {
	VMID int `json:"vmId,omitempty"`
	// Host is where this incarnation was placed. The VM may have been migrated since.
	Host string `json:"host"`
	// Pin is the host that the stack asked for, if any.
	Pin       string `json:"pin,omitempty"`
	Datastore string `json:"datastore"`
	// Origin says how this incarnation was cloned, and from which template.
	Origin         string  `json:"origin"`
	DiskGeneration int     `json:"incarnation"`
	Rebuild        Counter `json:"rebuild,omitzero"`
	// Highest is the highest rebuild ever applied, which outlives the machine's own record.
	Highest Rebuild `json:"highest,omitzero"`
	// User is the one that cloud-init made.
	User string `json:"user,omitempty"`
	// HostInfo is what an existing machine told of itself when this incarnation began.
	HostInfo HostInfo `json:"found,omitzero"`
}

// Cloned says whether this incarnation came from a Proxmox template.
func (s Placement) Cloned() bool { return strings.Contains(s.Origin, "clone of ") }

// Installer says whether this incarnation boots an installer, so that nothing can log in to it.
func (s Placement) Installer() bool { return strings.HasPrefix(s.Origin, InstallerOrigin) }

// TemplateKey is the key that it had then, which may have been renamed since.
func (s Placement) TemplateKey() string {
	_, key, _ := strings.Cut(s.Origin, "clone of ")
	return key
}

// HostInfo is what there is to know of an existing machine.
type HostInfo struct {
	HostKey   string `json:"hostKey"`
	Hostname  string `json:"hostname"`
	MachineID string `json:"machineId"`
	// Arch is as K3s's releases name it.
	Arch string `json:"arch"`
	// Address and Interface are those for cluster traffic.
	Address   string `json:"address"`
	Interface string `json:"interface"`
}

// Boot is a VM that has booted. It is recorded once its host key is pinned.
type Boot struct {
	DiskGeneration int      `json:"incarnation"`
	Rollout        int      `json:"roll"`
	Hardware       Hardware `json:"hardware"`
	Metadata       Metadata `json:"listing"`
	// Lease is set when DHCP has moved the VM, so that its new address is recorded.
	Lease string `json:"lease,omitempty"`
}

// NodeReady is a node in service. It is recorded once the node is Ready.
type NodeReady struct {
	DiskGeneration    int          `json:"incarnation"`
	Rollout           int          `json:"roll"`
	Departures        int          `json:"departures,omitempty"`
	RestoreGeneration int          `json:"epoch,omitempty"`
	Setups            int          `json:"setups,omitempty"`
	Restarts          int          `json:"restarts,omitempty"`
	Patches           int          `json:"patches,omitempty"`
	Version           spec.Version `json:"version"`
	// Shared digests the settings that all servers must agree on.
	Shared string            `json:"shared,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Taints []string          `json:"taints,omitempty"`
}

const InstallerOrigin = "machine with "
