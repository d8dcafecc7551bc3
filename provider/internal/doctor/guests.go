package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/template"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// guest is a node or a template, as far as it takes up a host.
type guest struct {
	vmID                          int
	host, datastore, resourcePool string
	network                       spec.Network
	// builds says that its host downloads the cloud image.
	builds bool
	// disk and memory are what it takes beyond what it has now.
	disk   spec.GiB
	memory spec.MiB
}

// plan makes the plans that `pulumi up` would, and reports what they refuse: taken VMIDs above all.
func (e *exam) plan(ctx context.Context, state step.State) bool {
	var problems spec.Problems
	for _, name := range slices.Sorted(maps.Keys(e.stack.Templates)) {
		if t := e.stack.Templates[name]; t.Built() {
			_, err := template.NewPlan(ctx, e.site, state.Of(facts.TemplateToken, name), e.stack, name, &problems)
			if e.Fail(Problem, "plan", err) {
				return false
			}
			e.addTemplate(t)
		}
	}
	if e.stack.Cluster != nil {
		past := state.Of(facts.ClusterToken, facts.ClusterName)
		cluster := facts.Recall(past, e.stack)
		if e.Fail(Problem, "plan", cmp.Or(past.Err(), cluster.Observe(ctx, e.site))) {
			return false
		}
		planned, err := plan.New(e.stack, cluster.Facts)
		if refusals, refused := errors.AsType[spec.Problems](err); refused {
			problems = append(problems, refusals...)
		}
		vm.CheckRoom(ctx, e.site.Inventory, e.stack, planned.Nodes, false, &problems)
		for _, n := range planned.Nodes {
			e.addNode(ctx, n, &problems)
		}
		for _, warning := range planned.Warnings() {
			e.add(Warning, "plan", "%s", warning)
		}
	}
	if !e.Fail(Problem, "plan", problems.Err()) {
		e.add(OK, "plan", "all %d VMIDs are free or this stack's, and no edit is refused", len(e.guests))
	}
	return true
}

func (e *exam) addTemplate(t spec.Template) {
	home := cmp.Or(t.Host, e.site.Inventory.VMs[t.VMID].Host, e.stack.Proxmox.Hosts[0])
	editions := map[string]int{home: t.VMID}
	maps.Copy(editions, t.Copies)
	for _, host := range slices.Sorted(maps.Keys(editions)) {
		g := guest{vmID: editions[host], host: host, datastore: t.Datastore, network: e.stack.Networks[t.Network], builds: host == home}
		if _, built := e.site.Inventory.VMs[g.vmID]; !built {
			g.disk = t.Disk
		}
		e.guests = append(e.guests, g)
	}
}

func (e *exam) addNode(ctx context.Context, n *plan.Node, problems *spec.Problems) {
	g := guest{vmID: n.VMID, host: n.Host, datastore: n.Datastore, resourcePool: n.Pool.ResourcePool, network: n.Network, disk: n.Disk, memory: n.Memory}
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
