// Package status compares a running cluster with what its stack declares. It changes nothing.
package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Report is how a cluster is.
type Report struct {
	// Healthy says that there is no problem and no drift anywhere.
	Healthy bool   `json:"healthy"`
	Nodes   []Node `json:"nodes"`
	// Problems are those of no one node.
	Problems []string `json:"problems"`
}

// Take asks the platforms, the nodes and Kubernetes. One that does not answer is a problem in the report.
func Take(ctx context.Context, stack spec.Stack, past *step.Past, restoreFolder string) (Report, error) {
	cluster, err := facts.Recall(past, stack)
	if err != nil {
		return Report{}, err
	}
	s := &survey{cluster: cluster, sightings: map[string]*sighting{}, problems: []string{}}
	login := resolve.WithEnvironment(stack.Proxmox, os.Getenv)
	s.askPlatforms(ctx, login)
	s.askNodes(ctx)
	s.askKubernetes(ctx, k3s.Kubeconfig(past))
	reset, err := cluster.NoteRestore(ctx, restoreFolder)
	if err != nil {
		s.problem("%v", err)
	}
	var refusals spec.Problems
	planned := cluster.Plan(ctx, facts.Inquiry{Login: login, Offline: true}, &refusals)
	for _, deed := range slices.Concat(reset.Describe(), planned.AddonDeeds) {
		s.problem("`pulumi up` has work to do: %s", deed)
	}
	for _, refusal := range refusals {
		if !s.blind {
			s.problem("`pulumi up` would refuse %s: %s", refusal.Path, refusal.Message)
		}
	}
	s.problems = append(s.problems, cluster.StrayWarnings()...)
	return s.report(planned.Plan, time.Now()), ctx.Err()
}

type survey struct {
	cluster   *facts.Cluster
	sightings map[string]*sighting
	// listed is nil if Kubernetes did not answer.
	listed   map[string]kube.Node
	problems []string
	// blind says that a platform did not answer, so that no plan could be made.
	blind bool
}

func (s *survey) problem(format string, args ...any) {
	s.problems = append(s.problems, fmt.Sprintf(format, args...))
}

func (s *survey) askPlatforms(ctx context.Context, login spec.Proxmox) {
	if err := s.cluster.Observe(ctx, func() (pve.Site, error) { return pve.Visit(ctx, login) }); err != nil {
		s.problem("the VMs' hosts cannot be asked: %v", err)
		s.blind = true
	}
	for name, applied := range s.cluster.Applied {
		s.sightings[name] = &sighting{applied: applied}
	}
	if s.blind {
		return
	}
	s.each(8, func(host k3s.Host, seen *sighting) error {
		id := seen.applied.Slot.VMID
		if seen.vm = new(s.cluster.Machine(host.Name, seen.applied.Turn.Platform, id)); seen.vm.Standing != plan.Ours || !seen.applied.On(spec.PlatformProxmox) {
			return nil
		}
		listed := s.cluster.Site.Inventory.VMs[id]
		// The inventory lags behind a VM that has just stopped.
		running, err := listed.Running(ctx)
		if err != nil {
			seen.vm = nil
			return err
		}
		seen.vm.Stopped = !running
		seen.config, err = listed.Config(ctx)
		return err
	})
}

func (s *survey) askNodes(ctx context.Context) {
	s.each(32, func(host k3s.Host, seen *sighting) error {
		if vm := seen.vm; vm != nil && (vm.Stopped || vm.Standing == plan.Free) {
			return nil
		}
		inspection, err := host.Inspect(ctx)
		if err != nil {
			return fmt.Errorf("%w; look at its console, or raise its restart", err)
		}
		seen.inspection = &inspection
		return nil
	})
}

// each asks about the nodes that have booted, some at a time.
func (s *survey) each(limit int, ask func(k3s.Host, *sighting) error) {
	var group errgroup.Group
	group.SetLimit(limit)
	for name, host := range s.cluster.Known() {
		group.Go(func() error {
			seen := s.sightings[name]
			if err := ask(host, seen); err != nil {
				seen.failures = append(seen.failures, err.Error())
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are kept by node.
}

// askKubernetes goes to the kubeconfig's endpoint as a user would, and failing that to each server over SSH.
func (s *survey) askKubernetes(ctx context.Context, kubeconfig string) {
	if kubeconfig == "" {
		s.problem("the stack has no kubeconfig yet; run `pulumi up`")
		return
	}
	api, err := kube.Open(kubeconfig)
	if err != nil {
		s.problem("%v", err)
		return
	}
	if words, soon := expiry(k3s.FirstExpiry(api.Certificate()), time.Now()); soon {
		s.problem("the kubeconfig's certificate %s; raise the servers' restart, then run `proxk3s kubeconfig --merge`", words)
	}
	var servers []*shell.Session
	known := s.cluster.Known()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if host, inspection := known[name], s.sightings[name].inspection; host.Server && inspection != nil && inspection.Working {
			servers = append(servers, host.Session())
			defer servers[len(servers)-1].Close()
		}
	}
	endpoint := api
	if len(servers) > 0 && servers[0].Bastion != nil {
		endpoint = api.Through(servers[0].Dial, api.Endpoint())
	}
	if s.listed, err = endpoint.Nodes(ctx); err != nil {
		s.problem("the API at %s does not answer: %v; check the servers, and the way from here to that address", api.Endpoint(), err)
	}
	for _, server := range servers {
		if s.listed == nil {
			s.listed, _ = api.Through(server.Dial, "https://127.0.0.1:6443").Nodes(ctx) // The endpoint's failure says enough.
		}
	}
}

func (s *survey) report(planned *plan.Plan, now time.Time) Report {
	pending := map[string]string{}
	for _, line := range planned.Describe() {
		name, deeds, _ := strings.Cut(line, ": ")
		pending[name] = deeds
	}

	for _, leaver := range planned.Waiting {
		pending[leaver.Name] = "finish its removal, once its machine can be reached"
	}

	var report Report
	add := func(node Node) {
		seen := cmp.Or(s.sightings[node.Name], &sighting{})
		seen.pending, seen.asked = pending[node.Name], s.listed != nil
		if listed, found := s.listed[node.Name]; found {
			seen.listed = &listed
		}
		report.Nodes = append(report.Nodes, seen.judge(node, now))
	}
	for _, n := range planned.Nodes {
		add(Node{Name: n.Name, Role: n.Pool.Role, Host: n.Host, Address: n.Address, VMID: n.VMID, Outdated: n.AwaitsFormat()})
	}
	for _, leaver := range slices.Concat(planned.Leavers, planned.Waiting) {
		was := leaver.Was
		add(Node{Name: leaver.Name, Role: was.Turn.Role, Host: cmp.Or(leaver.VM.Host, was.Slot.Host), Address: was.Turn.Address, VMID: was.Slot.VMID})
	}
	for _, name := range slices.Sorted(maps.Keys(s.listed)) {
		if s.sightings[name] == nil && !planned.Adopts {
			s.problem("Kubernetes has a Node %s that this stack did not make; if its machine is gone, remove it with `kubectl delete node %[1]s`", name)
		}
	}
	report.Problems = s.problems
	report.Healthy = len(s.problems) == 0 && !slices.ContainsFunc(report.Nodes, func(n Node) bool { return len(n.Problems)+len(n.Drift) > 0 })
	return report
}
