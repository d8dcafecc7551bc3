package provider

import (
	"maps"
	"net"
	"runtime"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type clusterPlan struct {
	*run
	past  *step.Past
	found *facts.Cluster
	plan  facts.Outlook
	// reset is the unfinished first half of a restore, if there is one.
	reset *k3s.Reset
}

// planCluster gathers the facts and makes the plan. It changes nothing.
func (r *run) planCluster(past *step.Past) *clusterPlan {
	ctx, before := r.ctx.Context(), len(r.problems)
	found, err := facts.Recall(past, r.stack)
	p := &clusterPlan{run: r, past: past, found: found}
	if !r.note(err) || !r.note(found.Observe(ctx, r.proxmox)) {
		return p
	}
	found.RecoverTokens(ctx)
	if !r.note(p.noteRestore()) {
		return p
	}
	if found.InUse() {
		p.refuseNewCredentials()
	}
	p.plan = found.Plan(ctx, r.inquiry(), &r.problems)
	p.guardRestore()
	if len(r.problems) > before {
		return p
	}
	if survey, err := p.survey(); r.note(err) {
		r.note(p.plan.Schedule(survey))
	}
	return p
}

// survey asks how the cluster is, if any node is to be touched.
func (p *clusterPlan) survey() (plan.Survey, error) {
	if p.plan.HasWork() {
		checkSSHAgent(p.getenv("SSH_AUTH_SOCK"), &p.problems)
	}
	switch {
	case p.reset != nil && p.plan.Founded:
		return p.reset.Survey(), nil
	case !p.plan.HasWork():
		return plan.Survey{}, nil
	}
	var working k3s.Servers
	known := p.found.Known()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if was := p.plan.Was(name); was.IsServer() && was.Seen != nil && was.Seen.Working && !p.plan.Apart(name, was) {
			working = append(working, known[name])
		}
	}
	return k3s.Survey(p.ctx.Context(), working)
}

// checkSSHAgent forestalls pulumi-command, which fails on a dead agent even though it has a key.
func checkSSHAgent(socket string, problems *spec.Problems) {
	if socket == "" || runtime.GOOS == "windows" {
		return
	}
	if agent, err := net.Dial("unix", socket); err != nil {
		problems.Add("SSH_AUTH_SOCK", "names an SSH agent that is gone; run `unset SSH_AUTH_SOCK`")
	} else {
		_ = agent.Close()
	}
}
