package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// ForgetVariable is the environment variable that names the removed nodes whose hosts will never be back.
const ForgetVariable = "PROXK3S_FORGET"

// RemovedNode is a node that is no longer wanted.
type RemovedNode struct {
	Name    string
	Was     NodeRecord
	Machine Machine
	Health  NodeHealth
	// Away says that its machine is out of reach. The stack keeps its claim, to finish the removal when it is back.
	Away bool
}

// findRemovedNodes sorts the nodes that are recorded but not wanted into those to remove now, and those that must wait.
func (p *Plan) findRemovedNodes() {
	for _, name := range slices.Sorted(maps.Keys(p.facts.Records)) {
		was := p.facts.Records[name]
		l := &RemovedNode{Name: name, Was: was, Machine: p.facts.machineOf(name, was)}
		if p.wants(name) ||
			was.Placement == nil &&
				(was.Drain.Pool == "" ||
					slices.ContainsFunc(p.facts.Strays, func(vm Machine) bool { return vm.is(name) })) {
			continue
		}
		if was.Placement == nil {
			// Its claim was deleted, and its machine with it, but the cluster may still list it.
			l.Was.Placement, l.Was.InUse, l.Machine = &state.Placement{}, true, Machine{Presence: Absent}
		}
		silent := l.Machine.Presence == Unknown && !was.IsVM()
		l.Away = (l.Machine.Presence == HostOffline || silent) && was.Drain.Pool != "" && !Named(p.facts.Forget, name)
		if l.Away && p.wasRemoved(name) && !was.Seen.works() {
			p.Waiting = append(p.Waiting, l)
		} else {
			p.RemovedNodes = append(p.RemovedNodes, l)
		}
	}
	slices.SortStableFunc(p.RemovedNodes, func(a, b *RemovedNode) int {
		return cmp.Compare(a.Was.Drain.Role, b.Was.Drain.Role)
	})
}

// wasRemoved says whether an earlier run took a node out of the cluster, but could not reach its machine.
func (p *Plan) wasRemoved(name string) bool {
	_, removed := p.facts.cluster().Removed[name]
	return removed
}

// Away are the removed nodes whose claims outlast this run.
func (p *Plan) Away() []*RemovedNode {
	return slices.DeleteFunc(slices.Concat(p.Waiting, p.RemovedNodes), func(l *RemovedNode) bool { return !l.Away })
}

// blocked is what the charter says of them, and of those whose removal this run is to finish.
func (p *Plan) blocked() map[string]string {
	removed := map[string]string{}
	for _, l := range slices.Concat(p.Waiting, p.RemovedNodes) {
		switch {
		case !l.Away && !p.wasRemoved(l.Name):
		case l.Was.IsServer():
			removed[l.Name] = l.Was.Drain.Address
		default:
			removed[l.Name] = ""
		}
	}
	return removed
}

func (l *RemovedNode) isMember() bool { return l.Was.IsServer() && l.Was.Booted() }

func (l *RemovedNode) path() string {
	if l.Was.Drain.Pool == "" {
		return "machines." + l.Name
	}
	return "cluster.pools." + l.Was.Drain.Pool
}

// refuseRemoval finds what would stop the deleting of a VM, before its node has left the cluster.
func (p *Plan) refuseRemoval(problems *spec.Problems, l *RemovedNode) {
	switch vm := l.Machine; {
	case !l.Was.IsVM():
	case vm.Presence == Unknown || vm.Presence == Hidden:
		problems.Add(l.path(), "%s cannot be removed, as %s", l.Name, vm.whyUnknown())
	case vm.Presence != Owned:
	case vm.Protected:
		problems.Add(l.path(),
			"%s cannot be removed, as %s is protected; "+
				"put it back in the stack, or if it is to go, lift that protection", l.Name, vm.Description)
	case len(vm.OtherDisks) > 0 && l.Was.Traits().DeletesAllDisks:
		problems.Add(l.path(),
			"removing %s would erase %s, which this stack did not make; give that to another VM first", l.Name,
			strings.Join(vm.OtherDisks, ", "))
	case l.Was.Drain.Pool == "" && len(dataDisks(l.Was, vm)) > 0 && !vm.Record.NeverUsed() &&
		!Named(p.facts.Erase, l.Name):
		problems.Add(l.path(),
			"is missing, which would erase its data disks %s; "+
				"put it back, or if their data may go, run once with %s=%s",
			strings.Join(slices.Sorted(maps.Keys(dataDisks(l.Was, vm))), ", "), EraseVariable, l.Name)
	}
}

// whyUnknown says why a machine could not be looked at, and what to do.
func (vm Machine) whyUnknown() string {
	if vm.Presence == Hidden {
		return "the login may not see its VM; give it VM.Audit on that VM"
	}
	return "nothing is known of its machine; see that its platform answers, and run again"
}
