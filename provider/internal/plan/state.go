// Package plan compares the nodes that a stack wants with those that it has, and decides what
// happens to each and in which order, or why the edit is refused. It is plain Go, with no I/O.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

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
	// Removed has the nodes that were taken out of the cluster while their machines were out of reach, and that are
	// kept from rejoining. A server's entry is its address.
	Removed map[string]string `json:"removed,omitempty"`
	// Pins are the versions that the built-in add-ons were first installed with.
	Pins map[string]string `json:"pins,omitempty"`
	// Addons follows the add-ons, all together.
	Addons Edition `json:"addons,omitzero"`
	// Epoch rises with each restore. Restored is the server that the last one began on.
	Epoch    int    `json:"epoch,omitempty"`
	Restored string `json:"restored,omitempty"`
}

// Edition follows something that is applied live. It is recorded before the work is done, so that
// reverting an edit that failed halfway counts as another edit.
type Edition struct {
	Digest string `json:"digest"`
	Number int    `json:"number"`
}

func (e Edition) next(digest string) Edition {
	if digest == e.Digest {
		return e
	}
	return Edition{Digest: digest, Number: e.Number + 1}
}

// Turn is a node's place in a roll. It is recorded once the node may go down.
type Turn struct {
	Pool     string        `json:"pool"`
	Role     spec.Role     `json:"role"`
	Platform spec.Platform `json:"platform"`
	// Address is the one for cluster traffic, or spec.DHCP.
	Address string `json:"address"`
	// Incarnation counts the node's disks.
	Incarnation int `json:"incarnation"`
	// Revision digests all that it takes a restart to change.
	Revision string `json:"revision"`
	// Roll counts the times that the node was taken down. Each later step repeats it when done.
	Roll    int     `json:"roll"`
	Restart Counter `json:"restart,omitzero"`
	Patch   Counter `json:"patch,omitzero"`
	Setup   Edition `json:"setup,omitzero"`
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

func (c Counter) next(pool, node int) Counter {
	if pool > c.Pool || node > c.Node {
		c.Raised++
	}
	return Counter{Pool: pool, Node: node, Raised: c.Raised}
}

// Slot is where a node's machine is. It is recorded once that place is free for this incarnation.
type Slot struct {
	VMID int `json:"vmId,omitempty"`
	// Host is where this incarnation was placed. The VM may have been migrated since.
	Host string `json:"host"`
	// Pin is the host that the stack asked for, if any.
	Pin       string `json:"pin,omitempty"`
	Datastore string `json:"datastore"`
	// Origin says how this incarnation was cloned, and from which template.
	Origin      string  `json:"origin"`
	Incarnation int     `json:"incarnation"`
	Rebuild     Counter `json:"rebuild,omitzero"`
	// Highest is the highest rebuild ever applied, which outlives the machine's own record.
	Highest Rebuild `json:"highest,omitzero"`
	// User is the one that cloud-init made.
	User string `json:"user,omitempty"`
	// Found is what an existing machine told of itself when this incarnation began.
	Found Found `json:"found,omitzero"`
}

// Cloned says whether this incarnation came from a Proxmox template.
func (s Slot) Cloned() bool { return strings.Contains(s.Origin, "clone of ") }

// Installer says whether this incarnation boots an installer, so that nothing can log in to it.
func (s Slot) Installer() bool { return strings.HasPrefix(s.Origin, installerOrigin) }

// template is the key that it had then, which may have been renamed since.
func (s Slot) template() string {
	_, key, _ := strings.Cut(s.Origin, "clone of ")
	return key
}

// Found is what there is to know of an existing machine.
type Found struct {
	HostKey   string `json:"hostKey"`
	Hostname  string `json:"hostname"`
	MachineID string `json:"machineId"`
	// Arch is as K3s's releases name it.
	Arch string `json:"arch"`
	// Address and Interface are those for cluster traffic.
	Address   string `json:"address"`
	Interface string `json:"interface"`
}

// Machine is a VM that has booted. It is recorded once its host key is pinned.
type Machine struct {
	Incarnation int      `json:"incarnation"`
	Roll        int      `json:"roll"`
	Hardware    Hardware `json:"hardware"`
	Listing     Listing  `json:"listing"`
	// Lease is set when DHCP has moved the VM, so that its new address is recorded.
	Lease string `json:"lease,omitempty"`
}

// Hardware is what it takes a reboot to change.
type Hardware struct {
	Cores   int                      `json:"cores"`
	CPUType string                   `json:"cpuType"`
	Memory  spec.MiB                 `json:"memoryMiB"`
	Disk    spec.GiB                 `json:"diskGiB"`
	NICs    []NIC                    `json:"nics"`
	DNS     []string                 `json:"dns,omitempty"`
	Disks   map[string]spec.DataDisk `json:"disks,omitempty"`
	PCI     []string                 `json:"pci,omitempty"`
	UEFI    bool                     `json:"uefi,omitempty"`
}

// Serial is what a guest knows a data disk by.
func Serial(disk string) string { return "data-" + disk }

// NIC is a network device and its address.
type NIC struct {
	MAC    string `json:"mac"`
	Bridge string `json:"bridge"`
	// Network is libvirt's, in place of the bridge.
	Network string `json:"network,omitempty"`
	VLAN    int    `json:"vlan,omitempty"`
	MTU     int    `json:"mtu,omitempty"`
	// Address has its prefix length, unless it is spec.DHCP. It is empty where cloud-init has no say.
	Address  string `json:"address"`
	Gateway  string `json:"gateway,omitempty"`
	Address6 string `json:"address6,omitempty"`
	Gateway6 string `json:"gateway6,omitempty"`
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
	Epoch       int          `json:"epoch,omitempty"`
	Setups      int          `json:"setups,omitempty"`
	Restarts    int          `json:"restarts,omitempty"`
	Patches     int          `json:"patches,omitempty"`
	Version     spec.Version `json:"version"`
	// Shared digests the settings that all servers must agree on.
	Shared string            `json:"shared,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Taints []string          `json:"taints,omitempty"`
}

// Digest is a short fingerprint of a value's JSON.
func Digest(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("%T has no JSON form: %v", value, err))
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}
