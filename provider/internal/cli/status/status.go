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

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/kubeconfig"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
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
func Take(ctx context.Context, stack spec.Stack, prior *state.Prior, restoreFolder string) (Report, error) {
	drivers := platform.NewDrivers(stack, os.Getenv)
	observed, err := observe.LoadCluster(prior, stack, drivers)
	if err != nil {
		return Report{}, err
	}
	s := &checker{cluster: observed, observations: map[string]*observation{}, problems: []string{}}

	s.askPlatforms(ctx, drivers)
	s.askNodes(ctx)
	s.askKubernetes(ctx, cluster.Kubeconfig(prior))
	reset, err := observed.FindRestore(ctx, restoreFolder)
	if err != nil {
		s.problem("%v", err)
	}
	var refusals spec.Problems
	planned := observed.Plan(ctx, observe.Options{Offline: true}, &refusals)
	for _, change := range slices.Concat(reset.Describe(), planned.AddonChanges) {
		s.problem("`pulumi up` has work to do: %s", change)
	}
	for _, refusal := range refusals {
		if !s.blind {
			s.problem("`pulumi up` would refuse %s: %s", refusal.Path, refusal.Message)
		}
	}
	s.problems = append(s.problems, observed.StrayWarnings()...)
	return s.report(planned.Plan, time.Now()), ctx.Err()
}

type checker struct {
	cluster      *observe.Cluster
	observations map[string]*observation
	// listed is nil if Kubernetes did not answer.
	listed   map[string]kube.Node
	problems []string
	// blind says that a platform did not answer, so that no plan could be made.
	blind bool
}

func (s *checker) problem(format string, args ...any) {
	s.problems = append(s.problems, fmt.Sprintf(format, args...))
}

func (s *checker) askPlatforms(ctx context.Context, drivers platform.Drivers) {
	if err := s.cluster.Observe(ctx); err != nil {
		s.problem("the VMs' hosts cannot be asked: %v", err)
		s.blind = true
	}
	for name, record := range s.cluster.Records {
		s.observations[name] = &observation{record: record}
	}
	if s.blind {
		return
	}
	s.each(8, func(host k3s.Host, seen *observation) error {
		on := seen.record.Drain.Platform
		machine := s.cluster.Machine(host.Name, on, seen.record.Placement.VMID)
		if detector, detects := drivers.Of(on).(platform.DriftDetector); detects && machine.Presence == plan.Owned {
			var err error
			machine, seen.drift, err = detector.Drift(ctx, seen.record, machine)
			if err != nil {
				return err
			}
		}
		seen.vm = &machine
		return nil
	})
}

func (s *checker) askNodes(ctx context.Context) {
	s.each(32, func(host k3s.Host, seen *observation) error {
		if vm := seen.vm; vm != nil && (vm.Stopped || vm.Presence == plan.Absent) {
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
func (s *checker) each(limit int, ask func(k3s.Host, *observation) error) {
	var group errgroup.Group
	group.SetLimit(limit)
	for name, host := range s.cluster.Known() {
		group.Go(func() error {
			seen := s.observations[name]
			if err := ask(host, seen); err != nil {
				seen.failures = append(seen.failures, err.Error())
			}
			return nil
		})
	}
	_ = group.Wait() // Failures are kept by node.
}

// askKubernetes goes to the kubeconfig's endpoint as a user would, and failing that to each server over SSH.
func (s *checker) askKubernetes(ctx context.Context, text string) {
	if text == "" {
		s.problem("the stack has no kubeconfig yet; run `pulumi up`")
		return
	}
	api, err := kubeconfig.Open(text)
	if err != nil {
		s.problem("%v", err)
		return
	}
	if words, soon := expiry(k3s.FirstExpiry(api.Certificate()), time.Now()); soon {
		s.problem("the kubeconfig's certificate %s; raise the servers' restart, then run `proxk3s kubeconfig --merge`",
			words)
	}
	var servers []*ssh.Session
	known := s.cluster.Known()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if host, inspection := known[name], s.observations[name].inspection; host.Server &&
			inspection != nil && inspection.Working {
			servers = append(servers, host.Session())
			defer servers[len(servers)-1].Close()
		}
	}
	endpoint := api
	if len(servers) > 0 && servers[0].Bastion != nil {
		endpoint = api.Through(servers[0].Dial, api.Endpoint())
	}
	s.listed, err = listNodes(ctx, endpoint)
	if err != nil {
		s.problem("the API at %s does not answer: %v; check the servers, and the way from here to that address",
			api.Endpoint(), err)
	}
	for _, server := range servers {
		if s.listed == nil {
			// The endpoint's failure says enough.
			s.listed, _ = listNodes(ctx, api.Through(server.Dial, "https://127.0.0.1:6443"))
		}
	}
}

// listNodes gives the cluster's Nodes by name, or nil with an error.
func listNodes(ctx context.Context, client kube.Client) (map[string]kube.Node, error) {
	nodes, err := kube.List[kube.Node](ctx, client, kube.NodesPath)
	if err != nil {
		return nil, err
	}
	byName := map[string]kube.Node{}
	for _, node := range nodes {
		byName[node.Metadata.Name] = node
	}
	return byName, nil
}

func (s *checker) report(planned *plan.Plan, now time.Time) Report {
	pending := map[string]string{}
	for _, line := range planned.Describe() {
		name, changes, _ := strings.Cut(line, ": ")
		pending[name] = changes
	}

	for _, removed := range planned.Waiting {
		pending[removed.Name] = "finish its removal, once its machine can be reached"
	}

	var report Report
	add := func(node Node) {
		seen := cmp.Or(s.observations[node.Name], &observation{})
		seen.pending, seen.asked = pending[node.Name], s.listed != nil
		if listed, found := s.listed[node.Name]; found {
			seen.listed = &listed
		}
		report.Nodes = append(report.Nodes, seen.judge(node, now))
	}
	for _, n := range planned.Nodes {
		add(Node{
			Name: n.Name, Role: n.Pool.Role, Host: n.Host, Address: n.Address, VMID: n.VMID, Outdated: n.AwaitsFormat(),
		})
	}
	for _, removed := range slices.Concat(planned.RemovedNodes, planned.Waiting) {
		was := removed.Was
		add(Node{
			Name: removed.Name, Role: was.Drain.Role, Host: cmp.Or(removed.Machine.Host, was.Placement.Host),
			Address: was.Drain.Address, VMID: was.Placement.VMID,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(s.listed)) {
		if s.observations[name] == nil && !planned.JoinsExisting {
			s.problem("Kubernetes has a Node %s that this stack did not make; "+
				"if its machine is gone, remove it with `kubectl delete node %[1]s`", name)
		}
	}
	report.Problems = s.problems
	report.Healthy = len(s.problems) == 0 && !slices.ContainsFunc(report.Nodes, func(n Node) bool {
		return len(n.Problems)+len(n.Drift) > 0
	})
	return report
}
