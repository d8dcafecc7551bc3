// Package k3s runs K3s on machines that something else makes. Of a machine it knows only how to log in.
//
// A cluster is a charter, then for each node a turn, the machine, an install Command and a member, then
// a roster, a kubeconfig and the add-ons. A node's turn waits for the members that the plan puts before it.
package k3s

import (
	"cmp"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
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
	// Makers register the machines of each platform.
	Makers map[spec.Platform]guest.Maker
	// Keep holds on to the claim of a removed node.
	Keep func(scope *step.Scope, name string, after pulumi.Resource)
	// Uploads are the files of each node.
	Uploads         map[string]guest.Uploads
	Addons, KubeVIP addon.Set
	// Reset is the unfinished first half of a restore, if there is one.
	Reset *Reset

	members map[string]pulumi.Resource
	hosts   map[string]pulumix.Output[Host]
	booted  map[string]pulumix.Output[guest.Booted]
}

// Result is what a cluster gives its user.
type Result struct {
	Endpoint   string
	Kubeconfig pulumix.Output[string]
	Booted     map[string]pulumix.Output[guest.Booted]
}

// Register registers the whole cluster.
func (g *Graph) Register() Result {
	g.members, g.hosts, g.booted = map[string]pulumi.Resource{}, map[string]pulumix.Output[Host]{}, map[string]pulumix.Output[guest.Booted]{}
	protect := pulumi.Protect(g.Cluster.Protect)

	using := charterUsing{Credentials: g.Credentials, Servers: g.survivors(), Snapshot: g.Plan.Snapshot, Quorum: g.Plan.Quorum}
	if g.Plan.Founded {
		using.Reset = g.Reset
	}
	for _, name := range g.Plan.Evicted() {
		using.Dead = append(using.Dead, g.departure(name, plan.Down, spec.Pool{}, true))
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

	away := map[string]string{}
	for _, l := range g.Plan.Away() {
		away[l.Name] = g.Plan.Charter.Removed[l.Name]
		g.Keep(g.Scope, l.Name, turn.Keep(g.Scope, g.Memory.past, l.Name, chartered.Resource))
	}

	want := rosterWant{Generation: g.Plan.Charter.Generation, VIP: g.KubeVIP.Digest()}
	servers, leavers := g.serversAfter(all), g.leavers()
	rostered := roster.Register(g.Scope, "roster", want, pulumix.Apply(servers, func(servers Servers) rosterUsing {
		return rosterUsing{Servers: servers, Nodes: all, Leavers: leavers, Away: away, KubeVIP: g.KubeVIP, Address: g.Cluster.API.VIP}
	}), step.After(g.membersOf(all)...))

	access := kubeconfigWant{Name: g.Cluster.Name, Endpoint: g.endpoint(), Rolls: map[string]int{}, Epoch: g.Plan.Charter.Epoch}
	for _, n := range g.Plan.Nodes {
		if n.IsServer() {
			access.Rolls[n.Name] = n.Turn.Roll
		}
	}
	exported := kubeconfig.Register(g.Scope, "kubeconfig", access, servers, step.After(rostered.Resource))

	// Add-ons come after the kubeconfig, which it takes to look into one that fails. A destroy deletes
	// them first, so protecting them stops one before any VM is gone.
	edition := addonsWant{Edition: g.Plan.Charter.Addons.Number, Epoch: g.Plan.Charter.Epoch, Each: g.Addons.Summaries()}
	addons.Register(g.Scope, "addons", edition, pulumix.Apply(servers, func(servers Servers) addonsUsing {
		return addonsUsing{Servers: servers, Addons: g.Addons.Keyed(g.Credentials.ServerToken)}
	}), step.After(exported.Resource), protect)
	return Result{Endpoint: access.Endpoint, Kubeconfig: exported.Got, Booted: g.booted}
}

func (g *Graph) node(n *plan.Node, chartered pulumi.Resource) {
	host := NewHost(guest.Login(n.Node, g.Credentials.PrivateKey), n.Turn)
	servers := g.serversAfter(n.After)

	// A node that is in nobody's way is made side by side with the others, and waits only to join.
	using, order := pulumix.Val(turnUsing{}), []pulumi.ResourceOption{step.After(chartered)}
	if n.Was.Born() && n.Busy() {
		order = append(order, g.behind(n.After))
	}
	if n.GoesDown() && g.Plan.Founded && !slices.Contains(g.Plan.Evicted(), n.Name) {
		leaving := g.departure(n.Name, n.Health, n.Pool, n.Fresh())
		using = pulumix.Apply(servers, func(servers Servers) turnUsing { return turnUsing{Departure: &leaving, Servers: servers} })
	}
	turned := turn.Register(g.Scope, n.Name, n.Turn, using, order...)

	booted := g.Makers[n.Pool.Platform](g.Scope, n, host.Host, turned.Resource)
	machine := pulumix.Apply(booted, func(b guest.Booted) Host { return NewHost(b.Complete(host.Host), n.Turn) })
	var ready []pulumi.Resource
	if n.Turn.Setup.Number > 0 { // Once a node has had a setup, it keeps the step that takes that back.
		login := pulumix.Apply(machine, func(h Host) shell.Host { return h.Host })
		outfit := guest.Outfit{Uploads: g.Uploads[n.Name], Proxy: resolve.NodeEnvironment(g.Cluster)}
		var earlier []string
		if n.SetsUp() {
			earlier = n.After
		}
		ready = append(ready, guest.Setup(g.Scope, n, login, outfit, g.behind(earlier)).Resource)
	}
	ready = append(ready, g.install(n, host, machine, step.After(ready...)))
	if g.Plan.Adopts && n.IsServer() {
		want := bondWant{Incarnation: n.Slot.Incarnation, Login: plan.Digest(host)}
		ready = append(ready, bond.Register(g.Scope, n.Name, want, machine, step.After(ready...)).Resource)
	}

	arriving := arrival{
		Was: n.Was.Member, Busy: n.Busy(), Cluster: g.Cluster.Name, Shared: g.Plan.Adopts, WaitFor: n.Pool.WaitFor, Timeout: time.Duration(n.Pool.ReadyTimeout),
	}
	if g.Plan.Founds(n) {
		arriving.Founding = &founding{
			Join: g.Cluster.Join, AgentToken: g.Credentials.AgentToken, Others: g.bystanders(), Addons: g.Addons.Bootstrap().Keyed(g.Credentials.ServerToken),
		}
		if g.Reset != nil {
			arriving.Founding.Join, arriving.Founding.Reset = nil, g.Reset
		}
	}
	g.members[n.Name] = member.Register(g.Scope, n.Name, n.Member, pulumix.Apply2(machine, servers, func(host Host, servers Servers) arrival {
		arriving.Host, arriving.Servers = host, servers
		return arriving
	}), step.After(ready...), g.behind(n.After)).Resource
	g.hosts[n.Name], g.booted[n.Name] = machine, booted
}

// behind waits for other nodes, in an order that the next run may not have.
func (g *Graph) behind(names []string) pulumi.ResourceOption {
	return g.Scope.Behind(g.membersOf(names)...)
}

func (g *Graph) membersOf(names []string) (members []pulumi.Resource) {
	for _, name := range names {
		members = append(members, g.members[name])
	}
	return members
}

// survivors are the servers in service when the run begins: the healthy first, and those that will go last.
func (g *Graph) survivors() Servers {
	var best, rest Servers
	for _, n := range g.Plan.Nodes {
		switch {
		case !n.IsServer() || !n.Was.Joined() || g.Plan.Apart(n.Name, n.Was):
		case n.Health == plan.Up && !n.Fresh():
			best = append(best, g.Known[n.Name])
		default:
			rest = append(rest, g.Known[n.Name])
		}
	}
	for _, leaver := range g.Plan.Leavers {
		if leaver.Was.IsServer() && leaver.Was.Joined() && !g.Plan.Apart(leaver.Name, leaver.Was) {
			rest = append(rest, g.Known[leaver.Name])
		}
	}
	return append(best, rest...).without(g.Plan.Evicted()...)
}

// bystanders are the servers that have booted, and keep their disks while another founds the cluster.
func (g *Graph) bystanders() (servers Servers) {
	for _, n := range g.Plan.Nodes {
		if n.IsServer() && n.Was.Seen != nil && !n.Fresh() && !g.Plan.Founds(n) {
			servers = append(servers, g.Known[n.Name])
		}
	}
	return servers
}

// serversAfter are the servers in service once the named nodes are.
func (g *Graph) serversAfter(names []string) pulumix.Output[Servers] {
	servers := pulumix.Val(g.survivors())
	for _, n := range g.Plan.Nodes {
		if n.IsServer() && n.Busy() && slices.Contains(names, n.Name) {
			servers = pulumix.Apply2(servers, g.hosts[n.Name], Servers.with)
		}
	}
	return step.Detach(servers)
}

func (g *Graph) departure(name string, health plan.Health, pool spec.Pool, retire bool) departure {
	was := g.Plan.Was(name)
	host := cmp.Or(g.Known[name], NewHost(shell.Host{Name: name}, *was.Turn)) // State may know no more of it.
	return departure{
		Host: host, Apart: g.Plan.Apart(name, was),
		Cluster: g.Cluster.Name, Drain: health != plan.Down, Alive: health == plan.Up, Retire: retire, Shared: g.Plan.Adopts,
		DrainTimeout: time.Duration(cmp.Or(pool.DrainTimeout, resolve.DefaultTimeout)),
		Timeout:      time.Duration(cmp.Or(pool.ReadyTimeout, resolve.DefaultTimeout)),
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
			choices = append(choices, apiURL(guest.Login(n.Node, "").Address))
		}
	}
	if slices.Contains(choices, g.Memory.endpoint) {
		return g.Memory.endpoint
	}
	return choices[0]
}
