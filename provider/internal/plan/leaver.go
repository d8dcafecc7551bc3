package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// ForgetVariable is the environment variable that names the removed nodes whose hosts will never be back.
const ForgetVariable = "PROXK3S_FORGET"

// Leaver is a node that is no longer wanted.
type Leaver struct {
	Name   string
	Was    Applied
	VM     VM
	Health Health
	// Away says that its machine is out of reach. The stack keeps its claim, to finish the removal when it is back.
	Away bool
}

// findLeavers sorts the nodes that are recorded but not wanted into those to remove now, and those that must wait.
func (p *Plan) findLeavers() {
	for _, name := range slices.Sorted(maps.Keys(p.facts.Applied)) {
		was := p.facts.Applied[name]
		l := &Leaver{Name: name, Was: was, VM: p.facts.machineOf(name, was)}
		if p.wants(name) || was.Slot == nil && (was.Turn.Pool == "" || slices.ContainsFunc(p.facts.Strays, func(vm VM) bool { return vm.is(name) })) {
			continue
		}
		if was.Slot == nil {
			// Its claim was deleted, and its machine with it, but the cluster may still list it.
			l.Was.Slot, l.Was.InUse, l.VM = &Slot{}, true, VM{Standing: Free}
		}
		silent := l.VM.Standing == Unknown && was.On(spec.PlatformExisting)
		l.Away = (l.VM.Standing == Unseen || silent) && was.Turn.Pool != "" && !Named(p.facts.Forget, name)
		if l.Away && p.wasRemoved(name) && !was.Seen.works() {
			p.Waiting = append(p.Waiting, l)
		} else {
			p.Leavers = append(p.Leavers, l)
		}
	}
	slices.SortStableFunc(p.Leavers, func(a, b *Leaver) int { return cmp.Compare(a.Was.Turn.Role, b.Was.Turn.Role) })
}

// wasRemoved says whether an earlier run took a node out of the cluster, but could not reach its machine.
func (p *Plan) wasRemoved(name string) bool {
	_, removed := p.facts.charter().Removed[name]
	return removed
}

// Away are the removed nodes whose claims outlast this run.
func (p *Plan) Away() []*Leaver {
	return slices.DeleteFunc(slices.Concat(p.Waiting, p.Leavers), func(l *Leaver) bool { return !l.Away })
}

// removed is what the charter says of them, and of those whose removal this run is to finish.
func (p *Plan) removed() map[string]string {
	removed := map[string]string{}
	for _, l := range slices.Concat(p.Waiting, p.Leavers) {
		switch {
		case !l.Away && !p.wasRemoved(l.Name):
		case l.Was.IsServer():
			removed[l.Name] = l.Was.Turn.Address
		default:
			removed[l.Name] = ""
		}
	}
	return removed
}

func (l *Leaver) isMember() bool { return l.Was.IsServer() && l.Was.Born() }

func (l *Leaver) path() string {
	if l.Was.Turn.Pool == "" {
		return "machines." + l.Name
	}
	return "cluster.pools." + l.Was.Turn.Pool
}

// refuseRemoval finds what would stop the deleting of a VM, before its node has left the cluster.
func (p *Plan) refuseRemoval(problems *spec.Problems, l *Leaver) {
	switch vm := l.VM; {
	case l.Was.On(spec.PlatformExisting):
	case vm.Standing == Unknown || vm.Standing == Hidden:
		problems.Add(l.path(), "%s cannot be removed, as %s", l.Name, vm.blindness())
	case vm.Standing != Ours:
	case vm.Protected:
		problems.Add(l.path(), "%s cannot be removed, as %s is protected; put it back in the stack, or if it is to go, lift that protection", l.Name, vm.Occupant)
	case len(vm.OtherDisks) > 0 && l.Was.On(spec.PlatformProxmox): // libvirt keeps them.
		problems.Add(l.path(), "removing %s would erase %s, which this stack did not make; give that to another VM first", l.Name, strings.Join(vm.OtherDisks, ", "))
	case l.Was.Turn.Pool == "" && len(dataDisks(l.Was, vm)) > 0 && !vm.Record.NeverUsed() && !Named(p.facts.Erase, l.Name):
		problems.Add(l.path(), "is missing, which would erase its data disks %s; put it back, or if their data may go, run once with %s=%s",
			strings.Join(slices.Sorted(maps.Keys(dataDisks(l.Was, vm))), ", "), EraseVariable, l.Name)
	}
}

// blindness says why a machine could not be looked at, and what to do.
func (vm VM) blindness() string {
	if vm.Standing == Hidden {
		return "the login may not see its VM; give it VM.Audit on that VM"
	}
	return "nothing is known of its machine; see that its platform answers, and run again"
}
