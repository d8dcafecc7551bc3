package facts

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// NoteRestore learns from the servers of a restore that state does not know of, and gives its reset if that is unfinished.
// folder is the stack's RestoreFolder. Observe comes first.
func (c *Cluster) NoteRestore(ctx context.Context, folder string) (*k3s.Reset, error) {
	kept, err := keptRestore(folder, c.stack.Cluster.Name)
	if err != nil {
		return nil, err
	}
	traces := c.traces(ctx)
	for name, host := range c.Known() {
		if _, told := traces[name]; host.Server && c.Seen[name] != nil && !told {
			return nil, fmt.Errorf("%s answered at first, but did not say whether it holds a restore; run `pulumi up` again", name)
		}
	}
	name := latest(traces)
	trace := traces[name]
	switch {
	case kept != nil && (!trace.Unfinished || trace.Epoch != kept.Epoch):
		return kept, c.noteKept(ctx, kept)
	case trace.Unfinished && trace.Epoch >= c.charterEpoch():
		reset := &k3s.Reset{Cluster: c.stack.Cluster.Name, Seed: c.Known()[name], Credentials: trace.Tokens, Epoch: trace.Epoch}
		if kept != nil {
			reset.Folder, c.Refound = kept.Folder, true
		}
		c.NoteLost(ctx)
		var problems spec.Problems
		c.muster(reset, &problems)
		c.expect(reset)
		return reset, problems.Err()
	case trace.Epoch > c.charterEpoch() && trace.Tokens.ServerToken != "":
		c.Restored = name
		c.enter(trace.Epoch, trace.Tokens)
	}
	return nil, awaited(traces, max(c.Epoch, c.charterEpoch()))
}

// awaited refuses to go on while servers are stopped for a restore whose own server is silent.
func awaited(traces map[string]k3s.Trace, epoch int) error {
	for _, name := range slices.Sorted(maps.Keys(traces)) {
		trace := traces[name]
		if _, answers := traces[trace.Seed]; trace.Awaits > epoch && !answers {
			return fmt.Errorf("K3s on %s is stopped for a restore that began on %s, which does not answer; start that server and "+
				"run `pulumi up` again, or if it is lost, run `proxk3s restore` again", name, trace.Seed)
		}
	}
	return nil
}

func (c *Cluster) noteKept(ctx context.Context, kept *k3s.Reset) error {
	if c.NoteLost(ctx); c.HasServer() {
		return fmt.Errorf("%s holds a restore that began when no server was left, but there are servers now; if that restore made them, "+
			"see that they run and that SSH reaches them. Otherwise move that folder away, and they keep their data", kept.Folder)
	}
	kept.Names = c.names()
	c.expect(kept)
	return nil
}

// Prepare completes a new restore with its epoch and its nodes, and has the facts expect it. Observe comes first.
func (c *Cluster) Prepare(ctx context.Context, reset *k3s.Reset, problems *spec.Problems) {
	traces := c.traces(ctx)
	reset.Epoch = max(c.charterEpoch()+1, traces[latest(traces)].Epoch+1, int(time.Now().Unix()))
	if c.NoteLost(ctx); c.HasServer() {
		// The server of an unfinished restore comes first, as it alone can take that back.
		maps.DeleteFunc(traces, func(name string, _ k3s.Trace) bool { return !c.declares(name) || !c.Applied[name].Joined() })
		if reset.Seed = c.Known()[latest(traces)]; reset.Seed.Name == "" {
			problems.Add("cluster.pools", "no server that is to stay answers; start one, and see that SSH reaches it from here. "+
				"New ones are made only when no server has a VM any more, and those on dead hosts are out of the stack")
		}
		c.muster(reset, problems)
	}
	c.expect(reset)
}

// expect sets the facts to what they will be once a reset is finished.
func (c *Cluster) expect(reset *k3s.Reset) {
	c.Restored, c.Refound = reset.Seed.Name, c.Refound || reset.Seed.Name == ""
	c.enter(reset.Epoch, reset.Credentials)
	for name, seen := range c.Seen {
		seen.Working, seen.Cluster = name == reset.Seed.Name, ""
		if seen.Working {
			seen.Etcd, seen.Founding, seen.Held, seen.Epoch = true, false, false, reset.Epoch
		}
	}
	c.believe()
}

func (c *Cluster) enter(epoch int, tokens k3s.Credentials) {
	c.Epoch, c.Memory.Credentials.ServerToken, c.Memory.Credentials.AgentToken = epoch, tokens.ServerToken, tokens.AgentToken
}

func (c *Cluster) charterEpoch() int {
	if c.Charter == nil {
		return 0
	}
	return c.Charter.Epoch
}

func (c *Cluster) traces(ctx context.Context) map[string]k3s.Trace {
	var servers k3s.Servers
	for name, host := range c.Known() {
		if host.Server && c.Seen[name] != nil {
			servers = append(servers, host)
		}
	}
	return servers.Traces(ctx)
}

// latest names the server that knows most of the last restore, or the first by name. It is empty if there is none.
func latest(traces map[string]k3s.Trace) (best string) {
	rank := func(trace k3s.Trace) []int {
		switch {
		case trace.Unfinished:
			return []int{trace.Epoch, 2}
		case trace.Tokens.ServerToken != "":
			return []int{trace.Epoch, 1}
		}
		return []int{trace.Epoch, 0}
	}
	for _, name := range slices.Sorted(maps.Keys(traces)) {
		if best == "" || slices.Compare(rank(traces[name]), rank(traces[best])) > 0 {
			best = name
		}
	}
	return best
}

// muster lists the nodes to stop. None of the old cluster may go on beside the restored one.
func (c *Cluster) muster(reset *k3s.Reset, problems *spec.Problems) {
	var silent []string
	known := c.Known()
	for _, name := range slices.Sorted(maps.Keys(known)) {
		switch {
		case name == reset.Seed.Name:
		case c.Seen[name] != nil:
			reset.Others = append(reset.Others, known[name])
		case c.declares(name) && c.mayRun(name) && !c.Lost[name]:
			silent = append(silent, name)
		}
	}
	if reset.Names = c.names(); len(silent) > 0 {
		problems.Add("cluster.pools", "%s cannot be logged in to, and may go on as the old cluster; mend that, or power its VM off. "+
			"If its host is dead, take it out of the stack", strings.Join(silent, ", "))
	}
}

// names are those of all nodes, whether they are yet to be made or yet to leave.
func (c *Cluster) names() []string {
	names := slices.Collect(maps.Keys(c.Logins))
	for _, n := range c.Declared {
		names = append(names, n.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (f *Fleet) declares(name string) bool {
	return slices.ContainsFunc(f.Declared, func(n resolve.Node) bool { return n.Name == name })
}

func (f *Fleet) recordedMachine(name string) plan.VM {
	was := f.Applied[name]
	return f.Machine(name, was.Turn.Platform, was.Slot.VMID)
}

func (f *Fleet) mayRun(name string) bool {
	vm := f.recordedMachine(name)
	return vm.Standing != plan.Free && !vm.Stopped
}

// RefuseErasures keeps a restore from erasing any disk that still exists. Nobody reads the plan of its `pulumi up`,
// and the volume guard would go by the snapshot's volumes, not by those that are there. nodes are as planned.
func (f *Fleet) RefuseErasures(nodes []*plan.Node, problems *spec.Problems) {
	exists := func(name string) bool {
		vm := f.recordedMachine(name)
		return vm.Standing == plan.Ours && !vm.Record.NeverUsed()
	}
	const refusal = "%s would erase %s, which a restore never does; %s until the restore is finished"
	for _, n := range nodes {
		if n.Replaced() && n.Erasure != plan.Unused && exists(n.Name) {
			own := n.Own.Rebuild > n.Was.Slot.Rebuild.Node
			problems.Add(n.Path(own, "rebuild", "rebuild"), refusal, "this rebuild", n.Name, "lower it again")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Applied)) {
		was := f.Applied[name]
		if f.declares(name) || was.Slot == nil || !exists(name) {
			continue
		}
		path := "cluster.pools." + was.Turn.Pool
		if was.Turn.Pool == "" {
			path = "machines." + name
		}
		problems.Add(path, refusal, "its removal", name, "put it back in the stack")
	}
}
