package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// EraseVariable is the environment variable that names the nodes whose local volumes one run may erase.
const EraseVariable = "PROXK3S_ERASE_VOLUMES"

// ListsNode says whether an environment variable's value lists a node, or is "all".
func ListsNode(list, node string) bool {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	return slices.Contains(names, node) || slices.Contains(names, "all")
}

// Schedule puts the work in a safe order, given the cluster's health. The error is a spec.Problems.
func (p *Plan) Schedule(health ClusterHealth) error {
	if p.Stopped {
		return p.scheduleStop()
	}
	p.health, p.Quorum = health, health.Quorum
	for _, n := range p.Nodes {
		// Agents cannot be drained once their only server has left its address.
		if n.Was.Booted() && (n.IsServer() || !p.renumbersOnlyServer()) {
			n.Health = p.nodeHealth(n.Name, n.Was, n.Machine, n.Replaced())
		}
		p.planCarry(n)
	}
	for _, removed := range p.RemovedNodes {
		removed.Health = p.nodeHealth(removed.Name, removed.Was, removed.Machine, true)
	}
	var problems spec.Problems
	if p.Bootstrapped && p.HasWork() {
		p.checkQuorum(&problems)
		p.checkLocalVolumes(&problems)
	}
	p.checkRotation(&problems)

	var withoutRollout, servers []*Node
	pools := map[string][]*Node{}
	for _, n := range p.Nodes {
		switch {
		case !n.NeedsRollout():
			withoutRollout = append(withoutRollout, n)
		case n.IsServer():
			servers = append(servers, n)
			p.Snapshot = p.Snapshot ||
				n.GoesDown() && n.Was.Ready != nil &&
					(n.Replaced() || n.Renumbers() || n.Was.RunningVersion() != n.Version && !p.upgradeBegan())
		default:
			pools[n.PoolName] = append(pools[n.PoolName], n)
		}
	}
	p.Snapshot = p.Bootstrapped && health.Quorum &&
		(p.Snapshot || p.savesBeforeRotation() || slices.ContainsFunc(p.RemovedNodes, (*RemovedNode).isEtcdMember))
	p.orderServers(servers)
	withRollout := slices.Concat(servers, p.orderAgents(&problems, servers, pools))
	// Changes without a restart go through a server, so they wait until all servers are in service.
	for _, n := range withoutRollout {
		n.After = names(servers)
	}
	p.Nodes = slices.Concat(withRollout, orderSetups(withRollout, withoutRollout))
	p.orderMoves()
	return problems.Err()
}

// orderSetups orders the nodes that need no rollout. Those with a new setup go in batches, as in a rollout, since a
// script may restart anything. Nodes that are down go first, so that the run fails before it disturbs a working one.
func orderSetups(withRollout, withoutRollout []*Node) (ordered []*Node) {
	var groups [][]*Node
	for _, n := range withoutRollout {
		last := len(groups) - 1
		switch {
		case !n.NeedsSetup():
			ordered = append(ordered, n)
		case last >= 0 && (groups[last][0].PoolName == n.PoolName || n.IsServer()):
			groups[last] = append(groups[last], n)
		default:
			groups = append(groups, []*Node{n})
		}
	}
	previous := withRollout
	for _, group := range groups {
		slices.SortStableFunc(group, func(a, b *Node) int {
			return boolToInt(a.Was.Seen.works()) - boolToInt(b.Was.Seen.works())
		})
		size := group[0].Pool.MaxUnavailable
		if group[0].IsServer() {
			size = 1
		}
		for batch := range slices.Chunk(group, size) {
			for _, n := range batch {
				n.After = slices.Concat(n.After, names(previous))
			}
			ordered, previous = append(ordered, batch...), batch
		}
	}
	return ordered
}

// upgradeBegan says whether an earlier run began this upgrade, and so already took the snapshot from before it. A new
// snapshot on each retry would push that one out of the retained snapshots.
func (p *Plan) upgradeBegan() bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool {
		return n.IsServer() && n.Was.Ready != nil && n.Was.InstalledVersion() == n.Version
	})
}

// Evicted names the dead nodes that leave the cluster before anything else is done. A dead member
// counts against quorum, and etcd takes no new member beside one.
func (p *Plan) Evicted() (evicted []string) {
	if !p.Bootstrapped || !p.Quorum {
		return nil
	}
	for _, removed := range p.RemovedNodes {
		if removed.Was.Booted() && removed.Health == Down {
			evicted = append(evicted, removed.Name)
		}
	}
	for _, n := range p.Nodes {
		if n.IsServer() && (n.Replaced() && !n.KeepsCluster() || n.RejoinsEtcd()) && n.Health == Down {
			evicted = append(evicted, n.Name)
		}
	}
	return evicted
}

type stage int

// The stages of servers, in the order in which they are handled.
const (
	bootstrapping stage = iota
	// reviving servers are down already, and may need each other for quorum, so they go together.
	reviving
	// repairing servers are dead and being replaced, are unhealthy, or were taken down by an earlier run.
	repairing
	// returning servers are working, but an earlier run began to remove them.
	returning
	// updatingShared servers get the new shared settings first, because joining servers will have those.
	updatingShared
	joining
	rolling
	rebuilding
)

func (p *Plan) stage(n *Node) stage {
	_, registered := p.health.Ready[n.Name]
	switch {
	case p.Bootstraps(n):
		return bootstrapping
	case n.Stale && (p.Quorum || n.Was.InService()): // A half-joined server may be needed for quorum.
		return joining
	case !p.Quorum && n.NeedsDisk() && (n.KeepsCluster() || n.OnlyServer && n.Machine.Carries):
		return reviving
	case p.Quorum && (n.KeepsCluster() || n.RejoinsEtcd() && n.Health == Down):
		return repairing
	case !n.NeedsDisk() && n.Health == Down && (n.Was.Joined() || p.mayBeNeededForQuorum(n)):
		return reviving
	case n.Was.Ready == nil && n.Health == Down && !registered:
		return joining
	case !n.Was.InService() || n.Health != Up || p.health.notReady(n.Name):
		return repairing
	case n.unfinished():
		return returning
	case n.NeedsDisk():
		return rebuilding
	case p.sharedChanges():
		return updatingShared
	}
	return rolling
}

// mayBeNeededForQuorum is for a server that has not finished joining. A second server that has only half joined breaks
// the quorum, and only finishing its join restores it.
func (p *Plan) mayBeNeededForQuorum(n *Node) bool {
	return p.Bootstrapped && !p.Quorum && (n.Was.Ready != nil || !p.serverIsOut())
}

// unfinished says whether an earlier run took the node out of service, or may have, and did not bring it back.
func (n *Node) unfinished() bool { return !n.Was.InService() || n.Joins() && !n.NeedsDisk() }

func (p *Plan) orderServers(servers []*Node) {
	// A server that still works must not restart while another waits for its repair.
	works := func(n *Node) int { return boolToInt(p.stage(n) == repairing && n.Health == Up) }
	slices.SortStableFunc(servers, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(p.stage(a), p.stage(b)), works(a)-works(b))
	})
	var revived []string
	for i, n := range servers {
		if p.stage(n) == reviving {
			revived = append(revived, n.Name)
			continue
		}
		n.After = names(servers[:i])
		// No server can join beside a dead member, and without a quorum none was evicted at the start.
		if !p.Quorum && n.isGone() {
			n.LeavesAfter = revived
		}
	}
}

// orderAgents starts new and dead agents in parallel, then rolls the others pool by pool, in batches.
func (p *Plan) orderAgents(problems *spec.Problems, servers []*Node, pools map[string][]*Node) []*Node {
	// New agents need only one server, unless the others are being restarted or upgraded.
	needed := servers
	if !slices.ContainsFunc(servers, func(n *Node) bool { return n.Was.Ready != nil }) {
		needed = slices.DeleteFunc(slices.Clone(servers), func(n *Node) bool { return !p.Bootstraps(n) })
	}
	var ordered []*Node
	var batches [][]*Node
	for _, pool := range slices.Sorted(maps.Keys(pools)) {
		var serving []*Node
		for _, n := range pools[pool] {
			// An agent that only lacks its records runs its setup again, which must not happen to all agents at once.
			inServiceWithSetup := n.onlyLacksRecord() && n.Drain.Setup.Number > 0
			if n.Health == Down || n.unfinished() && !n.GoesDown() && !inServiceWithSetup {
				n.After = names(needed)
				ordered = append(ordered, n)
			} else {
				serving = append(serving, n)
			}
		}
		if len(serving) > 0 {
			slices.SortStableFunc(serving, func(a, b *Node) int {
				return boolToInt(b.unfinished()) - boolToInt(a.unfinished())
			})
			batches = slices.AppendSeq(batches, slices.Chunk(serving, p.batchSize(problems, serving[0])))
		}
	}
	previous := slices.Clone(ordered)
	for _, batch := range batches {
		for _, n := range batch {
			n.After = names(slices.Concat(servers, previous))
		}
		ordered, previous = append(ordered, batch...), batch
	}
	return ordered
}

// batchSize is maxUnavailable, minus the agents of the pool that are down and that this run does not bring back.
func (p *Plan) batchSize(problems *spec.Problems, agent *Node) int {
	var down []*Node
	for _, n := range p.Nodes {
		if n.PoolName == agent.PoolName && !n.NeedsRollout() &&
			(p.health.notReady(n.Name) || n.Machine.Stopped || n.Machine.Presence == HostOffline) {
			down = append(down, n)
		}
	}
	if len(down) >= agent.Pool.MaxUnavailable {
		problems.Add(agent.Path(false, "", "maxUnavailable"),
			"%s cannot be taken down while %s is; restart, rebuild or remove that first, or raise maxUnavailable",
			agent.Name, strings.Join(names(down), ", "))
	}
	return max(1, agent.Pool.MaxUnavailable-len(down))
}

func boolToInt(value bool) int {
	if value {
		return 1
	}
	return 0
}

func names(nodes []*Node) []string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = n.Name
	}
	return list
}
