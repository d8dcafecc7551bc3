// Package status compares a running cluster with what its stack declares. It changes nothing.
package status

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cli/kubeconfig"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/declared"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Report is the status of a cluster.
type Report struct {
	// Healthy says that there is no problem and no drift anywhere.
	Healthy bool   `json:"healthy"`
	Nodes   []Node `json:"nodes"`
	// Problems are those that do not belong to a single node.
	Problems []string `json:"problems"`
}

// Collect builds a report by asking the platforms, the nodes and Kubernetes. If one of them does not answer, that is a
// problem in the report and not an error.
func Collect(ctx context.Context, stack declared.Stack, restoreFolder string) (Report, error) {
	drivers := stack.Drivers()
	observed, err := observe.LoadCluster(stack.Prior, stack.Spec, drivers)
	if err != nil {
		return Report{}, err
	}
	c := &checker{cluster: observed, observations: map[string]*observation{}, problems: []string{}}

	c.askPlatforms(ctx, drivers)
	c.askNodes(ctx)
	if !stack.Spec.Cluster.Stopped {
		c.askKubernetes(ctx, cluster.Kubeconfig(stack.Prior))
	}
	reset, err := observed.FindRestore(ctx, restoreFolder)
	if err != nil {
		c.problem("%v", err)
	}
	for _, record := range observed.Records {
		if record.Settings != nil {
			record.Settings.Login = nil // Another way to log in changes nothing on a node, so it is no drift.
		}
	}
	var refusals spec.Problems
	planned := observed.Plan(ctx, observe.Options{Offline: true}, &refusals)
	for _, change := range slices.Concat(reset.Describe(), planned.AddonChanges) {
		c.problem("`pulumi up` has work to do: %s", change)
	}
	for _, refusal := range refusals {
		if !c.platformFailed {
			c.problem("`pulumi up` would refuse %s: %s", refusal.Path, refusal.Message)
		}
	}
	c.problems = append(c.problems, observed.StrayWarnings()...)
	return c.report(planned.Plan, time.Now()), ctx.Err()
}

type checker struct {
	cluster      *observe.Cluster
	observations map[string]*observation
	// kubeNodes is nil if Kubernetes did not answer.
	kubeNodes map[string]kube.Node
	problems  []string
	// platformFailed says that a platform did not answer, so the plan's refusals cannot be trusted.
	platformFailed bool
}

func (c *checker) problem(format string, args ...any) {
	c.problems = append(c.problems, fmt.Sprintf(format, args...))
}

func (c *checker) askPlatforms(ctx context.Context, drivers platform.Drivers) {
	if err := c.cluster.Observe(ctx); err != nil {
		c.problem("the VMs' hosts cannot be asked: %v", err)
		c.platformFailed = true
	}
	for name, record := range c.cluster.Records {
		c.observations[name] = &observation{record: record}
	}
	if c.platformFailed {
		return
	}
	for name, record := range c.cluster.Records {
		// Halfway through a rebuild or a first run, a node has a VM but no login.
		if !record.Booted() && record.Placement != nil && record.Drain != nil {
			c.observations[name].vm = new(c.cluster.Machine(name, record.Drain.Platform, record.Placement.VMID))
		}
	}
	c.forEachNode(8, func(host k3s.Host, seen *observation) error {
		platformName := seen.record.Drain.Platform
		machine := c.cluster.Machine(host.Name, platformName, seen.record.Placement.VMID)
		if detector, ok := drivers.Of(platformName).(platform.DriftDetector); ok && machine.Presence == plan.Owned {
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

func (c *checker) askNodes(ctx context.Context) {
	c.forEachNode(32, func(host k3s.Host, seen *observation) error {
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

// forEachNode calls ask for each node that has booted, at most limit at a time.
func (c *checker) forEachNode(limit int, ask func(k3s.Host, *observation) error) {
	var group errgroup.Group
	group.SetLimit(limit)
	for name, host := range c.cluster.BootedHosts() {
		group.Go(func() error {
			seen := c.observations[name]
			if err := ask(host, seen); err != nil {
				seen.failures = append(seen.failures, err.Error())
			}
			return nil
		})
	}
	_ = group.Wait() // Each node's errors are in its observation.
}

// askKubernetes lists the Nodes at the kubeconfig's endpoint, as a user would. If that fails, it tries each server over
// SSH.
func (c *checker) askKubernetes(ctx context.Context, text string) {
	if text == "" {
		c.problem("the stack has no kubeconfig yet; run `pulumi up`")
		return
	}
	api, err := kubeconfig.Open(text)
	if err != nil {
		c.problem("%v", err)
		return
	}
	if description, soon := expiry(k3s.FirstExpiry(api.Certificate()), time.Now()); soon {
		c.problem("the kubeconfig's certificate %s; raise the servers' restart, then run `proxk3s kubeconfig --merge`",
			description)
	}
	var servers []*ssh.Session
	known := c.cluster.BootedHosts()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		host, inspection := known[name], c.observations[name].inspection
		if host.Server && inspection != nil && inspection.Working {
			servers = append(servers, host.Session())
			defer servers[len(servers)-1].Close()
		}
	}
	endpoint := api
	if len(servers) > 0 && servers[0].Bastion != nil {
		endpoint = api.WithDialer(servers[0].Dial, api.Endpoint())
	}
	c.kubeNodes, err = listNodes(ctx, endpoint)
	if err != nil {
		c.problem("the API at %s does not answer: %v; check the servers, and the way from here to that address",
			api.Endpoint(), err)
	}
	for _, server := range servers {
		if c.kubeNodes == nil {
			// The error is ignored, because the endpoint's failure is already reported.
			c.kubeNodes, _ = listNodes(ctx, api.WithDialer(server.Dial, "https://127.0.0.1:6443"))
		}
	}
}

// listNodes returns the cluster's Nodes by name, or nil with an error.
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

func (c *checker) report(planned *plan.Plan, now time.Time) Report {
	pending := map[string]string{}
	for _, line := range planned.Describe() {
		name, changes, _ := strings.Cut(line, ": ")
		pending[name] = changes
	}

	for _, removed := range planned.Waiting {
		pending[removed.Name] = "finish its removal, once its machine can be reached"
	}

	for _, what := range []string{"SSH key", "tokens"} {
		if changes := pending[what]; changes != "" {
			c.problem("`pulumi up` has work to do: %s: %s", what, changes)
		}
	}
	var report Report
	add := func(node Node) {
		seen := cmp.Or(c.observations[node.Name], &observation{})
		seen.pending, seen.apiAnswered = pending[node.Name], c.kubeNodes != nil
		if kubeNode, found := c.kubeNodes[node.Name]; found {
			seen.kubeNode = &kubeNode
		}
		report.Nodes = append(report.Nodes, seen.evaluate(node, now))
	}
	for _, n := range planned.Nodes {
		add(Node{
			Name: n.Name, Role: n.Pool.Role, Host: n.Host, Address: n.Address, VMID: n.VMID, Outdated: n.HasOldFormat(),
			OldSystem: n.OldSystem(),
		})
	}
	for _, removed := range slices.Concat(planned.RemovedNodes, planned.Waiting) {
		was := removed.Was
		add(Node{
			Name: removed.Name, Role: was.Drain.Role, Host: cmp.Or(removed.Machine.Host, was.Placement.Host),
			Address: was.Drain.Address, VMID: was.Placement.VMID,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(c.kubeNodes)) {
		if c.observations[name] == nil && !planned.JoinsExisting {
			c.problem("Kubernetes has a Node %s that this stack did not make; "+
				"if its machine is gone, remove it with `kubectl delete node %[1]s`", name)
		}
	}
	report.Problems = c.problems
	report.Healthy = len(c.problems) == 0 && !slices.ContainsFunc(report.Nodes, func(n Node) bool {
		return len(n.Problems)+len(n.Drift) > 0
	})
	return report
}
