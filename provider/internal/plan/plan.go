package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Plan is what a run will do.
type Plan struct {
	Charter Charter
	// Nodes are the wanted nodes. Once scheduled, each comes after those that it waits for.
	Nodes []*Node
	// Leavers are the nodes that are no longer wanted, agents first.
	Leavers []*Leaver
	// Founded says that some server has been Ready, so that no other may ever found a cluster.
	Founded bool
	// Snapshot says that etcd is to be saved before any node is touched.
	Snapshot bool
	// Quorum says that the cluster was surveyed, and that its API answered.
	Quorum bool

	facts  Facts
	survey Survey
}

// Node is a wanted node, with what each of its steps is to record.
type Node struct {
	spec.Node
	Was Applied
	VM  VM
	// Host is where its VM is, or is going.
	Host string

	Turn    Turn
	Slot    Slot
	Machine Machine
	Member  Member

	Health Health
	// After names the nodes that must be in service before this one goes down or joins.
	After []string
}

// Leaver is a node that is no longer wanted.
type Leaver struct {
	Name   string
	Was    Applied
	VM     VM
	Health Health
}

// Fresh says whether the node gets a new disk.
func (n *Node) Fresh() bool { return n.Was.Slot == nil || n.Was.Slot.Incarnation != n.Slot.Incarnation }

// Replaced says whether the node gets a new disk in place of one that has been in use.
func (n *Node) Replaced() bool { return n.Fresh() && n.Was.Born() }

// GoesDown says whether a node that has been in use is yet to be taken out of service.
func (n *Node) GoesDown() bool { return n.Was.Born() && n.Was.Turn.Roll != n.Turn.Roll }

// Joins says whether the node has to enter the cluster, for the first time or again.
func (n *Node) Joins() bool {
	return n.Fresh() || !n.Was.Joined() || n.Was.Member.Departures != n.Member.Departures
}

// Busy says whether more happens to the node than can be done while it serves.
func (n *Node) Busy() bool { return n.Joins() || n.Was.Member.Roll != n.Member.Roll }

// New plans a stack that has its defaults and no problems. The error is a spec.Problems.
func New(stack spec.Stack, facts Facts) (*Plan, error) {
	p := &Plan{facts: facts}
	wanted := map[string]bool{}
	for _, declared := range stack.Nodes() {
		wanted[declared.Name] = true
		p.Nodes = append(p.Nodes, &Node{Node: declared, Was: facts.Applied[declared.Name], VM: facts.VMs[declared.VMID]})
	}
	for _, name := range slices.Sorted(maps.Keys(facts.Applied)) {
		was := facts.Applied[name]
		p.Founded = p.Founded || was.IsServer() && was.Member != nil
		if !wanted[name] && was.Slot != nil {
			p.Leavers = append(p.Leavers, &Leaver{Name: name, Was: was, VM: facts.VMs[was.Slot.VMID]})
		}
	}
	slices.SortStableFunc(p.Leavers, func(a, b *Leaver) int { return cmp.Compare(a.Was.Turn.Role, b.Was.Turn.Role) })

	p.place()
	for _, node := range p.Nodes {
		node.want()
	}
	p.charter(stack)
	return p, p.refusals().Err()
}

// place leaves a node where it is, and puts a new one on the host with the fewest of its like.
func (p *Plan) place() {
	type seat struct{ like, host string }
	taken := map[seat]int{}
	seatOf := func(n *Node, host string) seat {
		if n.IsServer() {
			return seat{"", host}
		}
		return seat{n.PoolName, host}
	}
	for _, n := range p.Nodes {
		if n.Host = n.Own.Host; n.Was.Born() {
			n.Host = cmp.Or(n.VM.Host, n.Was.Slot.Host)
		} else if n.Was.Member != nil && !p.facts.Offline[n.Was.Slot.Host] { // Its rebuild was interrupted.
			n.Host = cmp.Or(n.Host, n.Was.Slot.Host)
		}
		taken[seatOf(n, n.Host)]++
	}
	for _, n := range p.Nodes {
		if n.Host != "" {
			continue
		}
		hosts := slices.DeleteFunc(slices.Clone(n.Pool.Hosts), func(host string) bool { return p.facts.Offline[host] })
		if len(hosts) == 0 {
			hosts = n.Pool.Hosts // Refused later, by name.
		}
		n.Host = slices.MinFunc(hosts, func(a, b string) int { return taken[seatOf(n, a)] - taken[seatOf(n, b)] })
		taken[seatOf(n, n.Host)]++
	}
}

func (n *Node) want() {
	n.Slot = n.nextSlot()
	hardware := Hardware{
		Cores: n.Cores, CPUType: n.Pool.CPUType, Memory: n.Memory, Disk: n.Disk,
		NICs: []NIC{NICOn(n.Network, n.Address)}, DNS: n.Network.DNS,
	}
	n.Turn = n.nextTurn(Digest([]any{n.Version, n.Config, hardware}))
	n.Machine = Machine{
		Incarnation: n.Slot.Incarnation, Roll: n.Turn.Roll, Hardware: hardware,
		Listing: Listing{Tags: n.Tags, ResourcePool: n.Pool.ResourcePool, OnBoot: *n.Pool.OnBoot},
	}
	n.Member = Member{
		Incarnation: n.Slot.Incarnation, Roll: n.Turn.Roll, Restarts: n.Turn.Restart.Raised, Patches: n.Turn.Patch.Raised,
		Version: n.Version, Labels: n.Labels, Taints: n.Taints,
	}
	if n.IsServer() {
		shared := maps.Clone(n.Config)
		maps.DeleteFunc(shared, func(key string, _ any) bool { return !slices.Contains(spec.SharedFlags, key) })
		n.Member.Shared = Digest(shared)
	}
}

// NICOn is a device with an address on a network.
func NICOn(network spec.Network, address string) NIC {
	_, length, _ := strings.Cut(network.CIDR, "/")
	return NIC{Bridge: network.Bridge, VLAN: network.VLAN, MTU: network.MTU, Address: address + "/" + length, Gateway: network.Gateway}
}

// nextSlot is the only place that decides to erase a disk: when the user asks, when the VM is
// gone anyway, or when it never got far enough to hold anything.
func (n *Node) nextSlot() Slot {
	var last Slot
	if n.Was.Slot != nil {
		last = *n.Was.Slot
	}
	slot := last
	slot.Pin, slot.Rebuild = n.Own.Host, last.Rebuild.next(n.Pool.Rebuild, n.Own.Rebuild)
	if slot.Rebuild.Raised > last.Rebuild.Raised || n.VM.Standing == Free || !n.Was.Born() {
		slot.VMID, slot.Host, slot.Datastore, slot.Origin = n.VMID, n.Host, n.Datastore, n.origin()
		slot.Incarnation++
	}
	return slot
}

func (n *Node) origin() string { return string(n.Pool.Clone) + " clone of " + n.Pool.Template }

func (n *Node) nextTurn(revision string) Turn {
	var last Turn
	if n.Was.Turn != nil {
		last = *n.Was.Turn
	}
	turn := Turn{
		Pool: n.PoolName, Role: n.Pool.Role, Address: n.Address, Incarnation: n.Slot.Incarnation, Revision: revision, Roll: last.Roll,
		Restart: last.Restart.next(n.Pool.Restart, n.Own.Restart),
		Patch:   last.Patch.next(n.Pool.Patch, n.Own.Patch),
	}
	if turn.Incarnation != last.Incarnation || turn.Revision != last.Revision ||
		turn.Restart.Raised != last.Restart.Raised || turn.Patch.Raised != last.Patch.Raised {
		turn.Roll++
	}
	return turn
}

func (p *Plan) charter(stack spec.Stack) {
	var last Charter
	if p.facts.Charter != nil {
		last = *p.facts.Charter
	}
	p.Charter = Charter{Fixed: fixedSettings(stack), Founder: last.Founder, Generation: last.Generation, Departures: map[string]int{}}
	if !p.Founded && !slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Name == last.Founder && n.IsServer() }) {
		p.Charter.Founder = p.Nodes[0].Name
	}
	note := func(name string, departs bool) int {
		count := last.Departures[name]
		if departs {
			count++
		}
		if count > 0 {
			p.Charter.Departures[name] = count
		}
		return count
	}
	for _, n := range p.Nodes {
		n.Member.Departures = note(n.Name, n.Replaced())
	}
	for _, leaver := range p.Leavers {
		note(leaver.Name, true)
	}
	if p.HasWork() {
		p.Charter.Generation++
	} else {
		p.Charter.Departures = last.Departures // Forgetting the nodes that have left would show as a change.
	}
}

// HasWork says whether any node joins, leaves or goes down.
func (p *Plan) HasWork() bool {
	return len(p.Leavers) > 0 || slices.ContainsFunc(p.Nodes, (*Node).Busy)
}

// Founds says whether this node is to found the cluster.
func (p *Plan) Founds(n *Node) bool { return !p.Founded && n.Name == p.Charter.Founder }
