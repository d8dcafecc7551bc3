package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// FindRestore looks for a restore that state does not know of, on the servers and in folder, which is the stack's
// RestoreFolder. It returns the restore's reset if that is unfinished. Call Observe first.
func (c *Cluster) FindRestore(ctx context.Context, folder string) (*k3s.Reset, error) {
	saved, err := savedRestore(folder, c.stack.Cluster.Name)
	if err != nil {
		return nil, err
	}
	statuses := c.restoreStatuses(ctx)
	for name, host := range c.BootedHosts() {
		// A stop that was interrupted may still be powering it off.
		stopping := c.Records[name].Drain.Stopped
		if _, answered := statuses[name]; host.Server && c.Seen[name] != nil && !answered && !stopping {
			return nil, fmt.Errorf(
				"%s answered at first, but did not say whether it holds a restore; run `pulumi up` again", name)
		}
	}
	name := latest(statuses)
	status := statuses[name]
	switch {
	case saved != nil && (!status.Unfinished || status.RestoreGeneration != saved.RestoreGeneration):
		return saved, c.resumeSaved(ctx, saved)
	case status.Unfinished && status.RestoreGeneration >= c.recordedRestoreGeneration():
		reset := &k3s.Reset{
			Cluster: c.stack.Cluster.Name, Server: c.BootedHosts()[name], Credentials: status.Tokens,
			RestoreGeneration: status.RestoreGeneration,
		}
		if saved != nil {
			reset.Folder, c.MayBootstrapAgain = saved.Folder, true
		}
		c.FindLost(ctx)
		var problems spec.Problems
		c.listNodesToStop(reset, &problems)
		c.assumeFinished(reset)
		return reset, problems.Err()
	}
	c.believeServers(statuses)
	return nil, refuseWhileStopped(statuses, max(c.RestoreGeneration, c.recordedRestoreGeneration()))
}

// UpdateTokens corrects the tokens in state by those of the servers.
func (c *Cluster) UpdateTokens(ctx context.Context, servers k3s.Servers) {
	c.believeServers(servers.RestoreStatuses(ctx))
}

// believeServers takes up a restore or a rotation that state does not know of.
func (c *Cluster) believeServers(statuses map[string]k3s.RestoreStatus) {
	name := latest(statuses)
	if status := statuses[name]; status.RestoreGeneration > c.recordedRestoreGeneration() &&
		status.Tokens.ServerToken != "" {
		c.Restored = name
		c.useRestore(status.RestoreGeneration, status.Tokens)
	}
	c.believeTokens(statuses)
}

// refuseWhileStopped returns an error if a server is stopped for a restore, and the server that is
// being restored does not answer.
func refuseWhileStopped(statuses map[string]k3s.RestoreStatus, restoreGeneration int) error {
	for _, name := range slices.Sorted(maps.Keys(statuses)) {
		status := statuses[name]
		if _, answers := statuses[status.RestoredServer]; status.AwaitedGeneration > restoreGeneration && !answers {
			return fmt.Errorf("K3s on %s is stopped for a restore that began on %s, which does not answer; "+
				"start that server and run `pulumi up` again, or if it is lost, run `proxk3s restore` again",
				name, status.RestoredServer)
		}
	}
	return nil
}

// resumeSaved continues a restore that was saved in the restore folder because no server was left.
func (c *Cluster) resumeSaved(ctx context.Context, saved *k3s.Reset) error {
	c.FindLost(ctx)
	if c.HasServer() {
		return fmt.Errorf("%s holds a restore that began when no server was left, but there are servers now; "+
			"if that restore made them, see that they run and that SSH reaches them. "+
			"Otherwise move that folder away, and they keep their data", saved.Folder)
	}
	c.assumeFinished(saved)
	saved.Names, saved.ProviderIDs = c.names(), c.providerIDs()
	return nil
}

// PrepareRestore gives a new restore its restore generation and its nodes, and sets the facts to what they will be
// after the reset. Call Observe first.
func (c *Cluster) PrepareRestore(ctx context.Context, reset *k3s.Reset, problems *spec.Problems) {
	statuses := c.restoreStatuses(ctx)
	last := max(c.recordedRestoreGeneration(), statuses[latest(statuses)].RestoreGeneration)
	reset.RestoreGeneration = max(last+1, int(time.Now().Unix()))
	c.FindLost(ctx)
	if c.HasServer() {
		// latest prefers the server of an unfinished restore, because only that server can undo it.
		maps.DeleteFunc(statuses, func(name string, _ k3s.RestoreStatus) bool {
			return !c.declares(name) || !c.Records[name].Joined()
		})
		reset.Server = c.BootedHosts()[latest(statuses)]
		if reset.Server.Name == "" {
			problems.Add("cluster.pools",
				"no server that is to stay answers; start one, and see that SSH reaches it from here. "+
					"New ones are made only when no server has a VM any more, "+
					"and those on dead hosts are out of the stack")
		}
		c.listNodesToStop(reset, problems)
	}
	c.assumeFinished(reset)
}

// assumeFinished sets the facts to what they will be once a reset is finished.
func (c *Cluster) assumeFinished(reset *k3s.Reset) {
	c.Restored, c.MayBootstrapAgain = reset.Server.Name, c.MayBootstrapAgain || reset.Server.Name == ""
	c.useRestore(reset.RestoreGeneration, reset.Credentials)
	for name, seen := range c.Seen {
		seen.Working, seen.Cluster = name == reset.Server.Name, ""
		if seen.Working {
			seen.Etcd, seen.Bootstrapping, seen.Disabled = true, false, false
			seen.RestoreGeneration = reset.RestoreGeneration
		}
	}
	c.reconcile()
}

func (c *Cluster) useRestore(restoreGeneration int, tokens k3s.Credentials) {
	c.RestoreGeneration = restoreGeneration
	c.Record.Credentials = c.Record.Credentials.Restored(tokens)
}

func (c *Cluster) recordedRestoreGeneration() int {
	if c.Cluster == nil {
		return 0
	}
	return c.Cluster.RestoreGeneration
}

func (c *Cluster) restoreStatuses(ctx context.Context) map[string]k3s.RestoreStatus {
	var servers k3s.Servers
	for name, host := range c.BootedHosts() {
		if host.Server && c.Seen[name] != nil {
			servers = append(servers, host)
		}
	}
	return servers.RestoreStatuses(ctx)
}

// latest returns the server with the highest restore generation. Among equals it prefers one with an unfinished
// restore, then one that has the tokens, then the first by name. It returns "" if there are no statuses.
func latest(statuses map[string]k3s.RestoreStatus) (best string) {
	rank := func(status k3s.RestoreStatus) []int {
		switch {
		case status.Unfinished:
			return []int{status.RestoreGeneration, 2}
		case status.Tokens.ServerToken != "":
			return []int{status.RestoreGeneration, 1}
		}
		return []int{status.RestoreGeneration, 0}
	}
	for _, name := range slices.Sorted(maps.Keys(statuses)) {
		if best == "" || slices.Compare(rank(statuses[name]), rank(statuses[best])) > 0 {
			best = name
		}
	}
	return best
}

// listNodesToStop adds the nodes to stop to reset. No node of the old cluster may keep running next to the restored
// one, so it is a problem if such a node does not answer.
func (c *Cluster) listNodesToStop(reset *k3s.Reset, problems *spec.Problems) {
	var silent []string
	known := c.BootedHosts()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		switch {
		case name == reset.Server.Name:
		case c.Seen[name] != nil:
			reset.Others = append(reset.Others, known[name])
		case c.declares(name) && c.mayRun(name) && !c.Lost[name]:
			silent = append(silent, name)
		}
	}
	reset.Names, reset.ProviderIDs = c.names(), c.providerIDs()
	if len(silent) > 0 {
		problems.Add("cluster.pools",
			"%s cannot be logged in to, and may keep running as the old cluster; fix that, or power its VM off. "+
				"If its host is dead, take it out of the stack", strings.Join(silent, ", "))
	}
}

func (c *Cluster) providerIDs() map[string]string {
	ids := map[string]string{}
	for _, n := range c.Declared {
		ids[n.Name], _ = n.Argument("kubelet-arg", "provider-id")
	}
	return ids
}

// names lists the Nodes that a restore keeps. Those include the nodes that are being removed, which the run then takes
// out in the usual way. A run that bootstraps the cluster again takes no node out, so its restore does that.
func (c *Cluster) names() (names []string) {
	if !c.MayBootstrapAgain {
		names = slices.Collect(maps.Keys(c.Logins))
	}
	for _, n := range c.Declared {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (m *Machines) declares(name string) bool {
	return slices.ContainsFunc(m.Declared, func(n config.Node) bool { return n.Name == name })
}

func (m *Machines) recordedMachine(name string) plan.Machine {
	was := m.Records[name]
	return m.Machine(name, was.Drain.Platform, was.Placement.VMID)
}

func (m *Machines) mayRun(name string) bool {
	vm := m.recordedMachine(name)
	return vm.Presence != plan.Absent && !vm.Stopped
}

// RefuseErasures keeps a restore from erasing any disk that still exists. Nobody reviews the plan of
// a restore's `pulumi up`, and the check for local volumes would see those in the snapshot, not those
// on the disks. nodes are the planned nodes.
func (m *Machines) RefuseErasures(nodes []*plan.Node, problems *spec.Problems) {
	exists := func(name string) bool {
		vm := m.recordedMachine(name)
		return vm.Presence == plan.Owned && !vm.Record.NeverUsed()
	}
	const refusal = "%s would erase %s, which a restore never does; %s until the restore is finished"
	for _, n := range nodes {
		if n.Replaced() && n.Erasure != state.EraseUnused && exists(n.Name) {
			own := n.Override.Rebuild > n.Was.Placement.Rebuild.Node
			problems.Add(n.Path(own, "rebuild", "rebuild"), refusal, "this rebuild", n.Name, "lower it again")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Records)) {
		was := m.Records[name]
		if m.declares(name) || was.Placement == nil || !exists(name) {
			continue
		}
		path := "cluster.pools." + was.Drain.Pool
		if was.Drain.Pool == "" {
			path = "machines." + name
		}
		problems.Add(path, refusal, "its removal", name, "put it back in the stack")
	}
}
