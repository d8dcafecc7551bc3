package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// check finds all that would keep the `pulumi up` that follows from working, or would make it restart something.
func (r *run) check(ctx context.Context) error {
	err := eachMember(r.nodes, func(m *member) (err error) {
		m.k3s, err = k3s.Survey(ctx, m.login)
		return err
	})
	if err != nil {
		return err
	}
	if err := eachMember(r.nodes, func(m *member) error { return m.checkIdentity(r.nodes[0]) }); err != nil {
		return err
	}
	tokens, err := r.readTokens(ctx)
	if err != nil {
		return err
	}
	addons, err := r.servers().InstalledAddons(ctx)
	if err != nil {
		return err
	}
	r.handover.Cluster.Pins = addons.Pins()
	r.Prior.Inherited = r.handover.Cluster
	health, err := k3s.ClusterHealth(ctx, r.servers())
	if err := errors.Join(err, r.checkNodes(health), r.checkUpgrader(ctx)); err != nil {
		return err
	}
	observed, _, err := r.plan(ctx)
	if err != nil {
		return err
	}
	declared := append(observed.AddonSet.WithSecrets(tokens.FirstToken()), addon.VIP(r.Spec, observed.Pins)...)
	if err := errors.Join(r.compareMachines(), r.compareAddons(addons, declared)); err != nil {
		return fmt.Errorf("%w\nAn adoption applies no edit, so declare what runs, and edit it afterwards", err)
	}
	// The nodes that were found to run as declared now have a config hash.
	_, planned, err := r.plan(ctx)
	if err == nil {
		err = planned.Schedule(health)
	}
	return err
}

// checkIdentity makes sure that a machine is the node that is declared, and in the same cluster as the first.
func (m *member) checkIdentity(first *member) error {
	hasMAC := func(each k3s.Interface) bool { return strings.EqualFold(each.MAC, m.seen.MAC) }
	switch {
	case m.seen.MAC != "" && !slices.ContainsFunc(m.k3s.Interfaces, hasMAC):
		return fmt.Errorf("the machine at %s is not %s; fix its address or its VMID", m.login.Address, m.seen.Description)
	case m.k3s.CA != first.k3s.CA || m.IsServer() && m.k3s.Cluster != first.k3s.Cluster:
		return fmt.Errorf("it is in another cluster than %s; declare the nodes of only one", first.Name)
	case m.k3s.Node != m.Name:
		return fmt.Errorf("%s runs the node %s; declare it under that name", m.seen.Description, m.k3s.Node)
	case m.k3s.Role != m.Pool.Role:
		return fmt.Errorf("its role is %s; declare it in such a pool", m.k3s.Role)
	}
	return nil
}

func (r *run) readTokens(ctx context.Context) (k3s.Credentials, error) {
	status := r.servers()[:1].RestoreStatuses(ctx)[r.nodes[0].Name]
	found, declared := status.Tokens, k3s.DeclaredCredentials(r.Spec.Cluster)
	switch {
	case found.ServerToken == "" || found.AgentToken == "":
		return found, fmt.Errorf("%s: its tokens are not in /var/lib/rancher/k3s/server; restart K3s there, "+
			"which writes them", r.nodes[0].Name)
	case cmp.Or(declared.ServerToken, found.ServerToken) != found.ServerToken,
		cmp.Or(declared.AgentToken, found.AgentToken) != found.AgentToken:
		return found, errors.New("the stack file has other tokens than the cluster; remove cluster.serverToken and " +
			"cluster.agentToken, and the cluster's are kept")
	}
	return found, nil
}

// checkNodes compares the cluster's Nodes with the stack's.
func (r *run) checkNodes(health plan.ClusterHealth) (err error) {
	for _, m := range r.nodes {
		if !health.Ready[m.Name] {
			err = errors.Join(err, fmt.Errorf("%s is not Ready; bring it back", m.Name))
		}
	}
	for _, name := range config.SortedKeys(health.Ready) {
		declared := slices.ContainsFunc(r.nodes, func(m *member) bool { return m.Name == name })
		if declared || r.Spec.Cluster.Join != nil {
			continue
		}
		// Even one that is down would keep its old mark, and so could be destroyed by the former state.
		remedy := "declare it"
		if !health.Ready[name] {
			remedy = "start and declare it, or if its machine is gone, run `sudo kubectl delete node " + name + "` on a server"
		}
		err = errors.Join(err, fmt.Errorf("the cluster has the node %s, and the stack file does not; %s", name, remedy))
	}
	return err
}

func (r *run) checkUpgrader(ctx context.Context) error {
	if !slices.ContainsFunc(r.nodes, (*member).takenOver) {
		return nil // The stack has lived with it so far.
	}
	return r.servers().RequireNoUpgrader(ctx)
}

// plan plans the stack as if the machines had their new marks already.
func (r *run) plan(ctx context.Context) (*observe.Cluster, *plan.Plan, error) {
	cluster, clusterErr := observe.LoadCluster(r.Prior, r.Spec, r.drivers)
	group, groupErr := observe.LoadGroup(r.State, r.Spec, r.drivers)
	if err := errors.Join(clusterErr, groupErr); err != nil {
		return nil, nil, err
	}
	for _, m := range r.nodes {
		m.addTo(&cluster.Facts, r.Spec.Cluster.Name)
	}
	for _, m := range r.machines {
		m.addTo(&group.Facts, "")
	}
	var problems spec.Problems
	offline := observe.Options{Offline: true}
	result := cluster.Plan(ctx, offline, &problems)
	for _, n := range append(group.PlanMachines(ctx, offline, &problems), result.Nodes...) {
		all := r.members()
		all[slices.IndexFunc(all, func(m *member) bool { return m.Name == n.Name })].planned = n
		if n.NeedsDisk() {
			problems.Add(n.Path(n.Override.Rebuild > 0, "rebuild", "rebuild"),
				"would erase %s, which an adoption never does; lower it until afterwards", n.Name)
		}
		if n.Moves() {
			problems.Add("proxmox.maintenance", "would move %s, which an adoption never does; remove it until afterwards",
				n.Name)
		}
	}
	if len(result.RemovedNodes) > 0 {
		problems = nil // Those of the removed nodes would only mislead.
		problems.Add("cluster.pools", "lacks %s, which this stack's state has; declare it", result.RemovedNodes[0].Name)
	}
	return cluster, result.Plan, problems.Err()
}

// addTo adds the machine to the facts as the stack's own.
func (m *member) addTo(facts *plan.Facts, cluster string) {
	machine, status := m.seen.Machine, &m.k3s.NodeStatus
	if m.takenOver() {
		machine.Record = &state.MachineRecord{
			Cluster: cluster, Node: m.Name, Pool: m.PoolName, Role: m.Pool.Role,
			Address: cmp.Or(m.Address, m.seen.HostInfo.Address), Origin: state.AdoptedOrigin, DiskGeneration: 1, Used: 1,
			Rebuild: state.Rebuild{Pool: m.Pool.Rebuild, Node: m.Override.Rebuild},
		}
	}
	facts.Observed[plan.RefTo(m.Name, m.Pool.Platform, m.VMID)] = machine
	if !m.IsVM() {
		facts.HostInfo[m.Name] = m.seen.HostInfo
	}
	if m.isNode() {
		status.Rollout = max(status.Rollout, 1) // No stack has started it yet.
		facts.Seen[m.Name], facts.RestoreGeneration = new(*status), max(facts.RestoreGeneration, status.RestoreGeneration)
	}
}
