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
	// Nodes are the declared nodes. After Schedule, each comes after those that it waits for.
	Nodes []*Node
	// RemovedNodes are the nodes that are no longer declared, agents first.
	RemovedNodes []*RemovedNode
	// Waiting are the removed nodes that have left the cluster, and whose machines still cannot be reached.
	Waiting []*RemovedNode
	// Bootstrapped says that the cluster exists, so no server may bootstrap another.
	Bootstrapped bool
	// Snapshot says that etcd is to be saved before any node is touched.
	Snapshot bool
	// Quorum says that the cluster's health was read, and that its API answered.
	Quorum bool

	// JoinsExisting says that something else bootstrapped the cluster.
	JoinsExisting bool
	// Stopped says that the cluster is to be off.
	Stopped  bool
	Rotation Rotation

	facts  Facts
	health ClusterHealth
	wanted map[string]bool
	// clusterID is the cluster that the remaining servers report in their NodeStatus.
	clusterID string
}

// New plans a stack that has its defaults and no problems. The error is a spec.Problems.
func New(stack spec.Stack, facts Facts) (*Plan, error) {
	p := newPlan(config.Nodes(stack), facts)
	facts = p.facts
	p.Bootstrapped = facts.Bootstrapped() && (!facts.MayBootstrapAgain || facts.HasServer())
	p.JoinsExisting = stack.Cluster.Join != nil
	p.Cluster = facts.cluster()
	if facts.Restored != "" || facts.RestoreGeneration > p.Cluster.RestoreGeneration {
		p.Cluster.RestoreGeneration = max(p.Cluster.RestoreGeneration, facts.RestoreGeneration)
		p.Cluster.Restored = facts.Restored
	}
	p.Stopped = stack.Cluster.Stopped
	p.planRotation(stack.Cluster.Rotate)
	for _, n := range p.Nodes {
		n.Stale = p.Stale(n.Name, n.Was)
		n.planBoot(facts)
	}
	p.findOnlyServer()
	p.countReconnects()
	for _, n := range p.Nodes {
		n.planK3s(stack, facts, p.Cluster)
	}
	p.clusterID, _ = p.findClusterID()
	p.planCluster(stack)
	return p, p.refusals(stack.Cluster).Err()
}

// NewMachines plans plain machines. The error is a spec.Problems.
func NewMachines(declared []config.Node, facts Facts) ([]*Node, error) {
	p := newPlan(declared, facts)
	problems := p.refuseAdopted()
	if len(problems) > 0 {
		return nil, problems
	}
	for _, n := range p.Nodes {
		if !n.mayHoldData() {
			n.Host = cmp.Or(n.Override.Host, p.openHosts(n)[0])
		}
		n.planBoot(p.facts)
		n.planDrain(p.facts, n.machineHash(), n.migratesOffline(), 0)
		n.planRecord("")
		p.refuseNode(&problems, n)
	}
	for _, removed := range p.RemovedNodes {
		p.refuseRemoval(&problems, removed)
	}
	return p.Nodes, problems.Err()
}

// machineHash is the config hash of a plain machine. It stays when a disk moves, since that needs no reboot.
func (n *Node) machineHash() string {
	if was := n.Was; !n.hardwareChanged() && was.Drain != nil && was.Drain.Rollout == was.Boot.Rollout {
		return was.Drain.ConfigHash
	}
	return state.Digest(n.Boot.Hardware)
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

// Was returns a node's record, after Reconcile has corrected it.
func (p *Plan) Was(name string) NodeRecord { return p.facts.Records[name] }

func (p *Plan) wants(name string) bool { return p.wanted[name] }

func (p *Plan) planCluster(stack spec.Stack) {
	last := p.Cluster
	p.Cluster.Fixed, p.Cluster.Departures = FixedSettings(stack), map[string]int{}
	p.Cluster.Addons = last.Addons.Next(p.facts.Addons)
	if p.Cluster.Addons == last.Addons && p.checksCharts() && !p.Stopped {
		p.Cluster.Addons.Number++
	}
	p.Cluster.Pins, p.Cluster.Removed = p.facts.Pins, p.blocked()
	if !p.Bootstrapped {
		p.Cluster.BootstrapServer = p.chooseBootstrapServer()
	}
	countDeparture := func(name string, departs bool) int {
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
		n.Ready.Departures = countDeparture(n.Name, n.Replaced() || n.RejoinsEtcd())
	}
	for _, removed := range p.RemovedNodes {
		countDeparture(removed.Name, true)
	}
	if p.HasWork() || p.facts.Restored != "" {
		p.Cluster.Generation++
	} else {
		// Keep the entries of nodes that have left, because dropping them would show as a change in the preview.
		p.Cluster.Departures, p.Cluster.Removed = last.Departures, last.Removed
	}
}

// HasWork says whether any node joins, leaves or goes down.
func (p *Plan) HasWork() bool {
	return len(p.RemovedNodes) > 0 || slices.ContainsFunc(p.Nodes, (*Node).NeedsRollout)
}

// Idle says whether the run has no work, and logs in to every node as the last run did.
func (p *Plan) Idle() bool {
	return !p.HasWork() && !p.Rotation.Key && !slices.ContainsFunc(p.Nodes, func(n *Node) bool {
		return len(n.loginEdits()) > 0 || n.Was.Boot != nil && n.Was.Boot.Lease != n.Boot.Lease
	})
}
