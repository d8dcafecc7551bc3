package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Founded says whether anything shows that the cluster has come to be: a record of a server in service, or its data.
func (f Facts) Founded() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.Applied)), func(was Applied) bool { return was.IsServer() && was.Member != nil })
}

// HasServer says whether any server may still hold the cluster's data.
func (f Facts) HasServer() bool {
	for name, was := range f.Applied {
		mayHoldData := was.Joined() || was.Born() && was.Seen == nil
		if was.IsServer() && mayHoldData && !f.Lost[name] && f.machineOf(name, was).Standing != Free {
			return true
		}
	}
	return false
}

// Founds says whether this node is to found the cluster, or to be the first to join one that runs.
func (p *Plan) Founds(n *Node) bool { return !p.Founded && n.Name == p.Charter.Founder }

// chooseFounder stays with the server that has begun, whatever the charter says.
func (p *Plan) chooseFounder() string {
	founder := p.Nodes[0].Name
	for _, n := range p.Nodes {
		if n.IsServer() && n.Was.Seen.hasEtcd() && !n.Fresh() {
			return n.Name
		}
		if n.IsServer() && n.Name == p.Charter.Founder {
			founder = n.Name
		}
	}
	return founder
}

// refuseFounding is the only place that lets a cluster be founded. Founded is false as long as nothing shows
// a cluster, but that is no proof: every server that is wanted, recorded or marked must have been seen.
func (p *Plan) refuseFounding(problems *spec.Problems) {
	if p.Founded || p.Adopts || p.facts.Refound && !p.facts.HasServer() {
		return
	}
	before := len(*problems)
	const doubt = "%s may hold this cluster's data, so no new cluster is founded; %s"
	for _, name := range slices.Sorted(maps.Keys(p.facts.Applied)) {
		was := p.facts.Applied[name]
		vm := p.facts.machineOf(name, was)
		forgotten := Named(p.facts.Forget, name) && !p.wants(name)
		if was.IsServer() && was.Born() && was.Seen == nil && vm.Standing != Free && !forgotten {
			problems.Add("cluster.pools."+was.Turn.Pool, doubt, name+" does not answer over SSH and", "start it, and see that SSH reaches it from here")
		}
	}
	for _, l := range p.Leavers {
		if l.Was.Seen.hasEtcd() {
			problems.Add(l.path(), doubt, l.Name+" has begun to found it and", "declare it again, and remove it once the cluster is up")
		}
	}
	for _, stray := range p.facts.Strays {
		if record := stray.Record; record == nil || record.Role == spec.RoleServer && !record.DiskUnused() {
			problems.Add("cluster.pools", doubt, stray.Occupant+" has this stack's mark and", "declare it again, and it is taken back")
		}
	}
	served := slices.IndexFunc(p.Nodes, func(n *Node) bool {
		return !n.IsServer() && !n.Fresh() && (n.Was.Joined() || n.Was.Seen.orNothing().Roll > 0)
	})
	if served >= 0 && len(*problems) == before && !slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Was.Seen.hasEtcd() }) {
		problems.Add("cluster.pools", "%s was in a cluster whose servers are gone, so no new one is founded; "+
			"declare or bring back one of them, or run `proxk3s restore`", p.Nodes[served].Name)
	}
}

// identify finds the cluster that the servers which stay are in.
func (p *Plan) identify() (cluster, witness string) {
	for _, n := range p.Nodes {
		if id := n.Was.Seen.orNothing().Cluster; id != "" && !n.Stale && !n.Fresh() {
			return id, n.Name
		}
	}
	return "", ""
}

// elsewhere says that a server was seen in another cluster than those that stay.
func (p *Plan) elsewhere(was Applied) bool {
	return p.cluster != "" && cmp.Or(was.Seen.orNothing().Cluster, p.cluster) != p.cluster
}

func (p *Plan) refuseSplit(problems *spec.Problems) {
	_, witness := p.identify()
	for _, n := range p.Nodes {
		if p.elsewhere(n.Was) && !n.Stale && !n.Fresh() {
			problems.Add(n.Path(false, "", "role"), "%s is in another cluster than %s, so nothing is touched; see with `kubectl` on each which one "+
				"is to stay, copy what you need out of the other, and then take that one's servers out of the stack", n.Name, witness)
		}
	}
}
