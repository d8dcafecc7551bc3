// Package plan compares the nodes that a stack wants with those that it has, and decides what
// happens to each and in which order, or why the edit is refused. It is plain Go, with no I/O.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// The types in this file are what the steps want, and so what Pulumi's state keeps of each run.
// A new field must be left out while empty, or an upgrade would run every step again.

// Charter is what holds for the cluster as a whole. It is recorded before any node is touched.
type Charter struct {
	// Fixed holds the settings that cannot change once there are nodes, by key.
	Fixed map[string]string `json:"fixed"`
	// Founder is the one server that may found the cluster, until one has.
	Founder string `json:"founder"`
	// Generation counts the runs that had work to do on nodes.
	Generation int `json:"generation"`
	// Departures counts the runs that set out to take each node out of the cluster. If the edit is
	// then reverted, the node's Member is behind, and so it is brought back.
	Departures map[string]int `json:"departures,omitempty"`
}

// Turn is a node's place in a roll. It is recorded once the node may go down.
type Turn struct {
	Pool    string    `json:"pool"`
	Role    spec.Role `json:"role"`
	Address string    `json:"address"`
	// Incarnation counts the node's disks.
	Incarnation int `json:"incarnation"`
	// Revision digests all that it takes a restart to change.
	Revision string `json:"revision"`
	// Roll counts the times that the node was taken down. Each later step repeats it when done.
	Roll    int     `json:"roll"`
	Restart Counter `json:"restart,omitzero"`
	Patch   Counter `json:"patch,omitzero"`
}

// Counter follows a pair of the user's one-off counters.
type Counter struct {
	Pool int `json:"pool,omitempty"`
	Node int `json:"node,omitempty"`
	// Raised counts the runs that found either one higher than before. Lowering does nothing.
	Raised int `json:"raised,omitempty"`
}

func (c Counter) next(pool, node int) Counter {
	if pool > c.Pool || node > c.Node {
		c.Raised++
	}
	return Counter{Pool: pool, Node: node, Raised: c.Raised}
}

// Slot is where a node's VM is. It is recorded once the VMID is free for this incarnation.
type Slot struct {
	VMID int `json:"vmId"`
	// Host is where this incarnation was placed. The VM may have been migrated since.
	Host string `json:"host"`
	// Pin is the host that the stack asked for, if any.
	Pin       string `json:"pin,omitempty"`
	Datastore string `json:"datastore"`
	// Origin says how this incarnation was cloned, and from which template.
	Origin      string  `json:"origin"`
	Incarnation int     `json:"incarnation"`
	Rebuild     Counter `json:"rebuild,omitzero"`
}

// Machine is a VM that has booted. It is recorded once its host key is pinned.
type Machine struct {
	Incarnation int      `json:"incarnation"`
	Roll        int      `json:"roll"`
	Hardware    Hardware `json:"hardware"`
	Listing     Listing  `json:"listing"`
}

// Hardware is what it takes a reboot to change.
type Hardware struct {
	Cores   int      `json:"cores"`
	CPUType string   `json:"cpuType"`
	Memory  spec.MiB `json:"memoryMiB"`
	Disk    spec.GiB `json:"diskGiB"`
	NICs    []NIC    `json:"nics"`
	DNS     []string `json:"dns,omitempty"`
}

// NIC is a network device and its address.
type NIC struct {
	Bridge string `json:"bridge"`
	VLAN   int    `json:"vlan,omitempty"`
	MTU    int    `json:"mtu,omitempty"`
	// Address has its prefix length.
	Address string `json:"address"`
	Gateway string `json:"gateway,omitempty"`
}

// Listing is how Proxmox files a VM, which can change while it runs.
type Listing struct {
	Tags         []string `json:"tags"`
	ResourcePool string   `json:"resourcePool,omitempty"`
	OnBoot       bool     `json:"onBoot"`
}

// Member is a node in service. It is recorded once the node is Ready.
type Member struct {
	Incarnation int          `json:"incarnation"`
	Roll        int          `json:"roll"`
	Departures  int          `json:"departures,omitempty"`
	Restarts    int          `json:"restarts,omitempty"`
	Patches     int          `json:"patches,omitempty"`
	Version     spec.Version `json:"version"`
	// Shared digests the settings that all servers must agree on.
	Shared string            `json:"shared,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Taints []string          `json:"taints,omitempty"`
}

// Applied is how far earlier runs got with a node. A record is nil until its step first succeeds.
type Applied struct {
	Turn    *Turn
	Slot    *Slot
	Machine *Machine
	// Installed is the K3s release on its disk, which may have run.
	Installed spec.Version
	Member    *Member
}

// Born says whether the node's present disk has booted, and so may hold data.
func (a Applied) Born() bool {
	return a.Slot != nil && (a.Machine != nil && a.Machine.Incarnation == a.Slot.Incarnation || a.Joined())
}

// Joined says whether the node has been Ready on its present disk.
func (a Applied) Joined() bool {
	return a.Slot != nil && a.Member != nil && a.Member.Incarnation == a.Slot.Incarnation
}

// InService says whether the node has joined, and no run has taken it down since it was last Ready.
func (a Applied) InService() bool { return a.Joined() && a.Member.Roll == a.Turn.Roll }

// IsServer says whether the node was made as a server.
func (a Applied) IsServer() bool { return a.Turn != nil && a.Turn.Role == spec.Server }

// Digest is a short fingerprint of a value's JSON.
func Digest(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("%T has no JSON form: %v", value, err))
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
