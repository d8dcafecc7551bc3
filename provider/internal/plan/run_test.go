package plan_test

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// run models the resources that package k3s lays a plan out as. What a step does and its record in state
// are separate acts, so that a kill can fall between any two.
type run struct {
	*world
	*plan.Plan
	lanes []*lane
	// serving has the machines that were Ready when the run began, or would have been with a quorum.
	serving map[*machine]bool
}

// lane is a sequence of acts. Lanes run side by side, in any interleaving.
type lane struct {
	name string
	acts []act
}

type act struct {
	event string
	// after names the lanes that must have finished.
	after []string
	do    func()
}

func (l *lane) then(when bool, event string, do func()) {
	if when {
		l.acts = append(l.acts, act{event: l.name + " " + event, do: do})
	}
}

func (l *lane) await(lanes ...string) { l.acts = append(l.acts, act{after: lanes}) }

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
		r.serving[m] = m.active && !m.ailing
	}
	r.charterLane()
	for _, n := range p.Nodes {
		r.nodeLane(n)
	}
	r.rosterLane()
	for _, name := range sorted(w.applied) {
		if !slices.ContainsFunc(p.Nodes, func(n *plan.Node) bool { return n.Name == name }) {
			r.deleteLane(name)
		}
	}
	for len(r.lanes) > 0 {
		ready := slices.DeleteFunc(slices.Clone(r.lanes), r.waits)
		w.require(len(ready) > 0, "the steps wait for each other")
		next := ready[w.random.IntN(len(ready))]
		act := next.acts[0]
		if act.do != nil {
			w.note("%s", act.event)
			act.do()
			if killed(act.event) {
				w.note("killed")
				return false
			}
		}
		next.acts = next.acts[1:]
		r.lanes = slices.DeleteFunc(r.lanes, func(l *lane) bool { return len(l.acts) == 0 })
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
	return slices.ContainsFunc(r.lanes, func(other *lane) bool { return slices.Contains(l.acts[0].after, other.name) })
}

func (r *run) record(name string, change func(*plan.Applied)) func() {
	return func() {
		applied := r.applied[name]
		change(&applied)
		r.applied[name] = applied
	}
}

func (r *run) charterLane() {
	l := r.lane("charter")
	l.then(r.Snapshot, "snapshot", func() { r.require(r.quorum(), "no quorum for the snapshot") })
	l.then(r.Quorum, "uncordons", func() {
		maps.DeleteFunc(r.out, func(name, _ string) bool { return r.Was(name).InService() && r.works(r.vm(name)) })
	})
	for _, name := range r.Evicted() {
		r.retire(l, name, false)
	}
	l.then(differs(r.charter, r.Charter), "recorded", func() { r.charter = &r.Charter })
}

func (r *run) nodeLane(n *plan.Node) {
	l, was := r.lane(n.Name, "charter"), r.applied[n.Name]
	if n.Was.Born() && n.Busy() {
		l.await(n.After...)
	}
	if n.GoesDown() && r.Founded && !slices.Contains(r.Evicted(), n.Name) {
		l.then(n.Health != plan.Down, "drained", func() { r.drain(n.Name, n.Turn) })
		if n.Fresh() {
			r.retire(l, n.Name, n.Health == plan.Up)
		}
	}
	l.then(differs(was.Turn, n.Turn), "turn recorded", r.record(n.Name, func(a *plan.Applied) { a.Turn = &n.Turn }))

	l.then(n.Fresh() && was.Slot != nil, "VM deleted", func() { r.erase(n.Name) })
	l.then(!n.Fresh() && n.VM.Standing == plan.Ours, "record written", func() {
		r.vms[n.VMID].record, r.vms[n.VMID].bare = n.Record.Over(n.VM.Record), false
	})
	l.then(differs(was.Slot, n.Slot), "claim recorded", r.record(n.Name, func(a *plan.Applied) { a.Slot = &n.Slot }))
	l.then(n.Fresh(), "VM created", func() {
		r.require(r.vms[n.VMID] == nil && !r.strange[n.VMID] && !r.offline[n.Host], "VM %d cannot be made on %s", n.VMID, n.Host)
		r.vms[n.VMID] = &machine{name: n.Name, host: n.Host, server: n.IsServer(), hardware: n.Machine.Hardware, record: n.Record}
	})
	l.then(n.Fresh(), "booted", func() { r.vm(n.Name).record = n.Record.InUse("") })
	if m := r.vm(n.Name); !n.Fresh() && n.Refits() {
		l.then(differs(&m.hardware, n.Machine.Hardware), "powered off", func() {
			r.stop(n)
			m.stopped, m.hardware = true, n.Machine.Hardware
		})
		l.then(true, "powered on", func() { m.stopped, m.active = false, m.active || m.stopped && m.enabled })
	}
	l.then(differs(was.Machine, n.Machine), "guest recorded", r.record(n.Name, func(a *plan.Applied) { a.Machine = &n.Machine }))
	l.then(n.Busy(), "installed", r.record(n.Name, func(a *plan.Applied) { a.Installed, r.vm(n.Name).binary = n.Version, n.Version }))

	l.await(n.After...)
	if n.Busy() {
		l.then(true, "stopped", func() {
			if r.vm(n.Name).roll != n.Turn.Roll {
				r.stop(n)
			}
		})
		l.then(true, "started", func() { r.start(n) })
		if n.IsServer() && len(n.After) == 0 {
			// Servers that are revived together wait here for each other.
			r.lane(n.Name+" start", "charter").acts = l.acts
			l.acts = nil
			l.await(n.Name + " start")
			l.await(r.firstStarts()...)
		}
		l.then(true, "ready", func() {
			r.require(r.works(r.vm(n.Name)) && r.quorum(), "%s never becomes Ready", n.Name)
			r.nodes[n.Name], r.vm(n.Name).founding = r.vm(n.Name), false
			delete(r.out, n.Name)
		})
	}
	l.then(differs(was.Member, n.Member), "member recorded", r.record(n.Name, func(a *plan.Applied) { a.Member = &n.Member }))
}

func (r *run) firstStarts() (lanes []string) {
	for _, n := range r.Nodes {
		lanes = append(lanes, n.Name+" start")
	}
	return lanes
}

func (r *run) rosterLane() {
	l := r.lane("roster", "charter")
	for _, n := range r.Nodes {
		l.await(n.Name)
	}
	if r.rostered == r.Charter.Generation {
		return
	}
	l.then(true, "uncordons", func() { clear(r.out) })
	for _, leaver := range r.Leavers {
		if r.Founded && leaver.Was.Born() && !slices.Contains(r.Evicted(), leaver.Name) {
			l.then(leaver.Health != plan.Down, "drains "+leaver.Name, func() { r.drain(leaver.Name, *leaver.Was.Turn) })
			r.retire(l, leaver.Name, leaver.Health == plan.Up)
			l.then(true, "is done with "+leaver.Name, func() { delete(r.out, leaver.Name) })
		}
	}
	l.then(true, "recorded", func() { r.rostered = r.Charter.Generation })
}

func (r *run) deleteLane(name string) {
	l := r.lane(name, "roster")
	l.then(true, "member forgotten", r.record(name, func(a *plan.Applied) { a.Member, a.Installed = nil, "" }))
	l.then(true, "guest forgotten", r.record(name, func(a *plan.Applied) { a.Machine = nil }))
	if slices.ContainsFunc(r.Away(), func(l *plan.Leaver) bool { return l.Name == name }) {
		return
	}
	l.then(true, "VM deleted", func() { r.erase(name) })
	l.then(true, "claim forgotten", r.record(name, func(a *plan.Applied) { a.Slot = nil }))
	l.then(true, "turn forgotten", func() { delete(r.applied, name); delete(r.out, name) })
}

func (r *run) retire(l *lane, name string, alive bool) {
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

func (r *run) drain(name string, turn plan.Turn) {
	r.require(r.quorum(), "no quorum to drain %s", name)
	if r.nodes[name] != nil {
		r.takeOut(name, turn)
	}
}

func (r *run) stop(n *plan.Node) {
	m := r.vm(n.Name)
	// A node that the run found down may come up by itself, but is not counted on before it is Ready.
	if r.Founded && r.serving[m] && r.works(m) {
		_, drained := r.out[m.name]
		r.require(drained, "%s is stopped without a drain", m.name)
		r.takeOut(m.name, n.Turn)
	}
	m.active, m.ailing = false, false
}

// takeOut holds a run to one server at a time, and to maxUnavailable agents of a pool.
func (r *run) takeOut(name string, turn plan.Turn) {
	if _, already := r.out[name]; already {
		return
	}
	group, most := "servers", 1
	if turn.Role != spec.RoleServer {
		group = turn.Pool
		if i := slices.IndexFunc(r.Nodes, func(n *plan.Node) bool { return n.PoolName == group }); i >= 0 {
			most = r.Nodes[i].Pool.MaxUnavailable
		}
	}
	r.out[name] = group
	down := maps.Clone(r.out)
	// A node that is on its way out of the cluster is no longer owed.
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
	case r.Founds(n):
		r.require(len(r.voters) == 0, "%s founds a second cluster", n.Name)
		r.voters[n.Name], m.founding = m, true
	default:
		r.require(r.voters[n.Name] == nil, "etcd still has an earlier %s", n.Name)
		// K3s compares with the server that it joins through. A leaver is the last choice.
		for _, peer := range r.voters {
			r.require(!r.works(peer) || r.leaves(peer.name) || peer.shared == n.Member.Shared, "%s differs from %s in shared settings", n.Name, peer.name)
		}
		r.voters[n.Name] = m
	}
	m.enabled, m.active, m.roll, m.shared, m.epoch = true, true, n.Turn.Roll, n.Member.Shared, n.Member.Epoch
	m.etcd, m.version = m.server, m.binary
}

func (r *run) erase(name string) {
	m := r.vm(name)
	if m == nil || r.offline[m.host] {
		return
	}
	r.require(!r.Founded || r.voters[name] != m && r.nodes[name] != m, "%s is erased while it is in the cluster", name)
	if !m.record.DiskUnused() {
		r.erased = append(r.erased, name)
	}
	r.deleteVM(name)
}
