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

// RemovedNode is a node that is no longer declared.
type RemovedNode struct {
	Name    string
	Was     NodeRecord
	Machine Machine
	Health  NodeHealth
	// Away says that its machine cannot be reached. The stack keeps its claim, to finish the removal
	// when the machine is back.
	Away bool
}

// findRemovedNodes finds the nodes that are recorded but not declared. It sorts them into those to remove now, and
// those that must wait.
func (p *Plan) findRemovedNodes() {
	for _, name := range slices.Sorted(maps.Keys(p.facts.Records)) {
		was := p.facts.Records[name]
		removed := &RemovedNode{Name: name, Was: was, Machine: p.facts.machineOf(name, was)}
		if p.wants(name) {
			continue
		}
		isStray := func(vm Machine) bool { return vm.belongsTo(name) }
		if was.Placement == nil && (was.Drain.Pool == "" || slices.ContainsFunc(p.facts.Strays, isStray)) {
			continue
		}
		if was.Placement == nil {
			// Its claim was deleted, and its machine with it, but the cluster may still list it.
			removed.Was.Placement, removed.Was.InUse = &state.Placement{}, true
			removed.Machine = Machine{Presence: Absent}
		}
		presence := removed.Machine.Presence
		unreachable := presence == HostOffline || presence == Unknown && !was.IsVM()
		removed.Away = unreachable && was.Drain.Pool != "" && !ListsNode(p.facts.Forget, name)
		if removed.Away && p.wasRemoved(name) && !was.Seen.works() {
			p.Waiting = append(p.Waiting, removed)
		} else {
			p.RemovedNodes = append(p.RemovedNodes, removed)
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

// Away returns the removed nodes whose machines cannot be reached. Their claims are kept after this run.
func (p *Plan) Away() []*RemovedNode {
	return slices.DeleteFunc(slices.Concat(p.Waiting, p.RemovedNodes), func(r *RemovedNode) bool { return !r.Away })
}

// blocked returns the nodes to keep from joining again, for state.Cluster.Removed. Those are the nodes that are Away,
// and those that were Away before and whose removal this run finishes.
func (p *Plan) blocked() map[string]string {
	addresses := map[string]string{}
	for _, removed := range slices.Concat(p.Waiting, p.RemovedNodes) {
		switch {
		case !removed.Away && !p.wasRemoved(removed.Name):
		case removed.Was.IsServer():
			addresses[removed.Name] = removed.Was.Drain.Address
		default:
			addresses[removed.Name] = ""
		}
	}
	return addresses
}

func (r *RemovedNode) isEtcdMember() bool { return r.Was.IsServer() && r.Was.Booted() }

func (r *RemovedNode) path() string {
	if r.Was.Drain.Pool == "" {
		return "machines." + r.Name
	}
	return "cluster.pools." + r.Was.Drain.Pool
}

// refuseRemoval finds anything that would keep a VM from being deleted, before its node leaves the cluster.
func (p *Plan) refuseRemoval(problems *spec.Problems, removed *RemovedNode) {
	vm := removed.Machine
	switch {
	case !removed.Was.IsVM():
	case vm.Presence == Unknown || vm.Presence == Hidden:
		problems.Add(removed.path(), "%s cannot be removed, as %s", removed.Name, vm.whyUnknown())
	case vm.ReadOnly != nil && vm.Presence != Absent:
		problems.Add(string(removed.Was.Drain.Platform), "%v", vm.ReadOnly)
	case vm.Presence == HostOffline && removed.Was.Drain.Pool == "" && !ListsNode(p.facts.Forget, removed.Name):
		// Unlike a node, a plain machine has no cluster to leave, so nothing is gained by going on without its VM.
		problems.Add(removed.path(),
			"%s cannot be removed while %s is offline; put it back in the stack until that host is back, "+
				"or if it never will be, run once with %s=%[1]s", removed.Name, vm.Host, ForgetVariable)
	case vm.Presence != Owned:
	case vm.Protected:
		problems.Add(removed.path(),
			"%s cannot be removed, as %s is protected; "+
				"put it back in the stack, or if it is to go, lift that protection", removed.Name, vm.Description)
	case len(vm.OtherDisks) > 0 && removed.Was.Traits().DeletesAllDisks:
		problems.Add(removed.path(),
			"removing %s would erase %s, which this stack did not make; give that to another VM first", removed.Name,
			strings.Join(vm.OtherDisks, ", "))
	case removed.Was.Drain.Pool == "" && len(dataDisks(removed.Was, vm)) > 0 && !vm.Record.NeverUsed() &&
		!ListsNode(p.facts.Erase, removed.Name):
		problems.Add(removed.path(),
			"is missing, which would erase its data disks %s; "+
				"put it back, or if their data may go, run once with %s=%s",
			strings.Join(slices.Sorted(maps.Keys(dataDisks(removed.Was, vm))), ", "), EraseVariable, removed.Name)
	}
}

// whyUnknown says why a machine could not be looked at, and what to do.
func (vm Machine) whyUnknown() string {
	if vm.Presence == Hidden {
		return "the login may not see its VM; give it VM.Audit on that VM"
	}
	return "nothing is known of its machine; see that its platform answers, and run again"
}
