// Package plan compares the nodes that a stack declares with those that it has. It decides what happens
// to each node and in which order, or why the edit is refused. It is plain Go, with no I/O.
package plan

import (
	"cmp"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Plan is what a run will do.
type Plan struct {
	Cluster state.Cluster
	// Nodes are the wanted nodes. Once scheduled, each comes after those that it waits for.
	Nodes []*Node
	// RemovedNodes are the nodes that are no longer wanted, agents first.
	RemovedNodes []*RemovedNode
	// Waiting are those that have left the cluster, and whose machines are still out of reach.
	Waiting []*RemovedNode
	// Bootstrapped says that the cluster has come to be, so that no server may ever found another.
	Bootstrapped bool
	// Snapshot says that etcd is to be saved before any node is touched.
	Snapshot bool
	// Quorum says that the cluster was surveyed, and that its API answered.
	Quorum bool

	// JoinsExisting says that something else bootstrapped the cluster.
	JoinsExisting bool

	facts  Facts
	health ClusterHealth
	wanted map[string]bool
	// clusterID is as the servers that stay have it in their Sight.
	clusterID string
}

// New plans a stack that has its defaults and no problems. The error is a spec.Problems.
func New(stack spec.Stack, facts Facts) (*Plan, error) {
	p := newPlan(config.Nodes(stack), facts)
	facts = p.facts
	p.Bootstrapped, p.JoinsExisting = facts.Bootstrapped() && (!facts.MayBootstrapAgain || facts.HasServer()),
		stack.Cluster.Join != nil
	p.Cluster = facts.cluster()
	if facts.Restored != "" || facts.RestoreGeneration > p.Cluster.RestoreGeneration {
		p.Cluster.RestoreGeneration, p.Cluster.Restored = max(p.Cluster.RestoreGeneration, facts.RestoreGeneration),
			facts.Restored
	}
	for _, n := range p.Nodes {
		n.Stale = p.Stale(n.Name, n.Was)
		n.wantBoot(facts)
		n.wantK3s(stack, facts, p.Cluster.RestoreGeneration)
	}
	p.clusterID, _ = p.identify()
	p.wantCluster(stack)
	return p, p.refusals().Err()
}

// NewMachines plans plain machines. The error is a spec.Problems.
func NewMachines(declared []config.Node, facts Facts) ([]*Node, error) {
	p := newPlan(declared, facts)
	var problems spec.Problems
	for _, n := range p.Nodes {
		if !n.staysPut() {
			n.Host = cmp.Or(n.Own.Host, n.Pool.Hosts[0])
		}
		n.wantBoot(p.facts)
		n.wantDrain(p.facts, state.Digest(n.Boot.Hardware), false)
		n.wantRecord("")
		p.refuseNode(&problems, n)
	}
	for _, l := range p.RemovedNodes {
		p.refuseRemoval(&problems, l)
	}
	return p.Nodes, problems.Err()
}

func newPlan(declared []config.Node, facts Facts) *Plan {
	p := &Plan{facts: facts.Reconcile(declared), wanted: map[string]bool{}}
	for _, each := range declared {
		p.wanted[each.Name] = true
		p.Nodes = append(p.Nodes, newNode(each, p.facts))
	}
	p.findRemovedNodes()
	p.place()
	return p
}

// Was is what is believed of a node.
func (p *Plan) Was(name string) NodeRecord { return p.facts.Records[name] }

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
			n.Host = cmp.Or(n.Machine.Host, was.Placement.Host)
			// Its rebuild was interrupted.
		case was.Placement != nil && was.Ready != nil && !p.facts.Offline[was.Placement.Host]:
			n.Host = cmp.Or(n.Own.Host, was.Placement.Host)
		default:
			n.Host = n.Own.Host
		}
		taken[seatOf(n, n.Host)]++
	}
	for _, n := range p.Nodes {
		if n.Host != "" || !n.IsVM() {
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

func (p *Plan) wantCluster(stack spec.Stack) {
	last := p.Cluster
	p.Cluster.Fixed, p.Cluster.Departures, p.Cluster.Addons = FixedSettings(stack), map[string]int{},
		last.Addons.Next(p.facts.Addons)
	p.Cluster.Pins, p.Cluster.Removed = p.facts.Pins, p.blocked()
	if !p.Bootstrapped {
		p.Cluster.BootstrapServer = p.chooseBootstrapServer()
	}
	note := func(name string, departs bool) int {
		count := last.Departures[name]
		if departs {
			count++
		}
		if count > 0 {
			p.Cluster.Departures[name] = count
		}
		return count
	}
	for _, n := range p.Nodes {
		n.Ready.Departures = note(n.Name, n.Replaced())
	}
	for _, removed := range p.RemovedNodes {
		note(removed.Name, true)
	}
	if p.HasWork() || p.facts.Restored != "" {
		p.Cluster.Generation++
	} else {
		// Forgetting the nodes that have left would show as a change.
		p.Cluster.Departures, p.Cluster.Removed = last.Departures, last.Removed
	}
}

// HasWork says whether any node joins, leaves or goes down.
func (p *Plan) HasWork() bool {
	return len(p.RemovedNodes) > 0 || slices.ContainsFunc(p.Nodes, (*Node).NeedsRollout)
}
