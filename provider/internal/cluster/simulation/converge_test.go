package simulation

import (
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// problemsOf returns the problems in an error of the planner, which returns no other kind of error.
func problemsOf(err error) spec.Problems {
	problems, _ := errors.AsType[spec.Problems](err)
	return problems
}

// up plans and runs. The run is nil if the plan is refused.
func (w *world) up(ending ending) (*run, error) {
	return w.upTo(ending, func(lines int) int { return w.random.IntN(10 + 16*lines) })
}

// upTo is up with a choice of when the run ends. actions gets the number of lines in the plan, and returns the number
// of actions before the ending.
func (w *world) upTo(ending ending, actions func(lines int) int) (*run, error) {
	o, err := w.preview()
	if err != nil {
		w.log("up is refused: %v", err)
		w.checkRefusals(problemsOf(err))
		return nil, err
	}
	lines := o.plan.Describe()
	w.everRotated = w.everRotated || o.plan.Rotation.Tokens
	w.log("up, run %d: %q", len(w.saved), lines)
	for _, m := range w.machines {
		m.byHand = m.byHand && m.binary != w.file.version
	}
	for _, n := range o.plan.Nodes {
		// Only state knew the highest rebuild of a machine of 0.1.0. Without that, the file's number counts as applied.
		if m := w.machines[n.Name]; m != nil && m.record == nil && w.stateDamaged {
			m.rebuilt.Pool = min(m.rebuilt.Pool, max(n.Pool.Rebuild, n.Placement.Highest.Pool))
			m.rebuilt.Node = min(m.rebuilt.Node, max(n.Override.Rebuild, n.Placement.Highest.Node))
		}
	}
	r := w.newRun(o)
	r.ending, r.actions = ending, actions(len(lines))
	err = r.up()
	if err == nil {
		w.applied, w.interrupted = w.file.clone(), nil
	} else {
		w.interrupted, w.everInterrupted = w.file.clone(), true
	}
	w.saved = append(w.saved, maps.Clone(w.state))
	return r, err
}

// oneWay matches the reasons why an edit that has begun cannot simply be reverted.
var oneWay = regexp.MustCompile(
	`cannot go back a minor version|different cluster-wide settings|no quorum|a data disk goes only|` +
		`needs the cluster to run`)

// checkRefusals checks that an interrupted edit can be both finished and reverted, if nothing else has happened.
func (w *world) checkRefusals(refusals spec.Problems) {
	for _, refusal := range refusals {
		finishes, reverts := reflect.DeepEqual(w.file, w.interrupted), reflect.DeepEqual(w.file, w.applied)
		w.expect(w.disturbed || !finishes, "an interrupted edit cannot be finished: %s", refusal.Message)
		w.expect(w.disturbed || !reverts || oneWay.MatchString(refusal.Message),
			"an edit cannot be reverted: %s", refusal.Message)
	}
}

// converge does what a user would do after the failures: it brings the machines back, and does what each refusal says.
// It says whether the stack ended up as declared. That may fail only if the cluster's data is gone.
func (w *world) converge() bool {
	if w.file.stopped {
		_, _ = w.up(finishes) // It is refused if there is other work.
		w.log("edit: start")
		w.file.stopped = false
	}
	if w.disturbed {
		_, _ = w.up(finishes) // While machines are down, the run may be refused or fail.
		w.log("all machines are brought back")
		w.heal()
	}
	for range 6 {
		r, err := w.up(finishes)
		switch {
		case len(w.violations) > 0:
			return false
		case err == nil:
			w.expectSettled(r)
			return true
		case w.disturbed && w.everBootstrapped && w.lost():
			return false
		case w.stateDamaged && strings.Contains(err.Error(), "is in another cluster"):
			return false // A host that nothing led to has begun one, and a person has to choose.
		case r != nil:
			w.expect(false, "a plain up fails: %v", err)
			return false
		case !w.follow(problemsOf(err)[0].Message):
			w.expect(false, "a refusal names no remedy: %v", err)
			return false
		}
	}
	w.expect(false, "the refusals do not end")
	return false
}

var (
	nodeName  = regexp.MustCompile(`h-[sw]-\d`)
	toDeclare = regexp.MustCompile(`declare (v[\d.]+\+k3s1)`)
)

// follow applies the remedy that a refusal names. Where there are several, it picks the one that keeps all data.
func (w *world) follow(refusal string) (known bool) {
	f, named := w.file, nodeName.FindAllString(refusal, -1)
	w.timesRefused[refusal]++
	says := func(text string) bool { return strings.Contains(refusal, text) }
	switch {
	case says("remove it from the stack for one run"):
		f.remove(named[0])
	case toDeclare.MatchString(refusal):
		f.version = spec.Version(toDeclare.FindStringSubmatch(refusal)[1])
	case says("finish the edit that has begun") && w.interrupted != nil && w.timesRefused[refusal] == 3:
		w.file = w.interrupted.clone()
	case says("kubectl delete node") && w.machines[named[len(named)-1]] == nil:
		for _, m := range w.machines {
			if m.cluster != nil {
				m.cluster.deleteNode(named[len(named)-1])
			}
		}
	case says("declare or bring back one of them"):
		w.keepAll()
	case says("start it, and see that SSH reaches it"):
		w.machines[named[0]].powerOn()
	case says("put that back until the server is up"), says("before the cluster is up"),
		says("different cluster-wide settings, tokens") && f.rotate.Tokens > 0:
		f.rotate.Tokens = 0
	case says("put its address back"), says("move that one away first"):
		m := w.machines[named[0]]
		f.nodes[m.name].Address = m.record.Address
	case says("has no host to go to"):
		f.maintenance = nil
	case says("declare it again"):
		f.add(named[0])
	case says("a data disk goes only with its machine; put it back"):
		for _, p := range f.pools {
			p.Disks = dataDisks
		}
	case says("or raise it once more"): // No history restores a machine, so this rebuild is unfinished.
		f.nodes[named[0]].Rebuild++
	case says("lower rebuild again"):
		f.poolOf(named[0]).Rebuild, f.nodes[named[0]].Rebuild = 0, 0
	case says("in a run that removes and rebuilds nothing"):
		w.keepAll()
		for name, m := range w.machines {
			if says("another address") && m.record != nil && m.platform != spec.PlatformExisting {
				f.nodes[name].Address = m.record.Address
			}
		}
		fallthrough
	case says("or raise restart on them"), says("restart, rebuild or remove that first"):
		for name, m := range w.machines {
			if !m.ready() {
				f.nodes[name].Restart++
			}
		}
	case says("change those and replace servers in separate runs"):
		// Either the servers are left alone for now, or else the setting is.
		before := f.clone()
		w.keepAll()
		if reflect.DeepEqual(f, before) {
			f.disabled = map[int][]string{0: {"servicelb"}}[len(f.disabled)]
		}
	default:
		return false
	}
	w.log("the refusal is followed")
	return true
}

// keepAll reverts the removals and rebuilds that are pending.
func (w *world) keepAll() {
	for name := range w.machines {
		w.file.add(name)
		w.file.poolOf(name).Rebuild, w.file.nodes[name].Rebuild = 0, 0
	}
}

// expectSettled checks that the machines are as the file says, and that another run does nothing.
func (w *world) expectSettled(r *run) {
	first := w.machines[r.plan.Nodes[0].Name]
	warnings := strings.Join(r.plan.Warnings(), "\n")
	for _, n := range r.plan.Nodes {
		m := w.machines[n.Name]
		w.expect(m != nil && m.cluster == first.cluster && m.ready(), "%s is not in service", n.Name)
		if len(w.violations) > 0 {
			return
		}
		w.expect(!m.cluster.cordoned[n.Name] || w.forgotRun, "%s is left cordoned", n.Name)
		w.expect(!slices.Contains(w.file.maintenance, m.host), "%s is left on %s", n.Name, m.host)
		w.expect(!n.IsVM() || strings.HasPrefix(m.address(), n.Address+"/") || w.forgotRun, "%s has another address", n.Name)
		w.expect(m.running == n.Version, "%s runs %s", n.Name, m.running)
		w.expect(!n.IsVM() || m.hardware.Memory == n.Memory || w.forgotRun, "%s has other hardware", n.Name)
		rebuilt := m.rebuilt.Pool >= n.Pool.Rebuild && m.rebuilt.Node >= n.Override.Rebuild
		w.expect(rebuilt || w.disturbed, "%s was not rebuilt", n.Name)
		w.expect(m.record != nil && !m.record.DiskUnused(), "%s has no record that it is in use", n.Name)
	}
	for name, m := range w.machines {
		// proxk3s cannot find an existing host that is in neither the file nor state.
		stray := w.disturbed && (m.platform == spec.PlatformExisting || strings.Contains(warnings, name))
		// A run that is killed between marking a host and recording its claim leaves only the mark there.
		onlyMarked := m.platform == spec.PlatformExisting && !m.hasData
		w.expect(w.file.has(name) || stray || onlyMarked, "%s is left over", name)
	}
	for name := range first.cluster.nodes {
		w.expect(w.file.has(name) || w.disturbed, "%s is left in the cluster", name)
	}
	again, err := w.up(finishes)
	w.expect(err == nil, "a second up fails: %v", err)
	if err == nil {
		w.expect(len(again.ran) == 0 && len(again.plan.Describe()) == 0, "a second up is not empty: %v",
			slices.SortedFunc(slices.Values(again.ran), compareIDs))
	}
}
