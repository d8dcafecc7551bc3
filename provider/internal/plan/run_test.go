package plan_test

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// run models the resources that package cluster registers for a plan. A resource's work and its record in state are
// separate actions, so that a run can be killed between any two.
type run struct {
	*world
	*plan.Plan
	lanes []*lane
	// serving has the machines that were Ready when the run began, or would have been with a quorum.
	serving map[*machine]bool
}

// lane is a sequence of actions. Lanes run in parallel, in any interleaving.
type lane struct {
	name    string
	actions []action
}

type action struct {
	event string
	// after names the lanes that must have finished.
	after []string
	do    func()
}

func (l *lane) then(when bool, event string, do func()) {
	if when {
		l.actions = append(l.actions, action{event: l.name + " " + event, do: do})
	}
}

func (l *lane) await(lanes ...string) { l.actions = append(l.actions, action{after: lanes}) }

func never(string) bool { return false }

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func differs[T any](last *T, want T) bool { return asJSON(last) != asJSON(want) }

// run carries out a plan until killed says so, and says whether it finished.
func (w *world) run(p *plan.Plan, killed func(event string) bool) bool {
	w.note("plan: %q", p.Describe())
	r := &run{world: w, Plan: p, serving: map[*machine]bool{}}
	for _, m := range w.nodes {
		r.serving[m] = m.active && !m.notReady
	}
	r.clusterStateLane()
	for _, n := range p.Nodes {
		r.nodeLane(n)
	}
	r.nodeRemovalLane()
	for _, name := range sorted(w.records) {
		if !slices.ContainsFunc(p.Nodes, func(n *plan.Node) bool { return n.Name == name }) {
			r.deleteLane(name)
		}
	}
	for len(r.lanes) > 0 {
		ready := slices.DeleteFunc(slices.Clone(r.lanes), r.waits)
		w.require(len(ready) > 0, "the resources wait for each other")
		next := ready[w.random.IntN(len(ready))]
		action := next.actions[0]
		if action.do != nil {
			w.note("%s", action.event)
			action.do()
			if killed(action.event) {
				w.note("killed")
				return false
			}
		}
		next.actions = next.actions[1:]
		r.lanes = slices.DeleteFunc(r.lanes, func(l *lane) bool { return len(l.actions) == 0 })
	}
	return true
}

func (r *run) lane(name string, after ...string) *lane {
	l := &lane{name: name}
	l.await(after...)
	r.lanes = append(r.lanes, l)
	return l
}

func (r *run) waits(l *lane) bool {
	after := l.actions[0].after
	return slices.ContainsFunc(r.lanes, func(other *lane) bool { return slices.Contains(after, other.name) })
}

func (r *run) record(name string, change func(*plan.NodeRecord)) func() {
	return func() {
		records := r.records[name]
		change(&records)
		r.records[name] = records
	}
}

func (r *run) clusterStateLane() {
	l := r.lane("ClusterState")
	l.then(r.Snapshot, "snapshot", func() { r.require(r.quorum(), "no quorum for the snapshot") })
	l.then(r.Quorum, "uncordons", func() {
		maps.DeleteFunc(r.out, func(name, _ string) bool { return r.Was(name).InService() && r.works(r.vm(name)) })
	})
	for _, name := range r.Evicted() {
		r.removeFromCluster(l, name, false)
	}
	l.then(differs(r.clusterState, r.Cluster), "recorded", func() { r.clusterState = &r.Cluster })
}

func (r *run) nodeLane(n *plan.Node) {
	l, was := r.lane(n.Name, "ClusterState"), r.records[n.Name]
	if n.Was.Booted() && n.NeedsRollout() {
		l.await(n.After...)
	}
	if n.GoesDown() && r.Bootstrapped && !slices.Contains(r.Evicted(), n.Name) {
		l.then(n.Health != plan.Down, "drained", func() { r.drain(n.Name, n.Drain) })
		if n.NeedsDisk() {
			r.removeFromCluster(l, n.Name, n.Health == plan.Up)
		}
	}
	l.then(differs(was.Drain, n.Drain), "NodeDrain recorded",
		r.record(n.Name, func(a *plan.NodeRecord) { a.Drain = &n.Drain }))

	l.then(n.NeedsDisk() && was.Placement != nil, "VM deleted", func() { r.erase(n.Name) })
	l.then(!n.NeedsDisk() && n.Machine.Presence == plan.Owned, "record written", func() {
		r.vms[n.VMID].record, r.vms[n.VMID].noRecord = n.Record.MergedWith(n.Machine.Record), false
	})
	l.then(differs(was.Placement, n.Placement), "claim recorded", r.record(n.Name, func(a *plan.NodeRecord) {
		a.Placement = &n.Placement
	}))
	l.then(n.NeedsDisk(), "VM created", func() {
		r.require(r.vms[n.VMID] == nil && !r.foreign[n.VMID] && !r.offline[n.Host],
			"VM %d cannot be made on %s", n.VMID, n.Host)
		r.vms[n.VMID] = &machine{
			name: n.Name, host: n.Host, server: n.IsServer(), hardware: n.Boot.Hardware, record: n.Record,
		}
	})
	l.then(n.NeedsDisk(), "booted", func() { r.vm(n.Name).record = n.Record.MarkedInUse("") })
	if m := r.vm(n.Name); !n.NeedsDisk() && n.MayReboot() {
		l.then(differs(&m.hardware, n.Boot.Hardware), "powered off", func() {
			r.stop(n)
			m.stopped, m.hardware = true, n.Boot.Hardware
		})
		l.then(true, "powered on", func() { m.stopped, m.active = false, m.active || m.stopped && m.enabled })
	}
	l.then(differs(was.Boot, n.Boot), "boot recorded", r.record(n.Name, func(a *plan.NodeRecord) { a.Boot = &n.Boot }))
	l.then(n.NeedsRollout(), "installed", r.record(n.Name, func(a *plan.NodeRecord) {
		a.Installed, r.vm(n.Name).binary = n.Version, n.Version
	}))

	l.await(n.After...)
	if n.NeedsRollout() {
		l.then(true, "stopped", func() {
			if r.vm(n.Name).rollout != n.Drain.Rollout {
				r.stop(n)
			}
		})
		l.then(true, "started", func() { r.start(n) })
		if n.IsServer() && len(n.After) == 0 {
			// Servers that are revived together wait here for each other.
			r.lane(n.Name+" start", "ClusterState").actions = l.actions
			l.actions = nil
			l.await(n.Name + " start")
			l.await(r.firstStarts()...)
		}
		l.then(true, "ready", func() {
			r.require(r.works(r.vm(n.Name)) && r.quorum(), "%s never becomes Ready", n.Name)
			r.nodes[n.Name], r.vm(n.Name).bootstrapping = r.vm(n.Name), false
			delete(r.out, n.Name)
		})
	}
	l.then(differs(was.Ready, n.Ready), "NodeReady recorded",
		r.record(n.Name, func(a *plan.NodeRecord) { a.Ready = &n.Ready }))
}

func (r *run) firstStarts() (lanes []string) {
	for _, n := range r.Nodes {
		lanes = append(lanes, n.Name+" start")
	}
	return lanes
}

func (r *run) nodeRemovalLane() {
	l := r.lane("NodeRemoval", "ClusterState")
	for _, n := range r.Nodes {
		l.await(n.Name)
	}
	if r.removal == r.Cluster.Generation {
		return
	}
	l.then(true, "uncordons", func() { clear(r.out) })
	for _, removed := range r.RemovedNodes {
		if r.Bootstrapped && removed.Was.Booted() && !slices.Contains(r.Evicted(), removed.Name) {
			l.then(removed.Health != plan.Down, "drains "+removed.Name, func() {
				r.drain(removed.Name, *removed.Was.Drain)
			})
			r.removeFromCluster(l, removed.Name, removed.Health == plan.Up)
			l.then(true, "is done with "+removed.Name, func() { delete(r.out, removed.Name) })
		}
	}
	l.then(true, "recorded", func() { r.removal = r.Cluster.Generation })
}

func (r *run) deleteLane(name string) {
	l := r.lane(name, "NodeRemoval")
	l.then(true, "NodeReady forgotten", r.record(name, func(a *plan.NodeRecord) { a.Ready, a.Installed = nil, "" }))
	l.then(true, "boot forgotten", r.record(name, func(a *plan.NodeRecord) { a.Boot = nil }))
	if slices.ContainsFunc(r.Away(), func(l *plan.RemovedNode) bool { return l.Name == name }) {
		return
	}
	l.then(true, "VM deleted", func() { r.erase(name) })
	l.then(true, "claim forgotten", r.record(name, func(a *plan.NodeRecord) { a.Placement = nil }))
	l.then(true, "NodeDrain forgotten", func() { delete(r.records, name); delete(r.out, name) })
}

func (r *run) removeFromCluster(l *lane, name string, alive bool) {
	m := r.vm(name)
	leaveEtcd := func() {
		r.require(r.quorum(), "no quorum to remove %s", name)
		delete(r.voters, name)
		r.require(r.quorum(), "removing %s ended the quorum", name)
	}
	l.then(alive && m.server, "takes "+name+" out of etcd", func() { leaveEtcd(); m.enabled, m.active = false, false })
	l.then(m != nil && !m.silent, "stops "+name, func() { m.enabled, m.active = false, false })
	l.then(true, "deletes Node "+name, func() { leaveEtcd(); delete(r.nodes, name) })
}

func (r *run) drain(name string, drain state.NodeDrain) {
	r.require(r.quorum(), "no quorum to drain %s", name)
	if r.nodes[name] != nil {
		r.takeOut(name, drain)
	}
}

func (r *run) stop(n *plan.Node) {
	m := r.vm(n.Name)
	// A node that the run found down may come up by itself, but is not counted on before it is Ready.
	if r.Bootstrapped && r.serving[m] && r.works(m) {
		_, drained := r.out[m.name]
		r.require(drained, "%s is stopped without a drain", m.name)
		r.takeOut(m.name, n.Drain)
	}
	m.active, m.notReady = false, false
}

// takeOut checks that at most one server is down at a time, and at most maxUnavailable agents of a pool.
func (r *run) takeOut(name string, drain state.NodeDrain) {
	if _, already := r.out[name]; already {
		return
	}
	group, most := "servers", 1
	if drain.Role != spec.RoleServer {
		group = drain.Pool
		if i := slices.IndexFunc(r.Nodes, func(n *plan.Node) bool { return n.PoolName == group }); i >= 0 {
			most = r.Nodes[i].Pool.MaxUnavailable
		}
	}
	r.out[name] = group
	down := maps.Clone(r.out)
	// A node that is being removed does not count.
	maps.DeleteFunc(down, func(other, in string) bool { return in != group || other != name && r.leaves(other) })
	r.require(len(down) <= most, "%v are down together", sorted(down))
}

func (r *run) leaves(name string) bool {
	return !slices.ContainsFunc(r.Nodes, func(n *plan.Node) bool { return n.Name == name })
}

func (r *run) start(n *plan.Node) {
	m := r.vm(n.Name)
	r.require(!m.stopped && !m.silent, "%s cannot be logged in to", n.Name)
	switch {
	case !n.IsServer() || r.voters[n.Name] == m:
	case r.Bootstraps(n):
		r.require(len(r.voters) == 0, "%s bootstraps a second cluster", n.Name)
		r.voters[n.Name], m.bootstrapping = m, true
	default:
		r.require(r.voters[n.Name] == nil, "etcd still has an earlier %s", n.Name)
		// K3s compares with the server that it joins through. A server that is being removed is the last choice.
		for _, peer := range r.voters {
			r.require(!r.works(peer) || r.leaves(peer.name) || peer.shared == n.Ready.SharedConfigHash,
				"%s differs from %s in shared settings", n.Name, peer.name)
		}
		r.voters[n.Name] = m
	}
	m.enabled, m.active = true, true
	m.rollout, m.shared, m.restoreGeneration = n.Drain.Rollout, n.Ready.SharedConfigHash, n.Ready.RestoreGeneration
	m.etcd, m.version = m.server, m.binary
}

func (r *run) erase(name string) {
	m := r.vm(name)
	if m == nil || r.offline[m.host] {
		return
	}
	r.require(!r.Bootstrapped || r.voters[name] != m && r.nodes[name] != m,
		"%s is erased while it is in the cluster", name)
	if !m.record.DiskUnused() {
		r.erased = append(r.erased, name)
	}
	r.deleteVM(name)
}
