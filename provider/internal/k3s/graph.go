// Package k3s runs K3s on machines that something else makes. Of a machine it knows only how to log in.
//
// A cluster is a charter, then for each node a turn, the machine, an install Command and a member, then
// a roster and a kubeconfig. A node's turn waits for the members that the plan puts before it.
package k3s

import (
	"cmp"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Graph lays a plan out as Pulumi resources.
type Graph struct {
	Scope       *step.Scope
	Cluster     *spec.Cluster
	Credentials Credentials
	Plan        *plan.Plan
	Memory      Memory
	// Known has the nodes that have booted, as earlier runs left them.
	Known map[string]Host
	// Machine registers a node's machine, to be touched only after the given resource, and pins host's key.
	Machine func(n *plan.Node, host shell.Host, after pulumi.Resource) pulumix.Output[shell.Host]

	members map[string]pulumi.Resource
	hosts   map[string]pulumix.Output[shell.Host]
	servers map[string]bool
}

// Result is what a cluster gives its user.
type Result struct {
	Endpoint   string
	Kubeconfig pulumix.Output[string]
	Hosts      map[string]pulumix.Output[shell.Host]
}

// Register registers the whole cluster.
func (g *Graph) Register() Result {
	g.members, g.hosts, g.servers = map[string]pulumi.Resource{}, map[string]pulumix.Output[shell.Host]{}, map[string]bool{}
	protect := pulumi.Protect(g.Cluster.Protect)

	using := charterUsing{Credentials: g.Credentials, Servers: g.survivors(), Snapshot: g.Plan.Snapshot}
	for _, name := range g.Plan.Evicted() {
		using.Dead = append(using.Dead, departure{Host: g.Known[name], Retire: true, Timeout: time.Duration(spec.DefaultTimeout)})
	}
	for _, n := range g.Plan.Nodes {
		if g.Plan.Quorum && n.Was.InService() {
			using.Serving = append(using.Serving, n.Name)
		}
	}
	chartered := charter.Register(g.Scope, "charter", g.Plan.Charter, pulumix.Val(using), protect, g.Scope.Prerequisites)

	var all []string
	for _, n := range g.Plan.Nodes {
		g.node(n, chartered.Resource)
		all = append(all, n.Name)
	}

	want := rosterWant{Generation: g.Plan.Charter.Generation}
	if g.Cluster.API.VIP != "" {
		want.VIP = &vip{Address: g.Cluster.API.VIP, Image: kubeVIPImage}
	}
	servers, leavers := g.serversAfter(all), g.leavers()
	rostered := roster.Register(g.Scope, "roster", want,
		pulumix.Apply(servers, func(servers Servers) rosterUsing { return rosterUsing{Servers: servers, Nodes: all, Leavers: leavers} }), g.after(all))

	access := kubeconfigWant{Name: g.Cluster.Name, Endpoint: g.endpoint(), Rolls: map[string]int{}}
	for _, n := range g.Plan.Nodes {
		if n.IsServer() {
			access.Rolls[n.Name] = n.Turn.Roll
		}
	}
	// A destroy deletes this first, so protecting it stops one before any VM is gone.
	exported := kubeconfig.Register(g.Scope, "kubeconfig", access, servers, step.After(rostered.Resource), protect)
	return Result{Endpoint: access.Endpoint, Kubeconfig: exported.Got, Hosts: g.hosts}
}

func (g *Graph) node(n *plan.Node, chartered pulumi.Resource) {
	host := NewHost(n.Name, n.Turn, n.Network, g.Cluster.SSH.User, g.Credentials)
	servers := g.serversAfter(n.After)

	// A node that is in nobody's way is made side by side with the others, and waits only to join.
	using, order := pulumix.Val(turnUsing{}), []pulumi.ResourceOption{step.After(chartered)}
	if n.Was.Born() && n.Busy() {
		order = append(order, g.after(n.After))
	}
	if n.GoesDown() && g.Plan.Founded && !slices.Contains(g.Plan.Evicted(), n.Name) {
		leaving := g.departure(n.Name, n.Health, n.Pool, n.Fresh())
		using = pulumix.Apply(servers, func(servers Servers) turnUsing { return turnUsing{Departure: &leaving, Servers: servers} })
	}
	turned := turn.Register(g.Scope, n.Name, n.Turn, using, order...)

	machine := g.Machine(n, host.Host, turned.Resource)
	installed := g.install(n, host, machine)

	arriving := pulumix.Apply2(machine, servers, func(pinned shell.Host, servers Servers) arrival {
		return arrival{
			Host: Host{pinned, host.Server}, Servers: servers,
			Founds: g.Plan.Founds(n), WaitFor: n.Pool.WaitFor, Timeout: time.Duration(n.Pool.ReadyTimeout),
		}
	})
	g.members[n.Name] = member.Register(g.Scope, n.Name, n.Member, arriving, step.After(installed), g.after(n.After)).Resource
	g.hosts[n.Name], g.servers[n.Name] = machine, n.IsServer()
}

func (g *Graph) after(names []string) pulumi.ResourceOption {
	var members []pulumi.Resource
	for _, name := range names {
		members = append(members, g.members[name])
	}
	return step.After(members...)
}

// survivors are the servers in service when the run begins: the healthy first, and those that will go last.
func (g *Graph) survivors() Servers {
	var best, rest Servers
	for _, n := range g.Plan.Nodes {
		switch {
		case !n.IsServer() || !n.Was.Joined():
		case n.Health == plan.Up && !n.Fresh():
			best = append(best, g.Known[n.Name])
		default:
			rest = append(rest, g.Known[n.Name])
		}
	}
	for _, leaver := range g.Plan.Leavers {
		if leaver.Was.IsServer() && leaver.Was.Joined() {
			rest = append(rest, g.Known[leaver.Name])
		}
	}
	return append(best, rest...).without(g.Plan.Evicted()...)
}

// serversAfter are the servers in service once the named nodes are.
func (g *Graph) serversAfter(names []string) pulumix.Output[Servers] {
	servers := pulumix.Val(g.survivors())
	for _, n := range g.Plan.Nodes {
		if g.servers[n.Name] && n.Busy() && slices.Contains(names, n.Name) {
			servers = pulumix.Apply2(servers, g.hosts[n.Name], func(servers Servers, host shell.Host) Servers { return servers.with(Host{host, true}) })
		}
	}
	return servers
}

func (g *Graph) departure(name string, health plan.Health, pool spec.Pool, retire bool) departure {
	return departure{
		Host: g.Known[name], Drain: health != plan.Down, Alive: health == plan.Up, Retire: retire,
		DrainTimeout: time.Duration(cmp.Or(pool.DrainTimeout, spec.DefaultTimeout)),
		Timeout:      time.Duration(cmp.Or(pool.ReadyTimeout, spec.DefaultTimeout)),
	}
}

func (g *Graph) leavers() (leavers []leaver) {
	for _, l := range g.Plan.Leavers {
		if g.Plan.Founded && l.Was.Born() && !slices.Contains(g.Plan.Evicted(), l.Name) {
			pool := g.Cluster.Pools[l.Was.Turn.Pool] // It may be gone, and its settings with it.
			leavers = append(leavers, leaver{g.departure(l.Name, l.Health, pool, true), pool.WaitFor})
		}
	}
	return leavers
}

// endpoint stays with one server for as long as that is wanted, unless the API has an address of its own.
func (g *Graph) endpoint() string {
	if own := cmp.Or(g.Cluster.API.Hostname, g.Cluster.API.VIP); own != "" {
		return apiURL(own)
	}
	var choices []string
	for _, n := range g.Plan.Nodes {
		if n.IsServer() {
			choices = append(choices, apiURL(n.Address))
		}
	}
	if slices.Contains(choices, g.Memory.endpoint) {
		return g.Memory.endpoint
	}
	return choices[0]
}
