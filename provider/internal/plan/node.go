package plan

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Node is a wanted node or plain machine, with what each of its steps is to record.
type Node struct {
	resolve.Node
	Was Applied
	VM  VM
	// Host is where its VM is, or is going.
	Host string
	// Stale is as Plan.Stale says.
	Stale bool

	// Record is what its machine is to carry, and Erasure why its present boot disk goes, if it does.
	Record  Record
	Erasure Erasure

	Turn    Turn
	Slot    Slot
	Machine Machine
	Member  Member

	Health Health
	// After names the nodes that must be in service before this one goes down or joins.
	After []string

	// outdated says that a new disk would come from another template or image than the present one did.
	outdated bool
}

func newNode(declared resolve.Node, facts Facts) *Node {
	return &Node{Node: declared, Was: facts.Applied[declared.Name], VM: facts.Machine(declared.Name, declared.Pool.Platform, declared.VMID)}
}

// Fresh says whether the node gets a new disk.
func (n *Node) Fresh() bool { return n.Was.Slot == nil || n.Was.Slot.Incarnation != n.Slot.Incarnation }

// staysPut says whether the node has disks that tie it to its host.
func (n *Node) staysPut() bool {
	return n.Was.Born() || n.Was.Slot != nil && n.VM.Standing == Ours && !n.VM.Record.NeverUsed()
}

// Refits says whether the machine may be powered off for new hardware in this run, and is started if it is off.
func (n *Node) Refits() bool {
	if n.Fresh() || n.Was.Machine != nil {
		return n.Fresh() || n.Was.Machine.Roll != n.Machine.Roll
	}
	return n.GoesDown() || !n.Was.InService()
}

// Replaced says whether the node gets a new disk in place of one that has been in use.
func (n *Node) Replaced() bool { return n.Fresh() && n.Was.Born() }

// GoesDown says whether a node that has been in use is yet to be taken out of service.
func (n *Node) GoesDown() bool { return n.Was.Born() && n.Was.Turn.Roll != n.Turn.Roll }

// Joins says whether the node has to enter the cluster, for the first time or again, or must be seen to be in it.
func (n *Node) Joins() bool {
	return n.Fresh() || !n.Was.Joined() || n.Was.Recovered || n.Was.Member.Departures != n.Member.Departures || n.Stale
}

// isInPlace says whether the node serves, and joins only so that state has a record of that.
func (n *Node) isInPlace() bool {
	return n.Was.Recovered && n.Was.Seen.works() && !n.Fresh() && !n.Stale
}

// Busy says whether more happens to the node than can be done while it serves.
func (n *Node) Busy() bool {
	if n.PoolName == "" {
		return n.Fresh() || n.refitted()
	}
	return n.Joins() || n.Was.Member.Roll != n.Member.Roll
}

// SetsUp says whether a node that stays in service gets other files, packages or scripts.
func (n *Node) SetsUp() bool { return !n.Busy() && n.Was.Member.Setups != n.Member.Setups }

func (n *Node) refitted() bool {
	return n.Was.Machine == nil || Digest(n.Was.Machine.Hardware) != Digest(n.Machine.Hardware)
}

func (n *Node) relisted() bool {
	return n.Was.Machine != nil && !reflect.DeepEqual(n.Was.Machine.Listing, n.Machine.Listing)
}

func (n *Node) wantK3s(stack spec.Stack, facts Facts, epoch int) {
	if n.Existing != nil {
		n.SetNodeIP(stack.Cluster, n.Address)
		n.SetDefault("flannel-iface", n.Slot.Found.Interface)
	}
	if n.On(spec.PlatformProxmox) {
		topology := map[string]string{"topology.kubernetes.io/region": stack.Proxmox.Region, "topology.kubernetes.io/zone": n.Host}
		maps.Copy(topology, n.Labels)
		n.Labels = topology
	}
	// The node is compared in the format that it has, and gets today's only if it rolls anyway.
	declared, format := n.Node, cmp.Or(n.Was.Turn, &Turn{}).format()
	n.Node = inFormat(declared, format)
	if n.wantTurn(facts, n.revision(stack, facts), n.mustRoll(facts)) {
		n.Node = inFormat(declared, Format)
		n.Turn.Revision, n.Turn.Format = n.revision(stack, facts), Format
	}
	n.wantRecord(stack.Cluster.Name)

	n.Member = Member{
		Incarnation: n.Slot.Incarnation, Roll: n.Turn.Roll, Epoch: epoch, Setups: n.Turn.Setup.Number,
		Restarts: n.Turn.Restart.Raised, Patches: n.Turn.Patch.Raised, Version: n.Version, Labels: n.Labels, Taints: n.Taints,
	}
	if n.IsServer() {
		shared := maps.Clone(n.Config)
		maps.DeleteFunc(shared, func(key string, _ any) bool { return !slices.Contains(resolve.SharedFlags, key) })
		n.Member.Shared = Digest(shared)
	}
}

func (n *Node) revision(stack spec.Stack, facts Facts) string {
	images := stack.Cluster.Images && !resolve.LocalMirror(stack.Cluster)
	return Digest(struct {
		Version  spec.Version      `json:"version"`
		Binary   string            `json:"binary,omitempty"`
		Images   bool              `json:"images,omitempty"`
		Config   spec.Config       `json:"config"`
		Files    map[string]string `json:"files,omitempty"`
		Hardware Hardware          `json:"hardware"`
	}{n.Version, facts.Supplies[n.Name].Binary, images, n.Config, n.ConfigFiles, n.Machine.Hardware})
}

// mustRoll says whether the node needs a roll although its settings are the same. Once that is recorded, it need not rise again.
func (n *Node) mustRoll(facts Facts) bool {
	was, seen := n.Was, n.Was.Seen.orNothing()
	switch {
	case was.Joined() && !was.InService() && seen.Working && seen.Roll < was.Turn.Roll:
		return true // It is yet to restart, and may have been down at its turn, when it was not drained.
	case !was.InService():
		return n.VM.Stopped && was.booted() && was.Machine.Roll == was.Turn.Roll // Only a roll starts its VM.
	case n.Stale, seen.Binary != "" && seen.Binary != n.Version:
		return true
	}
	// The run that set out to remove it is one that state does not know of.
	return seen.Held && !seen.Working && was.Member.Departures == facts.charter().Departures[n.Name] && n.Name != facts.Restored
}

func (n *Node) wantTurn(facts Facts, revision string, mustRoll bool) (rolls bool) {
	last := *cmp.Or(n.Was.Turn, &Turn{})
	n.Turn = Turn{
		Pool: n.PoolName, Role: n.Pool.Role, Platform: n.Pool.Platform, Address: n.Address,
		Incarnation: n.Slot.Incarnation, Revision: revision, Roll: last.Roll, Format: last.Format,
		Restart: last.Restart.next(n.Pool.Restart, n.Own.Restart),
		Patch:   last.Patch.next(n.Pool.Patch, n.Own.Patch),
		Setup:   last.Setup.next(n.setupDigest(facts.Supplies[n.Name])),
	}
	rolls = mustRoll || n.Turn.Incarnation != last.Incarnation || n.Turn.Revision != last.Revision ||
		n.Turn.Restart.Raised != last.Restart.Raised || n.Turn.Patch.Raised != last.Patch.Raised
	if rolls {
		n.Turn.Roll++
	}
	if n.Existing == nil {
		n.Machine.Roll = n.Turn.Roll
	}
	return rolls
}

func (n *Node) wantRecord(cluster string) {
	n.Record = Record{
		Cluster: cluster, Node: n.Name, Pool: n.PoolName, Role: n.Pool.Role, Address: n.Address,
		Incarnation: n.Slot.Incarnation, Origin: n.Slot.Origin, User: n.Slot.User, Rebuild: n.Slot.Highest,
	}
}

// setupDigest is empty for a node that has nothing to be set up with.
func (n *Node) setupDigest(supplies Supplies) string {
	if Digest(n.Setup) == Digest(resolve.Setup{}) && supplies.All == "" && len(n.Disks) == 0 {
		return ""
	}
	return Digest([]any{n.Setup, supplies.All, n.Disks})
}
