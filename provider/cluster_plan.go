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
}

// planCluster gathers the facts and makes the plan. It changes nothing.
func (r *run) planCluster(past *step.Past) *clusterPlan {
	ctx, before := r.ctx.Context(), len(r.problems)
	found, err := facts.Recall(past, r.stack)
	p := &clusterPlan{run: r, past: past, found: found}
	if !r.note(err) || !r.note(found.Observe(ctx, r.proxmox)) || !r.note(p.noteRestore()) {
		return p
	}
	if found.InUse() {
		p.refuseNewCredentials(past)
	}
	p.plan = found.Plan(ctx, r.inquiry(), &r.problems)
	if len(r.problems) > before {
		return p
	}

	var survey plan.Survey
	if p.plan.HasWork() {
		checkSSHAgent(r.getenv("SSH_AUTH_SOCK"), &r.problems)
		if survey, err = k3s.Survey(ctx, p.concerned(), p.plan.Charter.Epoch); !r.note(err) {
			return p
		}
	}
	r.note(p.plan.Schedule(survey, func(node string) bool { return plan.Named(r.getenv(plan.EraseVariable), node) }))
	return p
}

// concerned are the nodes whose health decides the order of work: all servers, and whatever is touched.
func (p *clusterPlan) concerned() (hosts []k3s.Host) {
	known := p.found.Known()
	for _, n := range p.plan.Nodes {
		if !n.IsServer() && !n.Busy() {
			delete(known, n.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if !p.plan.Stale(name, p.found.Applied[name]) {
			hosts = append(hosts, known[name])
		}
	}
	return hosts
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
