package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/template"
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
func (e *exam) plan(ctx context.Context, state step.State) bool {
	var problems spec.Problems
	history := template.Recall(state, facts.TemplateToken, e.stack, &problems)
	for _, name := range slices.Sorted(maps.Keys(e.stack.Templates)) {
		t, past := e.stack.Templates[name], history.Past(name)
		if !t.Built() {
			continue
		}
		_, err := template.NewPlan(ctx, e.site, past, e.stack, name, &problems)
		if e.Fail(Problem, "plan", cmp.Or(past.Err(), err)) {
			return false
		}
		e.addTemplate(t)
	}
	built := len(e.guests)
	nodes, planned := e.planNodes(ctx, state, &problems)
	if !planned {
		return false
	}
	for _, n := range nodes {
		if n.On(spec.PlatformProxmox) {
			e.addNode(ctx, n, &problems)
		}
	}
	if !e.Fail(Problem, "plan", problems.Err()) {
		e.add(OK, "plan", "each of %d nodes, machines and templates has its place, and no edit is refused", len(nodes)+built)
	}
	return true
}

// planNodes gives the cluster's nodes and the plain machines, and says whether they could be planned.
func (e *exam) planNodes(ctx context.Context, state step.State, problems *spec.Problems) (nodes []*plan.Node, planned bool) {
	proxmox := func() (pve.Site, error) { return e.site, nil } //nolint:unparam // The site has been visited.
	inquiry := facts.Inquiry{Login: e.login}
	if e.stack.Cluster != nil {
		cluster, err := facts.Recall(state.Of(facts.ClusterToken, facts.ClusterName), e.stack)
		if e.Fail(Problem, "plan", err) || e.Fail(Problem, "plan", cluster.Observe(ctx, proxmox)) {
			return nil, false
		}
		outlook := cluster.Plan(ctx, inquiry, problems)
		for _, warning := range outlook.Warnings() {
			e.add(Warning, "plan", "%s", warning)
		}
		nodes = outlook.Nodes
	} else {
		facts.RefuseWithoutCluster(state, problems)
	}
	fleet, err := facts.RecallGroup(state, e.stack)
	if e.Fail(Problem, "plan", err) || e.Fail(Problem, "plan", fleet.Observe(ctx, proxmox)) {
		return nil, false
	}
	return append(nodes, fleet.PlanMachines(ctx, inquiry, problems)...), true
}

func (e *exam) addTemplate(t spec.Template) {
	home := cmp.Or(t.Host, e.site.Inventory.VMs[t.VMID].Host, e.stack.Proxmox.Hosts[0])
	editions := map[string]int{home: t.VMID}
	maps.Copy(editions, t.Copies)
	for _, host := range slices.Sorted(maps.Keys(editions)) {
		g := guest{vmID: editions[host], host: host, datastore: t.Datastore, networks: []spec.Network{e.stack.Networks[t.Network]}, builds: host == home}
		if _, built := e.site.Inventory.VMs[g.vmID]; !built {
			g.disk = t.Disk
		}
		e.guests = append(e.guests, g)
	}
}

func (e *exam) addNode(ctx context.Context, n *plan.Node, problems *spec.Problems) {
	g := guest{vmID: n.VMID, host: n.Host, datastore: n.Datastore, resourcePool: n.Pool.ResourcePool, mappings: n.Pool.PCI, disk: n.Disk, memory: n.Memory}
	g.builds = n.ISO == "" && n.Template.OnlyImage()
	for _, link := range n.Links {
		g.networks = append(g.networks, link.On)
	}
	for _, disk := range n.Disks {
		g.dataStores = append(g.dataStores, disk.Datastore)
	}
	if n.VM.Standing == plan.Ours && n.Was.Machine != nil {
		has := n.Was.Machine.Hardware
		if g.disk = max(0, n.Disk-has.Disk); !n.VM.Stopped {
			g.memory = max(0, n.Memory-has.Memory)
		}
	}
	e.guests = append(e.guests, g)
	if n.VM.Standing != plan.Free {
		return
	}
	// A run finds a VM that the login may not audit only when it claims the VMID.
	if taken, err := e.site.Client.Taken(ctx, n.VMID); !e.Fail(Problem, "plan", err) && taken {
		problems.Add(n.VMIDPath(), "%s would have VMID %d, which is taken by a VM that this login may not audit; choose a free VMID", n.Name, n.VMID)
	}
}
