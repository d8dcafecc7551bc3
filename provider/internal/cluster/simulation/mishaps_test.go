package simulation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var dataDisks = map[string]spec.DataDisk{"data": {Size: 10, Mount: "/data"}}

// begin writes the first stack file. Most files use only one platform.
func (w *world) begin() {
	serversOn := pick(w.random, platforms...)
	agentsOn := pick(w.random, serversOn, serversOn, pick(w.random, platforms...))
	servers, agents := pick(w.random, 1, 2, 3, 3), pick(w.random, 1, 1, 2)
	w.file = newFile(servers, agents, serversOn, agentsOn)
	w.log("%d servers on %s, %d agents on %s", servers, serversOn, agents, agentsOn)
}

// edit makes one change to the stack file.
func (w *world) edit() {
	f := w.file
	if w.interrupted != nil && w.applied != nil && w.random.IntN(3) == 0 {
		w.log("edit: back to the file of the last run that finished")
		w.file = w.applied.clone()
		return
	}
	name := pick(w.random, f.names()...)
	p, own := f.poolOf(name), f.nodes[name]
	edits := map[string]func(){
		"add a node beside":          func() { f.add(name[:len(name)-1] + pick(w.random, "1", "2", "3", "4")) },
		"remove":                     func() { f.remove(name) },
		"raise rebuild on":           func() { own.Rebuild++ },
		"lower rebuild on":           func() { own.Rebuild, p.Rebuild = max(0, own.Rebuild-1), max(0, p.Rebuild-1) },
		"raise the pool's rebuild:":  func() { p.Rebuild++ },
		"raise restart on":           func() { own.Restart++ },
		"change the version:":        func() { f.version = pick(w.random, versions...) },
		"change the pool's memory:":  func() { p.Memory = pick[spec.MiB](w.random, 0, 8192) },
		"give the pool a data disk:": func() { p.Disks = dataDisks },
		"change the pool's setup:":   func() { p.Setup = pick(w.random, "", "true", ":") },
		"change the pool's labels:":  func() { p.Labels = map[string]string{"zone": pick(w.random, "a", "b")} },
		"change maxUnavailable:":     func() { f.pools["w"].MaxUnavailable = pick(w.random, 1, 2) },
		"change a shared setting:":   func() { f.disabled = pick(w.random, nil, []string{"servicelb"}) },
		"stop or start:":             func() { f.stopped = !f.stopped },
		"rotate the tokens:":         func() { f.rotate.Tokens++ },
	}
	if p.Platform != spec.PlatformExisting {
		edits["renumber"] = func() { own.Address = pick(w.random, "", fmt.Sprint("192.0.2.", vmIDOf(name)+20)) }
	}
	if p.Platform == spec.PlatformProxmox {
		edits["move"] = func() { own.Host = pick(w.random, "pve1", "pve2") }
		edits["maintenance:"] = func() { f.maintenance = pick(w.random, nil, []string{"pve1"}, []string{"pve3"}) }
	}
	what := pick(w.random, append(sorted(edits), "add a node beside", "remove", "change the version:")...)
	edits[what]()
	w.log("edit: %s %s; now %v at %s", what, name, f.names(), f.version)
}

// byHand changes a machine without the stack knowing about it.
func (w *world) byHand() {
	if len(w.machines) == 0 {
		return
	}
	m := w.machines[pick(w.random, sorted(w.machines)...)]
	changes := map[string]func(){
		"power off":              m.powerOff,
		"stop K3s on":            func() { m.active = false },
		"silence":                func() { m.silent = true },
		"delete":                 func() { w.deleteByHand(m.name) },
		"take offline the host:": func() { w.loseHost(m.host) },
		"bring all back:":        w.heal,
		"upgrade K3s on": func() {
			if newer := pick(w.random, versions...); m.active && newer > m.binary {
				m.binary, m.running, m.byHand = newer, newer, true
			}
		},
	}
	what := pick(w.random, sorted(changes)...)
	if w.offline[m.host] {
		what = "bring all back:"
	}
	w.disturbed = true
	w.log("by hand: %s %s", what, m.name)
	changes[what]()
}

func (w *world) loseHost(host string) {
	w.offline[host] = true
	for _, m := range w.machines {
		if m.host == host {
			m.powerOff()
		}
	}
}

// heal brings the hosts back, and starts what is off.
func (w *world) heal() {
	clear(w.offline)
	w.twins = nil // Their addresses are in use again, so their owner deletes them.
	for _, m := range w.machines {
		m.silent = false
		if m.enabled && !m.active {
			m.start()
		}
		m.stopped = false
	}
}

// damageState loses records, or puts older ones in their place.
func (w *world) damageState() {
	w.stateDamaged, w.forgotRun = true, w.forgotRun || w.everInterrupted
	for _, m := range w.machines {
		if m.cluster != nil && w.everRotated {
			m.cluster.lenient = true
		}
	}
	ids := w.state.ids()
	if len(ids) == 0 {
		return
	}
	some := func(change func(id)) {
		one, odds := pick(w.random, ids...), pick(w.random, 2, 5)
		chosen := pick(w.random,
			func(i id) bool { return i.name == one.name },
			func(i id) bool { return i.kind == one.kind },
			func(id) bool { return w.random.IntN(odds) == 0 },
		)
		for _, i := range ids {
			if chosen(i) {
				change(i)
			}
		}
	}
	w.disturbed = true
	age := w.random.IntN(len(w.saved))
	older := w.saved[age]
	switch w.random.IntN(6) {
	case 0:
		w.log("state: a destroy fails")
		w.destroy(ids, w.random.IntN(2*len(ids)))
	case 1:
		target := pick(w.random, ids...)
		w.log("state: destroy --target %s", target)
		w.destroy(w.state.dependents(target), w.random.IntN(4*len(ids)))
	case 2, 3:
		w.log("state: that of run %d is imported", age)
		w.state = maps.Clone(older)
	case 4:
		some(func(i id) {
			w.log("state: %s is lost", i)
			delete(w.state, i)
		})
	case 5:
		some(func(i id) {
			w.log("state: %s is as after run %d", i, age)
			delete(w.state, i)
			if older[i].token != "" {
				w.state[i] = older[i]
			}
		})
	}
}

// destroy runs a destroy that fails after some actions. Most often it fails at the first machine, as it would with an
// expired token.
func (w *world) destroy(targets []id, actions int) {
	r := w.newRun(nil)
	r.ending, r.actions = fails, actions
	if w.random.IntN(3) > 0 {
		kept := []string{"ClusterState", "NodeDrain", "ProxmoxClaim", "LibvirtClaim", "HostClaim"}
		r.actions = 2 * len(targets)
		targets = slices.DeleteFunc(targets, func(i id) bool { return slices.Contains(kept, i.kind) })
	}
	r.delete(targets)
}

// asFirstRelease turns the marks and the saved states into those that 0.1.0 would have left. It may first rebuild the
// agents.
func (w *world) asFirstRelease() {
	if w.random.IntN(2) == 0 {
		w.file.pools["w"].Rebuild++
		_, err := w.up(finishes)
		w.expect(err == nil, "a rebuild fails: %v", err)
	}
	w.log("all that was 0.1.0")
	w.disturbed = true
	for _, m := range w.machines {
		m.record = nil
	}
	for _, s := range append([]stackState{w.state}, w.saved...) {
		for i, r := range s {
			r.outputs = as[object](r.outputs)
			want, _ := r.outputs["want"].(object)
			placement, _ := want["slot"].(object)
			for _, key := range []string{"record", "repair", "uninstaller", "format"} {
				delete(want, key)
			}
			delete(placement, "highest")
			s[i] = r
		}
	}
}
