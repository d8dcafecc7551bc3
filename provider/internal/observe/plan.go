package observe

import (
	"context"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Options says how a plan is checked.
type Options struct {
	// Offline skips the checks of whether new VMs can be created and existing machines can be used.
	// Without it, call Observe first.
	Offline bool
	// HasPrerequisites says that other resources may still be creating the templates or the existing machines. If they
	// are missing, a Preview then accepts that, and an update waits for them.
	HasPrerequisites, Preview bool
	// Erase and Forget are the values of plan.EraseVariable and plan.ForgetVariable.
	Erase, Forget string
}

func (o Options) toleratesMissing() bool { return o.HasPrerequisites && o.Preview }

// Result is a cluster's plan before it is scheduled.
type Result struct {
	*plan.Plan
	// AddonChanges say what happens to the add-ons.
	AddonChanges []string
	warnings     []string
}

// Warnings returns the warnings of the plan, and those about the machines that were inspected.
func (r Result) Warnings() []string { return append(r.Plan.Warnings(), r.warnings...) }

const outOfReach = "no node answers over SSH from here, so these could not be checked: the nodes' health and K3s " +
	"versions, the quorum, local volumes, pods without a controller, and unfinished restores. The plan takes them " +
	"to be as the last run left them; an update needs SSH, and checks them before it acts"

// Plan completes the facts, and plans the cluster as `pulumi up` does. It adds every refusal to problems.
func (c *Cluster) Plan(ctx context.Context, options Options, problems *spec.Problems) (result Result) {
	c.setOptions(options)
	if !options.Offline {
		c.Inspect(ctx, options, problems)
	}
	result.warnings = c.warnings
	login := proxmox.DriverIn(c.drivers).Login // Proxmox's own add-ons need it.
	c.loadFiles(login, problems)
	result.AddonChanges = c.AddonSet.Describe(c.Record.Addons, c.Record.AddonParts, problems)
	for _, name := range c.UnfinishedCharts() {
		result.AddonChanges = append(result.AddonChanges,
			"add-on "+name+": its chart's last Job has not succeeded, try again")
	}
	*problems = append(*problems, proxmox.CheckCloudToken(c.stack.Cluster.Cloud, login)...)
	c.compareCredentials(problems)
	var refusals error
	result.Plan, refusals = plan.New(c.stack, c.Facts)
	c.refuse(ctx, options, result.Nodes, refusals, problems)
	if result.Cluster.Addons.Number != c.Record.AddonRevision {
		for _, name := range c.unrecordedAddons() {
			result.AddonChanges = append(result.AddonChanges, addon.DescribeRemoval(name))
		}
	}
	if c.observed && result.OutOfReach() {
		result.warnings = append(result.warnings, outOfReach+". "+c.WhySilent)
	}
	return result
}

// unrecordedAddons names the add-ons that only the cluster knows of, such as one whose first install failed.
func (c *Cluster) unrecordedAddons() []string {
	found, declared := map[string]bool{}, c.AddonSet.Summaries()
	for _, seen := range c.Seen {
		for _, name := range seen.Addons {
			if name != addon.KubeVIP && declared[name].Digest == "" && c.Record.Addons[name].Digest == "" {
				found[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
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

// refuse adds the planner's refusals to problems. It also adds whatever would keep the platforms from creating or
// changing the planned VMs.
func (m *Machines) refuse(
	ctx context.Context, options Options, nodes []*plan.Node, refusals error, problems *spec.Problems,
) {
	_ = config.CollectProblems(problems, refusals) // The planner has no other errors.
	if options.Offline {
		return
	}
	for _, driver := range m.drivers {
		elsewhere := func(n *plan.Node) bool { return n.Pool.Platform != driver.Traits().Name }
		driver.Preflight(ctx, slices.DeleteFunc(slices.Clone(nodes), elsewhere), options.toleratesMissing(), problems)
	}
}
