package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Bootstrapped says whether anything shows that the cluster has come to be: a record of a server in service, or its
// data.
func (f Facts) Bootstrapped() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.Records)), func(was NodeRecord) bool {
		return was.IsServer() && was.Ready != nil
	})
}

// HasServer says whether any server may still hold the cluster's data.
func (f Facts) HasServer() bool {
	for name, was := range f.Records {
		mayHoldData := was.Joined() || was.Booted() && was.Seen == nil
		if was.IsServer() && mayHoldData && !f.Lost[name] && f.machineOf(name, was).Presence != Absent {
			return true
		}
	}
	return false
}

// Bootstraps says whether this node is to found the cluster, or to be the first to join one that runs.
func (p *Plan) Bootstraps(n *Node) bool {
	return !p.Bootstrapped && n.Name == p.Cluster.BootstrapServer
}

// chooseBootstrapServer stays with the server that has begun, whatever the charter says.
func (p *Plan) chooseBootstrapServer() string {
	founder := p.Nodes[0].Name
	for _, n := range p.Nodes {
		if n.IsServer() && n.Was.Seen.hasEtcd() && !n.NeedsDisk() {
			return n.Name
		}
		if n.IsServer() && n.Name == p.Cluster.BootstrapServer {
			founder = n.Name
		}
	}
	return founder
}

// refuseBootstrap is the only place that lets a cluster be bootstrapped. Founded is false as long as nothing shows
// a cluster, but that is no proof: every server that is wanted, recorded or marked must have been seen.
func (p *Plan) refuseBootstrap(problems *spec.Problems) {
	if p.Bootstrapped || p.JoinsExisting || p.facts.MayBootstrapAgain && !p.facts.HasServer() {
		return
	}
	before := len(*problems)
	const doubt = "%s may hold this cluster's data, so no new cluster is bootstrapped; %s"
	for _, name := range slices.Sorted(maps.Keys(p.facts.Records)) {
		was := p.facts.Records[name]
		vm := p.facts.machineOf(name, was)
		forgotten := Named(p.facts.Forget, name) && !p.wants(name)
		if was.IsServer() && was.Booted() && was.Seen == nil && vm.Presence != Absent && !forgotten {
			problems.Add("cluster.pools."+was.Drain.Pool, doubt, name+" does not answer over SSH and",
				"start it, and see that SSH reaches it from here")
		}
	}
	for _, l := range p.RemovedNodes {
		if l.Was.Seen.hasEtcd() {
			problems.Add(l.path(), doubt, l.Name+" has begun to found it and",
				"declare it again, and remove it once the cluster is up")
		}
	}
	for _, stray := range p.facts.Strays {
		if record := stray.Record; record == nil || record.Role == spec.RoleServer && !record.DiskUnused() {
			problems.Add("cluster.pools", doubt, stray.Description+" has this stack's mark and",
				"declare it again, and it is taken back")
		}
	}
	served := slices.IndexFunc(p.Nodes, func(n *Node) bool {
		return !n.IsServer() && !n.NeedsDisk() && (n.Was.Joined() || n.Was.Seen.orNothing().Rollout > 0)
	})
	if served >= 0 && len(*problems) == before && !slices.ContainsFunc(p.Nodes, func(n *Node) bool {
		return n.Was.Seen.hasEtcd()
	}) {
		problems.Add("cluster.pools", "%s was in a cluster whose servers are gone, so no new one is bootstrapped; "+
			"declare or bring back one of them, or run `proxk3s restore`", p.Nodes[served].Name)
	}
}

// identify finds the cluster that the servers which stay are in.
func (p *Plan) identify() (cluster, witness string) {
	for _, n := range p.Nodes {
		if id := n.Was.Seen.orNothing().Cluster; id != "" && !n.Stale && !n.NeedsDisk() {
			return id, n.Name
		}
	}
	return "", ""
}

// elsewhere says that a server was seen in another cluster than those that stay.
func (p *Plan) elsewhere(was NodeRecord) bool {
	return p.clusterID != "" && cmp.Or(was.Seen.orNothing().Cluster, p.clusterID) != p.clusterID
}

func (p *Plan) refuseSplit(problems *spec.Problems) {
	_, witness := p.identify()
	for _, n := range p.Nodes {
		if p.elsewhere(n.Was) && !n.Stale && !n.NeedsDisk() {
			problems.Add(n.Path(false, "", "role"),
				"%s is in another cluster than %s, so nothing is touched; see with `kubectl` on each which one "+
					"is to stay, copy what you need out of the other, "+
					"and then take that one's servers out of the stack",
				n.Name, witness)
		}
	}
}
