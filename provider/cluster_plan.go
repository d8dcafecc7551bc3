package provider

import (
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

type clusterPlan struct {
	*run
	prior *state.Prior
	found *observe.Cluster
	plan  observe.Result
	// reset is the unfinished first half of a restore, if there is one.
	reset *k3s.Reset
}

// planCluster gathers the facts and makes the plan. It changes nothing.
func (r *run) planCluster(prior *state.Prior) *clusterPlan {
	ctx, before := r.ctx.Context(), len(r.problems)
	found, err := observe.LoadCluster(prior, r.stack, r.drivers)
	p := &clusterPlan{run: r, prior: prior, found: found}
	if !r.note(err) || !r.note(found.Observe(ctx)) {
		return p
	}
	found.RecoverTokens(ctx)
	if !r.note(p.findRestore()) {
		return p
	}
	if found.InUse() {
		p.refuseNewCredentials()
	}
	p.plan = found.Plan(ctx, r.options(), &r.problems)
	p.guardRestore()
	if len(r.problems) > before {
		return p
	}
	if health, err := p.health(); r.note(err) {
		r.note(p.plan.Schedule(health))
	}
	return p
}

// health asks how the cluster is, if any node is to be touched.
func (p *clusterPlan) health() (plan.ClusterHealth, error) {
	if p.plan.HasWork() {
		checkSSHAgent(p.getenv("SSH_AUTH_SOCK"), &p.problems)
	}
	switch {
	case p.reset != nil && p.plan.Bootstrapped:
		return p.reset.ClusterHealth(), nil
	case !p.plan.HasWork():
		return plan.ClusterHealth{}, nil
	}
	var working k3s.Servers
	known := p.found.Known()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if was := p.plan.Was(name); was.IsServer() && was.Seen != nil && was.Seen.Working &&
			!p.plan.IsOutside(name, was) {
			working = append(working, known[name])
		}
	}
	return k3s.ClusterHealth(p.ctx.Context(), working)
}
