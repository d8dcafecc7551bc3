package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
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

	// Adopts says that something else founded the cluster.
	Adopts bool

	facts  Facts
	survey Survey
}

// Leaver is a node that is no longer wanted.
type Leaver struct {
	Name   string
	Was    Applied
	VM     VM
	Health Health
}

// New plans a stack that has its defaults and no problems. The error is a spec.Problems.
func New(stack spec.Stack, facts Facts) (*Plan, error) {
	p := newPlan(resolve.Nodes(stack), facts)
	p.Founded, p.Adopts = facts.Founded() && (!facts.Refound || facts.HasServer()), stack.Cluster.Join != nil
	if facts.Charter != nil {
		p.Charter = *facts.Charter
	}
	if facts.Restored != "" {
		p.Charter.Epoch, p.Charter.Restored = max(p.Charter.Epoch+1, facts.Epoch), facts.Restored
	}
	for _, n := range p.Nodes {
		n.Stale = p.Stale(n.Name, n.Was)
		n.wantMachine(facts)
		n.wantK3s(stack, facts, p.Charter.Epoch)
	}
	p.charter(stack)
	return p, p.refusals().Err()
}

// NewMachines plans plain machines. The error is a spec.Problems.
func NewMachines(declared []resolve.Node, facts Facts) ([]*Node, error) {
	p := newPlan(declared, facts)
	var problems spec.Problems
	for _, n := range p.Nodes {
		if !n.Was.Born() {
			n.Host = cmp.Or(n.Own.Host, n.Pool.Hosts[0])
		}
		n.wantMachine(facts)
		n.wantTurn(facts, Digest(n.Machine.Hardware), false)
		p.refuseNode(&problems, n)
	}
	return p.Nodes, problems.Err()
}

func newPlan(declared []resolve.Node, facts Facts) *Plan {
	p := &Plan{facts: facts}
	wanted := map[string]bool{}
	for _, each := range declared {
		wanted[each.Name] = true
		p.Nodes = append(p.Nodes, newNode(each, facts))
	}
	for _, name := range slices.Sorted(maps.Keys(facts.Applied)) {
		if was := facts.Applied[name]; !wanted[name] && was.Slot != nil {
			p.Leavers = append(p.Leavers, &Leaver{Name: name, Was: was, VM: facts.Machine(name, was.Turn.Platform, was.Slot.VMID)})
		}
	}
	slices.SortStableFunc(p.Leavers, func(a, b *Leaver) int { return cmp.Compare(a.Was.Turn.Role, b.Was.Turn.Role) })
	p.place()
	return p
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
		if n.Host != "" || n.On(spec.PlatformExisting) {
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

func (p *Plan) charter(stack spec.Stack) {
	last := p.Charter
	p.Charter.Fixed, p.Charter.Departures, p.Charter.Addons = FixedSettings(stack), map[string]int{}, last.Addons.next(p.facts.Addons)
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
	if p.HasWork() || p.facts.Restored != "" {
		p.Charter.Generation++
	} else {
		p.Charter.Departures = last.Departures // Forgetting the nodes that have left would show as a change.
	}
}

// HasWork says whether any node joins, leaves or goes down.
func (p *Plan) HasWork() bool {
	return len(p.Leavers) > 0 || slices.ContainsFunc(p.Nodes, (*Node).Busy)
}

// Founds says whether this node is to found the cluster, or to be the first to join one that runs.
func (p *Plan) Founds(n *Node) bool { return !p.Founded && n.Name == p.Charter.Founder }
