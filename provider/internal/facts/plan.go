package facts

import (
	"context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/libvirt"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Inquiry says how a plan is checked.
type Inquiry struct {
	// Login has what the environment adds.
	Login spec.Proxmox
	// Offline asks nobody whether new machines can be made or taken into use. Otherwise Observe comes first.
	Offline bool
	// Recent says that something else may only now be making the templates or the existing machines.
	// A Preview then lets their absence pass, and an update waits.
	Recent, Preview bool
	// Erase and Forget are the values of plan.EraseVariable and plan.ForgetVariable.
	Erase, Forget string
}

func (q Inquiry) early() bool { return q.Recent && q.Preview }

// Outlook is a cluster's plan before it is scheduled.
type Outlook struct {
	*plan.Plan
	// AddonDeeds say what happens to the add-ons.
	AddonDeeds []string
	warnings   []string
}

// Warnings are the plan's, and those of the machines that were inspected.
func (o Outlook) Warnings() []string { return append(o.Plan.Warnings(), o.warnings...) }

// Plan completes the facts, plans the cluster as `pulumi up` does, and adds what that refuses to problems.
func (c *Cluster) Plan(ctx context.Context, q Inquiry, problems *spec.Problems) (o Outlook) {
	c.heed(q)
	if !q.Offline {
		o.warnings = c.inspect(ctx, q, problems)
	}
	c.load(q.Login, problems)
	o.AddonDeeds = c.AddonSet.Describe(c.Memory.Addons, problems)
	*problems = append(*problems, resolve.CheckCloudToken(c.stack.Cluster.Cloud, q.Login)...)
	var refusals error
	o.Plan, refusals = plan.New(c.stack, c.Facts)
	c.refuse(ctx, q, o.Nodes, refusals, problems)
	return o
}

// PlanMachines does the same for plain machines.
func (f *Fleet) PlanMachines(ctx context.Context, q Inquiry, problems *spec.Problems) []*plan.Node {
	f.heed(q)
	nodes, refusals := plan.NewMachines(f.Declared, f.Facts)
	f.refuse(ctx, q, nodes, refusals, problems)
	return nodes
}

func (f *Fleet) heed(q Inquiry) {
	f.Erase, f.Forget = q.Erase, q.Forget
	if !f.observed && len(f.Applied) == 0 {
		f.assumeVacant()
	}
}

// refuse adds the planner's refusals to problems, and whatever would keep its VMs from being made or changed.
func (f *Fleet) refuse(ctx context.Context, q Inquiry, nodes []*plan.Node, refusals error, problems *spec.Problems) {
	_ = resolve.Fold(problems, refusals) // The planner has no other errors.
	if q.Offline {
		return
	}
	if f.Uses(spec.PlatformProxmox) {
		vm.CheckRoom(ctx, f.Site, f.stack, nodes, q.early(), problems)
	}
	libvirt.CheckRoom(ctx, f.stack.Libvirt, nodes, problems)
}
