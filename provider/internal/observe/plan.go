package observe

import (
	"context"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Options says how a plan is checked.
type Options struct {

	// Offline asks nobody whether new machines can be made or taken into use. Otherwise Observe comes first.
	Offline bool
	// Recent says that something else may only now be making the templates or the existing machines.
	// A Preview then lets their absence pass, and an update waits.
	Recent, Preview bool
	// Erase and Forget are the values of plan.EraseVariable and plan.ForgetVariable.
	Erase, Forget string
}

func (o Options) early() bool { return o.Recent && o.Preview }

// Result is a cluster's plan before it is scheduled.
type Result struct {
	*plan.Plan
	// AddonChanges say what happens to the add-ons.
	AddonChanges []string
	warnings     []string
}

// Warnings are the plan's, and those of the machines that were inspected.
func (o Result) Warnings() []string { return append(o.Plan.Warnings(), o.warnings...) }

// Plan completes the facts, plans the cluster as `pulumi up` does, and adds what that refuses to problems.
func (c *Cluster) Plan(ctx context.Context, options Options, problems *spec.Problems) (o Result) {
	c.setOptions(options)
	if !options.Offline {
		o.warnings = c.inspect(ctx, options, problems)
	}
	login := proxmox.DriverIn(c.drivers).Login // Proxmox's own add-ons need it.
	c.loadFiles(login, problems)
	o.AddonChanges = c.AddonSet.Describe(c.Record.Addons, problems)
	*problems = append(*problems, proxmox.CheckCloudToken(c.stack.Cluster.Cloud, login)...)
	var refusals error
	o.Plan, refusals = plan.New(c.stack, c.Facts)
	c.refuse(ctx, options, o.Nodes, refusals, problems)
	return o
}

// PlanMachines does the same for plain machines.
func (m *Machines) PlanMachines(ctx context.Context, options Options, problems *spec.Problems) []*plan.Node {
	m.setOptions(options)
	nodes, refusals := plan.NewMachines(m.Declared, m.Facts)
	m.refuse(ctx, options, nodes, refusals, problems)
	return nodes
}

func (m *Machines) setOptions(options Options) {
	m.Erase, m.Forget = options.Erase, options.Forget
	if !m.observed && len(m.Records) == 0 {
		m.assumeAbsent()
	}
}

// refuse adds the planner's refusals to problems, and whatever would keep its VMs from being made or changed.
func (m *Machines) refuse(
	ctx context.Context, options Options, nodes []*plan.Node, refusals error, problems *spec.Problems,
) {
	_ = config.Fold(problems, refusals) // The planner has no other errors.
	if options.Offline {
		return
	}
	for _, driver := range m.drivers {
		elsewhere := func(n *plan.Node) bool { return n.Pool.Platform != driver.Traits().Name }
		driver.Preflight(ctx, slices.DeleteFunc(slices.Clone(nodes), elsewhere), options.early(), problems)
	}
}
