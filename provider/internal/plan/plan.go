package plan

import (
	"cmp"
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
	// Waiting are those that have left the cluster, and whose machines are still out of reach.
	Waiting []*Leaver
	// Founded says that the cluster has come to be, so that no server may ever found another.
	Founded bool
	// Snapshot says that etcd is to be saved before any node is touched.
	Snapshot bool
	// Quorum says that the cluster was surveyed, and that its API answered.
	Quorum bool

	// Adopts says that something else founded the cluster.
	Adopts bool

	facts  Facts
	survey Survey
	wanted map[string]bool
	// cluster is as the servers that stay have it in their Sight.
	cluster string
}

// New plans a stack that has its defaults and no problems. The error is a spec.Problems.
func New(stack spec.Stack, facts Facts) (*Plan, error) {
	p := newPlan(resolve.Nodes(stack), facts)
	facts = p.facts
	p.Founded, p.Adopts = facts.Founded() && (!facts.Refound || facts.HasServer()), stack.Cluster.Join != nil
	p.Charter = facts.charter()
	if facts.Restored != "" || facts.Epoch > p.Charter.Epoch {
		p.Charter.Epoch, p.Charter.Restored = max(p.Charter.Epoch, facts.Epoch), facts.Restored
	}
	for _, n := range p.Nodes {
		n.Stale = p.Stale(n.Name, n.Was)
		n.wantMachine(facts)
		n.wantK3s(stack, facts, p.Charter.Epoch)
	}
	p.cluster, _ = p.identify()
	p.charter(stack)
	return p, p.refusals().Err()
}

// NewMachines plans plain machines. The error is a spec.Problems.
func NewMachines(declared []resolve.Node, facts Facts) ([]*Node, error) {
	p := newPlan(declared, facts)
	var problems spec.Problems
	for _, n := range p.Nodes {
		if !n.staysPut() {
			n.Host = cmp.Or(n.Own.Host, n.Pool.Hosts[0])
		}
		n.wantMachine(p.facts)
		n.wantTurn(p.facts, Digest(n.Machine.Hardware), false)
		n.wantRecord("")
		p.refuseNode(&problems, n)
	}
	for _, l := range p.Leavers {
		p.refuseRemoval(&problems, l)
	}
	return p.Nodes, problems.Err()
}

func newPlan(declared []resolve.Node, facts Facts) *Plan {
	p := &Plan{facts: facts.Believe(declared), wanted: map[string]bool{}}
	for _, each := range declared {
		p.wanted[each.Name] = true
		p.Nodes = append(p.Nodes, newNode(each, p.facts))
	}
	p.findLeavers()
	p.place()
	return p
}

// Was is what is believed of a node.
func (p *Plan) Was(name string) Applied { return p.facts.Applied[name] }

func (p *Plan) wants(name string) bool { return p.wanted[name] }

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
		switch was := n.Was; {
		case n.staysPut():
			n.Host = cmp.Or(n.VM.Host, was.Slot.Host)
		case was.Slot != nil && was.Member != nil && !p.facts.Offline[was.Slot.Host]: // Its rebuild was interrupted.
			n.Host = cmp.Or(n.Own.Host, was.Slot.Host)
		default:
			n.Host = n.Own.Host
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
	p.Charter.Pins, p.Charter.Removed = p.facts.Pins, p.removed()
	if !p.Founded {
		p.Charter.Founder = p.chooseFounder()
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
		p.Charter.Departures, p.Charter.Removed = last.Departures, last.Removed // Forgetting the nodes that have left would show as a change.
	}
}

// HasWork says whether any node joins, leaves or goes down.
func (p *Plan) HasWork() bool {
	return len(p.Leavers) > 0 || slices.ContainsFunc(p.Nodes, (*Node).Busy)
}
