package observe

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Cluster is what is known of one cluster.
type Cluster struct {
	*Machines
	Record cluster.Record
	// Uploads and AddonSet are filled in by Plan.
	Uploads  map[string]guest.Uploads
	AddonSet addon.Set

	inspected bool
	// warnings are those of Inspect.
	warnings []string
	// recordedToken is the server token in state, if the servers have a newer one.
	recordedToken spec.Secret
}

// LoadCluster reads a cluster's records from its prior state. The stack must have a cluster. With an error, it still
// returns as much as could be read.
func LoadCluster(prior *state.Prior, stack spec.Stack, drivers platform.Drivers) (*Cluster, error) {
	record := cluster.Load(prior)
	key := cmp.Or(record.Credentials.PrivateKey, stack.Cluster.SSH.PrivateKey, prior.Inherited.Key,
		generatedKey(prior, stack.Cluster.Rotate))
	machines := &Machines{Declared: config.Nodes(stack), stack: stack, drivers: drivers, prior: prior, key: key}
	machines.load(record.Nodes)
	c := &Cluster{Record: record, Machines: machines}
	c.Cluster = record.Cluster
	return c, prior.Err()
}

// RefuseWithoutCluster adds a problem if state still has nodes. Call it for a stack that declares no cluster.
func RefuseWithoutCluster(stored state.Stack, problems *spec.Problems) {
	if nodes := len(cluster.Load(stored.Of(state.ClusterToken, state.ClusterName)).Nodes); nodes > 0 {
		problems.Add("cluster",
			"is missing, which would erase all %d nodes; put k3s:cluster back, or run `pulumi destroy`", nodes)
	}
}

// BootedHosts returns the nodes that have booted and have a login, by name.
func (c *Cluster) BootedHosts() map[string]k3s.Host {
	known := map[string]k3s.Host{}
	for name, login := range c.Logins {
		known[name] = k3s.NewHost(login, *c.Records[name].Drain)
	}
	return known
}

// Health asks the servers that work for the cluster's health.
func (c *Cluster) Health(ctx context.Context, planned *plan.Plan) (plan.ClusterHealth, error) {
	var working k3s.Servers
	known := c.BootedHosts()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		was := planned.Was(name)
		if was.IsServer() && was.Seen != nil && was.Seen.Working && !planned.IsOutside(name, was) {
			working = append(working, known[name])
		}
	}
	return k3s.ClusterHealth(ctx, working)
}

// Inspect checks whether the existing machines that are about to become nodes are fit for that. It also finds those
// that are nodes already, although state lacks them. Plan calls it, unless that was done.
func (c *Cluster) Inspect(ctx context.Context, options Options, problems *spec.Problems) {
	if c.inspected {
		return
	}
	c.inspected = true
	for _, driver := range c.drivers {
		if inspector, inspects := driver.(platform.Inspector); inspects {
			found := inspector.Inspect(ctx, c.For(driver), &c.Facts, options.HasPrerequisites,
				options.Preview, problems)
			c.warnings = append(c.warnings, found...)
		}
	}
	c.reconcile()
	c.readStatuses(ctx)
}

// FindLost fills in Lost: the servers on existing machines that the stack removes or rebuilds, and that do not answer.
// Unlike for a VM, no platform can tell that such a machine is gone.
func (c *Cluster) FindLost(ctx context.Context) {
	c.Lost = map[string]bool{}
	for name, host := range c.BootedHosts() {
		stays := slices.ContainsFunc(c.Declared, func(n config.Node) bool { return n.Name == name && !c.NeedsDisk(n) })
		c.Lost[name] = host.Server && !c.Records[name].IsVM() && !stays && !host.Answers(ctx)
	}
}

// loadFiles reads the local files that the cluster names. It must run after Inspect, which finds out each existing
// machine's CPU architecture.
func (c *Cluster) loadFiles(login spec.Proxmox, problems *spec.Problems) {
	c.Pins = c.Record.Pins(c.stack.Cluster)
	c.AddonSet, c.Uploads = addon.Load(c.stack, login, c.Pins, problems), map[string]guest.Uploads{}
	c.Addons, c.Charts = c.AddonSet.Digest(), c.AddonSet.Charts()
	cache := guest.FileCache{}
	for _, n := range c.Declared {
		info, needsDisk := c.HostInfo[n.Name]
		if placement := c.Records[n.Name].Placement; placement != nil && !needsDisk {
			info = placement.HostInfo
		}
		c.Uploads[n.Name], c.LocalFiles[n.Name] = k3s.LocalFiles(c.stack.Cluster, n, info.Arch, cache, problems)
	}
}
