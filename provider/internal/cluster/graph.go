package cluster

import (
	"cmp"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Graph turns a plan into Pulumi resources.
type Graph struct {
	Scope       *resource.Scope
	Cluster     *spec.Cluster
	Credentials k3s.Credentials
	Owner       string
	Plan        *plan.Plan
	Record      Record
	// BootedHosts has the nodes that have booted, as earlier runs left them.
	BootedHosts map[string]k3s.Host
	// Registrars register the machines of each platform.
	Registrars map[spec.Platform]platform.Registrar
	// KeepClaim registers the claim of a removed node as state has it, so that Pulumi does not delete it.
	KeepClaim func(scope *resource.Scope, name string, after pulumi.Resource)
	// Uploads are the files of each node.
	Uploads         map[string]guest.Uploads
	Addons, KubeVIP addon.Set
	// Reset is set if a restore was cut off before its server had the snapshot. The run finishes that first.
	Reset *k3s.Reset

	ready  map[string]pulumi.Resource
	hosts  map[string]pulumix.Output[k3s.Host]
	booted map[string]pulumix.Output[guest.Booted]
}

// Result has the outputs of a cluster.
type Result struct {
	Endpoint   string
	Kubeconfig pulumix.Output[string]
	Booted     map[string]pulumix.Output[guest.Booted]
	// Last is the resource that runs after all others.
	Last pulumi.Resource
}

// Register registers the whole cluster.
func (g *Graph) Register() Result {
	g.ready = map[string]pulumi.Resource{}
	g.hosts = map[string]pulumix.Output[k3s.Host]{}
	g.booted = map[string]pulumix.Output[guest.Booted]{}
	protect := pulumi.Protect(g.Cluster.Protect)

	stateSaved := clusterState.Register(g.Scope, "state", g.Plan.Cluster, pulumix.Val(g.stateParams()), protect,
		g.Scope.Prerequisites)

	var all []string
	// The key is exported last, so a rotation that was interrupted has left the old one there.
	g.Scope.Idle = g.Plan.Idle() && g.Record.prior.Exported("sshPrivateKey") == string(g.Credentials.PrivateKey)
	for _, n := range g.Plan.Nodes {
		g.node(n, stateSaved.Resource)
		all = append(all, n.Name)
	}
	g.Scope.Idle = false

	away := map[string]string{}
	for _, removed := range g.Plan.Away() {
		away[removed.Name] = g.Plan.Cluster.Removed[removed.Name]
		g.KeepClaim(g.Scope, removed.Name, nodeDrain.Keep(g.Scope, g.Record.prior, removed.Name, stateSaved.Resource))
	}

	want := removalSpec{Generation: g.Plan.Cluster.Generation, VIP: g.KubeVIP.Digest()}
	servers, removedNodes := g.serversAfter(all), g.removedNodes()
	removal := nodeRemoval.Register(g.Scope, "removal", want,
		pulumix.Apply(servers, func(servers k3s.Servers) removalParams {
			return removalParams{
				Servers: servers, Nodes: all, RemovedNodes: removedNodes, Away: away, KubeVIP: g.KubeVIP,
				Address: g.Cluster.API.VIP,
			}
		}), resource.After(g.readyOf(all)...))

	wantKubeconfig := kubeconfigSpec{
		Name: g.Cluster.Name, Endpoint: g.endpoint(), Rollouts: map[string]int{},
		RestoreGeneration: g.Plan.Cluster.RestoreGeneration,
		Renewals:          renewals(kubeconfig.Last(g.Record.prior, "kubeconfig"), g.Plan.Nodes),
	}
	for _, n := range g.Plan.Nodes {
		if n.IsServer() {
			wantKubeconfig.Rollouts[n.Name] = n.Drain.Rollout
		}
	}
	exported := kubeconfig.Register(g.Scope, "kubeconfig", wantKubeconfig, servers, resource.After(removal.Resource))

	// Add-ons come after the kubeconfig, because the user needs it to debug an add-on that fails. A destroy deletes
	// them first, so protecting them stops a destroy before any VM is gone.
	wantAddons := addonsSpec{
		Revision: g.Plan.Cluster.Addons.Number, RestoreGeneration: g.Plan.Cluster.RestoreGeneration,
		Each: g.Addons.Summaries(), Parts: g.Addons.NextParts(g.Record.Addons, g.Record.AddonParts),
	}
	applied := addons.Register(g.Scope, "addons", wantAddons,
		pulumix.Apply(servers, func(servers k3s.Servers) addonsParams {
			return addonsParams{Servers: servers, Addons: g.Addons.WithSecrets(g.Credentials.FirstToken())}
		}), resource.After(exported.Resource), protect)
	return Result{
		Endpoint: wantKubeconfig.Endpoint, Kubeconfig: exported.Status, Booted: g.booted, Last: applied.Resource,
	}
}

// node registers the chain of resources of one node.
func (g *Graph) node(n *plan.Node, stateSaved pulumi.Resource) {
	host := k3s.NewHost(guest.Login(n.Node, g.Credentials.PrivateKey), n.Drain)
	servers, leavesAfter := g.serversAfter(n.After), n.After
	if n.LeavesAfter != nil {
		leavesAfter = n.LeavesAfter
	}

	// Only a node that has booted waits for other nodes here. New nodes are created in parallel, and wait only to join.
	params, order := pulumix.Val(drainParams{}), []pulumi.ResourceOption{resource.After(stateSaved)}
	if n.Was.Booted() && (n.NeedsRollout() || n.Moves() || n.Stops()) {
		order = append(order, g.waitFor(leavesAfter))
	}
	if n.GoesDown() && g.Plan.Bootstrapped && !slices.Contains(g.Plan.Evicted(), n.Name) {
		leave := g.leave(n.Name, n.Health, n.Pool, n.NeedsDisk() && !n.KeepsCluster() || n.RejoinsEtcd())
		// A server that does not answer is one whose earlier change of address is not finished, and has done this.
		leave.Resets = n.OnlyServer && n.Renumbers() && n.Was.Seen != nil
		params = pulumix.Apply(g.serversAfter(leavesAfter), func(servers k3s.Servers) drainParams {
			return drainParams{Leave: &leave, Servers: servers}
		})
	}
	if n.Stops() && n.Was.Seen != nil {
		params = pulumix.Val(drainParams{Halt: new(g.BootedHosts[n.Name])})
	}
	drained := nodeDrain.Register(g.Scope, n.Name, n.Drain, params, order...)

	booted := g.Registrars[n.Pool.Platform](g.Scope, n, host.Host, drained.Resource)
	machine := pulumix.Apply(booted, func(b guest.Booted) k3s.Host {
		return k3s.NewHost(b.Complete(host.Host), n.Drain)
	})
	login := pulumix.Apply(machine, func(h k3s.Host) ssh.Host { return h.Host })
	var ready []pulumi.Resource
	// A node that has ever had a setup keeps its NodeSetup, which undoes what is no longer declared.
	if n.Drain.Setup.Number > 0 {
		inputs := guest.SetupInputs{Uploads: g.Uploads[n.Name], Proxy: config.NodeEnvironment(g.Cluster)}
		var earlier []string
		if n.NeedsSetup() {
			earlier = n.After
		}
		ready = append(ready, guest.Setup(g.Scope, n, login, inputs, g.waitFor(earlier)).Resource)
	}
	ready = append(ready, g.install(n, host, login, resource.After(ready...)))
	if g.Plan.JoinsExisting && n.IsServer() {
		want := membershipSpec{DiskGeneration: n.Placement.DiskGeneration, Login: state.Digest(host)}
		if g.Owner != state.Lineage(g.Owner) {
			want.Adopter = g.Owner
		}
		membership := etcdMembership.Register(g.Scope, n.Name, want, machine, resource.After(ready...))
		ready = append(ready, membership.Resource)
	}

	join := k3s.Join{
		Was: n.Was.Ready, Restart: n.NeedsRollout(), Cluster: g.Cluster.Name, JoinsExisting: g.Plan.JoinsExisting,
		WaitFor: n.Pool.WaitFor, Timeout: time.Duration(n.Pool.ReadyTimeout),
		CloudController: g.Cluster.Cloud.Controller, ConfigHash: n.Drain.ConfigHash, Format: n.Drain.Format,
		NeedsPeers: n.IsServer() && g.Plan.Bootstrapped && n.GoesDown() && n.Health == plan.Up,
		OnlyServer: n.OnlyServer,
	}
	if g.Plan.AppliesAddons(n) {
		join.Addons = g.bootstrapAddons()
	}
	if g.Plan.Bootstraps(n) {
		join.Bootstrap = &k3s.Bootstrap{
			Join: g.Cluster.Join, AgentToken: g.Credentials.AgentToken, Others: g.otherServers(),
		}
		if g.Reset != nil {
			join.Bootstrap.Join, join.Bootstrap.Reset = nil, g.Reset
		}
	}
	g.ready[n.Name] = nodeReady.Register(g.Scope, n.Name, n.Ready,
		pulumix.Apply2(machine, servers, func(host k3s.Host, servers k3s.Servers) k3s.Join {
			join.Host, join.Servers = host, servers
			return join
		}), resource.After(ready...), g.waitFor(n.After)).Resource
	g.hosts[n.Name], g.booted[n.Name] = machine, booted
}

func (g *Graph) bootstrapAddons() addon.Set {
	return g.Addons.Bootstrap().WithSecrets(g.Credentials.FirstToken())
}

// waitFor waits until the named nodes are Ready. It records no dependency unless one of them failed, because the next
// run may have another order.
func (g *Graph) waitFor(names []string) pulumi.ResourceOption {
	return g.Scope.WaitFor(g.readyOf(names)...)
}

func (g *Graph) readyOf(names []string) (resources []pulumi.Resource) {
	for _, name := range names {
		resources = append(resources, g.ready[name])
	}
	return resources
}

// serversAtStart returns the servers that are in the cluster when the run begins. Healthy servers that keep their disks
// come first, and servers that will be removed come last.
func (g *Graph) serversAtStart() k3s.Servers {
	var best, rest k3s.Servers
	for _, n := range g.Plan.Nodes {
		switch {
		case !n.IsServer() || !n.Was.Joined() || g.Plan.IsOutside(n.Name, n.Was):
		case n.Health == plan.Up && !n.NeedsDisk():
			best = append(best, g.BootedHosts[n.Name])
		default:
			rest = append(rest, g.BootedHosts[n.Name])
		}
	}
	for _, removed := range g.Plan.RemovedNodes {
		if removed.Was.IsServer() && removed.Was.Joined() && !g.Plan.IsOutside(removed.Name, removed.Was) {
			rest = append(rest, g.BootedHosts[removed.Name])
		}
	}
	return append(best, rest...).Without(g.Plan.Evicted()...)
}

// otherServers returns the servers that answered and keep their disks, without the bootstrap server.
func (g *Graph) otherServers() (servers k3s.Servers) {
	for _, n := range g.Plan.Nodes {
		if n.IsServer() && n.Was.Seen != nil && !n.NeedsDisk() && !g.Plan.Bootstraps(n) {
			servers = append(servers, g.BootedHosts[n.Name])
		}
	}
	return servers
}

// serversAfter returns the servers that are in service once the named nodes are Ready.
func (g *Graph) serversAfter(names []string) pulumix.Output[k3s.Servers] {
	servers := pulumix.Val(g.serversAtStart())
	for _, n := range g.Plan.Nodes {
		if n.IsServer() && n.NeedsRollout() && slices.Contains(names, n.Name) {
			servers = pulumix.Apply2(servers, g.hosts[n.Name], k3s.Servers.With)
		}
	}
	return resource.Detach(servers)
}

// leave describes how a node is taken out of service. With remove, it is also taken out of the cluster.
func (g *Graph) leave(name string, health plan.NodeHealth, pool spec.Pool, remove bool) k3s.Leave {
	was := g.Plan.Was(name)
	// State may have nothing but the NodeDrain of this node.
	host := cmp.Or(g.BootedHosts[name], k3s.NewHost(ssh.Host{Name: name}, *was.Drain))
	return k3s.Leave{
		Host: host, Outside: g.Plan.IsOutside(name, was),
		Cluster: g.Cluster.Name, Drain: health != plan.Down, Alive: health == plan.Up, Remove: remove,
		JoinsExisting: g.Plan.JoinsExisting,
		DrainTimeout:  time.Duration(cmp.Or(pool.DrainTimeout, config.DefaultTimeout)),
		Timeout:       time.Duration(cmp.Or(pool.ReadyTimeout, config.DefaultTimeout)),
	}
}

func (g *Graph) removedNodes() (removedNodes []removedNode) {
	for _, removed := range g.Plan.RemovedNodes {
		if g.Plan.Bootstrapped && removed.Was.Booted() && !slices.Contains(g.Plan.Evicted(), removed.Name) {
			// The pool may no longer be declared, and then the defaults apply.
			pool := g.Cluster.Pools[removed.Was.Drain.Pool]
			leave := g.leave(removed.Name, removed.Health, pool, true)
			removedNodes = append(removedNodes, removedNode{leave, pool.WaitFor})
		}
	}
	return removedNodes
}
