package doctor

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/template"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// guest is a node or a template, as far as it takes up a host.
type guest struct {
	vmID                          int
	host, datastore, resourcePool string
	networks                      []spec.Network
	// dataStores hold its data disks, and mappings its PCI devices.
	dataStores, mappings []string
	// builds says that its host downloads the cloud image.
	builds bool
	// disk and memory are what it takes beyond what it has now.
	disk   spec.GiB
	memory spec.MiB
}

// plan makes the plans that `pulumi up` would, and reports what they refuse: taken VMIDs above all.
func (e *checker) plan(ctx context.Context, stored state.Stack) bool {
	var problems spec.Problems
	history := template.LoadHistory(stored, state.TemplateToken, e.stack, &problems)
	for _, name := range slices.Sorted(maps.Keys(e.stack.Templates)) {
		t, prior := e.stack.Templates[name], history.Prior(name)
		if !t.Built() {
			continue
		}
		_, err := template.NewPlan(ctx, e.conn, prior, e.stack, name, &problems)
		if e.Fail(Problem, "plan", cmp.Or(prior.Err(), err)) {
			return false
		}
		e.addTemplate(t)
	}
	built := len(e.guests)
	nodes, planned := e.planNodes(ctx, stored, &problems)
	if !planned {
		return false
	}
	for _, n := range proxmox.Nodes(nodes) {
		e.addNode(ctx, n, &problems)
	}
	if !e.Fail(Problem, "plan", problems.Err()) {
		e.add(OK, "plan",
			"each of %d nodes, machines and templates has its place, and no edit is refused", len(nodes)+built)
	}
	return true
}

// planNodes gives the cluster's nodes and the plain machines, and says whether they could be planned.
func (e *checker) planNodes(
	ctx context.Context, stored state.Stack, problems *spec.Problems,
) (nodes []*plan.Node, planned bool) {
	drivers := platform.NewDrivers(e.stack, os.Getenv)
	proxmox.DriverIn(drivers).UseConnection(e.conn)
	var options observe.Options
	if e.stack.Cluster != nil {
		cluster, err := observe.LoadCluster(stored.Of(state.ClusterToken, state.ClusterName), e.stack, drivers)
		if e.Fail(Problem, "plan", err) || e.Fail(Problem, "plan", cluster.Observe(ctx)) {
			return nil, false
		}
		result := cluster.Plan(ctx, options, problems)
		for _, warning := range result.Warnings() {
			e.add(Warning, "plan", "%s", warning)
		}
		nodes = result.Nodes
	} else {
		observe.RefuseWithoutCluster(stored, problems)
	}
	machines, err := observe.LoadGroup(stored, e.stack, drivers)
	if e.Fail(Problem, "plan", err) || e.Fail(Problem, "plan", machines.Observe(ctx)) {
		return nil, false
	}
	return append(nodes, machines.PlanMachines(ctx, options, problems)...), true
}

func (e *checker) addTemplate(t spec.Template) {
	home := cmp.Or(t.Host, e.conn.Inventory.VMs[t.VMID].Host, e.stack.Proxmox.Hosts[0])
	editions := map[string]int{home: t.VMID}
	maps.Copy(editions, t.Copies)
	for _, host := range slices.Sorted(maps.Keys(editions)) {
		g := guest{
			vmID: editions[host], host: host, datastore: t.Datastore,
			networks: []spec.Network{e.stack.Networks[t.Network]}, builds: host == home,
		}
		if _, built := e.conn.Inventory.VMs[g.vmID]; !built {
			g.disk = t.Disk
		}
		e.guests = append(e.guests, g)
	}
}

func (e *checker) addNode(ctx context.Context, n *plan.Node, problems *spec.Problems) {
	g := guest{
		vmID: n.VMID, host: n.Host, datastore: n.Datastore, resourcePool: n.Pool.ResourcePool, mappings: n.Pool.PCI,
		disk: n.Disk, memory: n.Memory,
	}
	g.builds = n.ISO == "" && n.Template.OnlyImage()
	for _, link := range n.Links {
		g.networks = append(g.networks, link.On)
	}
	for _, disk := range n.Disks {
		g.dataStores = append(g.dataStores, disk.Datastore)
	}
	if n.Machine.Presence == plan.Owned && n.Was.Boot != nil {
		has := n.Was.Boot.Hardware
		g.disk = max(0, n.Disk-has.Disk)
		if !n.Machine.Stopped {
			g.memory = max(0, n.Memory-has.Memory)
		}
	}
	e.guests = append(e.guests, g)
	if n.Machine.Presence != plan.Absent {
		return
	}
	// A run finds a VM that the login may not audit only when it claims the VMID.
	if taken, err := e.conn.Client.Taken(ctx, n.VMID); !e.Fail(Problem, "plan", err) && taken {
		problems.Add(n.VMIDPath(),
			"%s would have VMID %d, which is taken by a VM that this login may not audit; choose a free VMID", n.Name,
			n.VMID)
	}
}
