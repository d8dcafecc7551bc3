package provider

import "github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"

// findRestore takes up a restore that state does not know of, whether `proxk3s restore` finished its part or was cut
// off.
func (p *clusterPlan) findRestore() (err error) {
	p.reset, err = p.found.FindRestore(p.ctx.Context(), observe.RestoreFolder(p.ctx.Stack()))
	return err
}

// guardRestore holds the run that finishes a restore to what `proxk3s restore` would allow. It comes after the plan is
// made.
func (p *clusterPlan) guardRestore() {
	if p.reset != nil {
		p.found.RefuseErasures(p.plan.Nodes, &p.problems)
	}
}
