package provider

import (
	"maps"
	"net"
	"runtime"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type clusterPlan struct {
	*run
	name   string
	memory k3s.Memory
	// known has the nodes that have booted.
	known map[string]k3s.Host
	plan  *plan.Plan
}

// planCluster gathers the facts and makes the plan. It changes nothing.
func (r *run) planCluster(name string) *clusterPlan {
	past := r.state.Of(clusterToken, name)
	found := facts.Recall(past, r.stack)
	p := &clusterPlan{run: r, name: name, memory: found.Memory, known: found.Known}
	err := found.Observe(r.ctx.Context(), r.site)
	if !r.note(past.Err()) || !r.note(err) {
		return p
	}

	before := len(r.problems)
	if found.InUse() {
		refuseNewCredentials(&r.problems, past, r.stack.Cluster, p.memory.Credentials)
	}
	p.plan, err = plan.New(r.stack, found.Facts)
	r.note(err)
	vm.CheckRoom(r.ctx.Context(), r.site.Inventory, r.stack, p.plan.Nodes, r.early, &r.problems)
	if len(r.problems) > before {
		return p
	}

	var survey plan.Survey
	if p.plan.HasWork() {
		checkSSHAgent(r.getenv("SSH_AUTH_SOCK"), &r.problems)
		if survey, err = k3s.Survey(r.ctx.Context(), p.concerned()); !r.note(err) {
			return p
		}
	}
	r.note(p.plan.Schedule(survey, func(node string) bool { return k3s.Named(r.getenv(plan.EraseVariable), node) }))
	return p
}

// concerned are the nodes whose health decides the order of work: all servers, and whatever is touched.
func (p *clusterPlan) concerned() (hosts []k3s.Host) {
	known := maps.Clone(p.known)
	for _, n := range p.plan.Nodes {
		if !n.IsServer() && !n.Busy() {
			delete(known, n.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		hosts = append(hosts, known[name])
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
