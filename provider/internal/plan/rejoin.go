package plan

import (
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// This file is for a node that keeps its disk, but not its place in the cluster: it gets another address, or its disk
// was rolled back.

// Renumbers says whether the node's VM gets another address for cluster traffic.
func (n *Node) Renumbers() bool {
	return n.PoolName != "" && n.IsVM() && n.Was.Booted() && n.Was.Drain.Address != n.Address
}

// rolledBack says whether the node's disk has gone back in time, and so may lack some of its settings.
func (n *Node) rolledBack() bool {
	was := n.Was
	missesRollout := was.Seen != nil && was.Seen.Rollout > 0 && was.Seen.Rollout < was.Drain.Rollout
	return was.InService() && !n.NeedsDisk() && (n.Machine.RolledBack || missesRollout)
}

// RejoinsEtcd says whether a server leaves etcd and joins again with the same disk. A member cannot change its address,
// and one that has lost entries which it had confirmed cannot catch up.
func (n *Node) RejoinsEtcd() bool {
	if !n.IsServer() || n.OnlyServer || n.NeedsDisk() {
		return false
	}
	return n.Renumbers() || n.rolledBack() && n.othersWork
}

// findOnlyServer sets what each server needs to know of the others. A server that is rebuilt while others are added is
// not the only one, because those join first.
func (p *Plan) findOnlyServer() {
	for _, n := range p.Nodes {
		hasPeers, getsPeers := p.JoinsExisting || slices.ContainsFunc(p.RemovedNodes, (*RemovedNode).isEtcdMember), false
		for _, other := range p.Nodes {
			if other != n && other.IsServer() {
				hasPeers, getsPeers = hasPeers || other.Was.Booted(), true
				n.othersWork = n.othersWork || other.Was.Seen.works()
			}
		}
		n.OnlyServer = n.IsServer() && p.Bootstrapped && !hasPeers && (!getsPeers || !n.NeedsDisk())
	}
}

func (p *Plan) renumbersOnlyServer() bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.OnlyServer && n.Renumbers() })
}

// refuseRenumbering refuses an address that another node has yet to give up, or that a new etcd would not start at.
func (p *Plan) refuseRenumbering(problems *spec.Problems, n *Node) {
	if !p.Bootstrapped && n.Renumbers() && n.Was.Seen.hasEtcd() && !n.NeedsDisk() {
		problems.Add(n.AddressPath(), "%s has begun the cluster at its old address; "+
			"put its address back until the cluster is up, or raise its rebuild", n.Name)
	}
	if n.Was.Booted() && !n.Renumbers() {
		return // It has the address already. Another may have it too, if that VM was restored from a backup.
	}
	for _, other := range p.Nodes {
		if other != n && other.Renumbers() && other.Was.Drain.Address == n.Address && n.Address != spec.DHCP {
			problems.Add(n.AddressPath(), "%s would take %s from %s; move that one away first, in a run of its own",
				n.Name, n.Address, other.Name)
		}
	}
}

// checkRenumbering refuses a new address for a server that has none to join, unless it is certain to be etcd's only
// member.
func (p *Plan) checkRenumbering(problems *spec.Problems, n *Node) {
	isPeer := func(other *Node) bool { return other != n && other.IsServer() && other.Was.Joined() }
	if n.RejoinsEtcd() && !slices.ContainsFunc(p.Nodes, isPeer) {
		problems.Add(n.AddressPath(), "%s has no other server to join yet; put its address back until the others are "+
			"added or removed", n.Name)
	}
	if n.OnlyServer && n.Renumbers() && n.Was.InService() && (n.Health != Up || len(p.health.Servers) > 1) {
		problems.Add(n.AddressPath(), "%s is down, or the cluster has a server that is not in the stack; "+
			"put its address back until that is fixed", n.Name)
	}
}
