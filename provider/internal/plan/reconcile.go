package plan

import (
	"cmp"
	"maps"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Reconcile corrects what state says of each node by what its machine says. State may be partial or old, so a
// record that it lacks is evidence of nothing. Once more has been seen, Believe can be called again.
func (f Facts) Reconcile(declared []config.Node) Facts {
	believed := map[string]NodeRecord{}
	for name := range f.Records {
		believed[name] = f.reconcile(config.Node{Name: name})
	}
	for _, n := range declared {
		believed[n.Name] = f.reconcile(n)
	}
	maps.DeleteFunc(believed, func(_ string, was NodeRecord) bool { return was.Drain == nil })
	f.Records = believed
	return f
}

// reconcile takes the node as the stack declares it, or with nothing but its name if it does not.
func (f Facts) reconcile(n config.Node) NodeRecord {
	was := f.Records[n.Name].clone()
	vm := f.machineOf(n.Name, was)
	if there := f.Machine(n.Name, n.Pool.Platform, n.VMID); (was.Placement == nil || vm.Presence == Absent) &&
		there.is(n.Name) {
		vm = there
		was.takeBack(n, vm, f.HostInfo[n.Name])
	}
	if was.Drain == nil {
		return was
	}
	if was.Drain.DiskGeneration == 0 {
		was.guessDrain(n, vm.Record)
	}
	switch {
	case was.Placement == nil || vm.Presence == Absent || vm.Presence == Foreign:
	case vm.Presence == Owned:
		was.takeRecord(vm)
	default:
		was.InUse = true // Nothing proves otherwise.
	}
	was.Seen = f.Seen[n.Name]
	if was.Seen != nil && was.Booted() {
		was.takeStatus(f.cluster().Departures[n.Name])
	}
	return was
}

// is says whether a machine is this node's, with no claim in state to go by.
func (vm Machine) is(name string) bool {
	if vm.Record != nil {
		return vm.Presence == Owned && vm.Record.Node == name
	}
	return vm.Presence == Owned && vm.Name == name
}

// takeBack makes up the claim that state lacks for a machine with the stack's mark.
func (a *NodeRecord) takeBack(n config.Node, vm Machine, found state.HostInfo) {
	if a.Drain == nil || a.Placement != nil || a.Drain.Platform != n.Pool.Platform {
		*a = NodeRecord{Drain: &state.NodeDrain{Platform: n.Pool.Platform, Rollout: a.lastRollout()}, Cloned: a.Cloned}
	}
	a.Placement = &state.Placement{
		VMID: n.VMID, Host: vm.Host, Pin: n.Own.Host, Datastore: cmp.Or(vm.Datastore, n.Datastore),
		Origin: origin(n), HostInfo: found,
		DiskGeneration: cmp.Or(vm.DiskGeneration, a.Drain.DiskGeneration, 1),
	}
	if n.IsVM() {
		a.Placement.User = n.User
	}
	a.TakenBack = true
}

// guessDrain fills in a turn that state lacks. Its revision stays unknown, so the node will roll.
func (a *NodeRecord) guessDrain(n config.Node, record *state.MachineRecord) {
	drain, ready := a.Drain, cmp.Or(a.Ready, &state.NodeReady{})
	drain.Pool, drain.Role, drain.Address, drain.Rollout = n.PoolName, n.Pool.Role, n.Address, a.lastRollout()
	// The stack's one-off counters count as applied.
	drain.Restart = state.Counter{Pool: n.Pool.Restart, Node: n.Own.Restart, Raised: ready.Restarts}
	drain.Patch = state.Counter{Pool: n.Pool.Patch, Node: n.Own.Patch, Raised: ready.Patches}
	if a.Placement != nil {
		drain.DiskGeneration, drain.Address = a.Placement.DiskGeneration,
			cmp.Or(drain.Address, a.Placement.HostInfo.Address)
	}
	if record != nil {
		drain.Pool, drain.Role, drain.Address = record.Pool, record.Role, record.Address
	}
}

// lastRollout is the highest that any record has. A new roll must be above it, or that record's step would not run.
func (a NodeRecord) lastRollout() int {
	return max(a.Rollout, cmp.Or(a.Drain, &state.NodeDrain{}).Rollout, cmp.Or(a.Boot, &state.Boot{}).Rollout,
		cmp.Or(a.Ready, &state.NodeReady{}).Rollout)
}

// takeRecord believes a machine about its own disk.
func (a *NodeRecord) takeRecord(vm Machine) {
	record := vm.Record
	a.InUse = !record.DiskUnused()
	if record == nil && vm.DiskGeneration != 0 && vm.DiskGeneration != a.Placement.DiskGeneration {
		a.forgetDisk(vm, vm.DiskGeneration)
	}
	if record != nil {
		// A node that was removed and added again counts its disks again, so the key is compared too.
		sameKey := a.HostKey == "" || record.HostKey == "" || a.HostKey == record.HostKey
		if record.DiskGeneration < a.Placement.DiskGeneration && a.Boot != nil &&
			a.Boot.DiskGeneration == record.DiskGeneration {
			// A domain's claim is recorded before its disk is replaced, and that rebuild is still to be applied.
			a.Placement.Highest, a.Placement.Rebuild.Pool, a.Placement.Rebuild.Node = record.Rebuild,
				record.Rebuild.Pool, record.Rebuild.Node
		}
		if record.DiskGeneration != a.Placement.DiskGeneration || a.knowsDisk() && !sameKey {
			a.forgetDisk(vm, record.DiskGeneration)
			a.Drain.Pool, a.Drain.Role, a.Drain.Address = record.Pool, record.Role, record.Address
		}
		a.Placement.Origin, a.Placement.User = cmp.Or(record.Origin, a.Placement.Origin),
			cmp.Or(record.User, a.Placement.User)
	}
	if a.InUse && a.Boot != nil && !a.knowsDisk() {
		a.Boot, a.HostKey = nil, "" // They are those of another disk.
	}
	if record != nil && a.IsVM() {
		a.HostKey = cmp.Or(record.HostKey, a.HostKey)
	}
}

// forgetDisk drops what state says of a disk that the machine no longer has.
func (a *NodeRecord) forgetDisk(vm Machine, diskGeneration int) {
	a.Placement.DiskGeneration, a.Placement.Host, a.Placement.Datastore = diskGeneration,
		cmp.Or(vm.Host, a.Placement.Host), cmp.Or(vm.Datastore, a.Placement.Datastore)
	a.Drain.DiskGeneration, a.Drain.ConfigHash, a.Drain.Rollout = diskGeneration, "", a.lastRollout()
	a.Installed, a.HostKey = "", ""
	if a.InUse {
		a.Boot = nil
	}
	if a.Ready != nil {
		a.Ready.DiskGeneration = 0
	}
}

// takeStatus believes a node about how far it has come. departures is the charter's count for it.
func (a *NodeRecord) takeStatus(departures int) {
	seen := a.Seen
	if seen.Rollout > a.Drain.Rollout {
		// It has rolled since state was saved, to who knows what.
		a.Drain.Rollout, a.Drain.ConfigHash, a.Boot = seen.Rollout, "", nil
		if a.Ready != nil && seen.Working {
			a.Ready.Rollout = seen.Rollout
		}
	}
	if !a.Joined() && !seen.Bootstrapping && (seen.Working || seen.Etcd) {
		a.Recovered = true
		a.Ready = &state.NodeReady{
			DiskGeneration: a.Placement.DiskGeneration, Departures: departures,
			RestoreGeneration: seen.RestoreGeneration, Version: cmp.Or(seen.Running, seen.Binary),
			Setups: a.Drain.Setup.Number, Restarts: a.Drain.Restart.Raised, Patches: a.Drain.Patch.Raised, Rollout: -1,
		}
		if seen.Working {
			a.Ready.Rollout = seen.Rollout
		}
	}
	// A node notes a new epoch before it has joined the restored cluster.
	if a.Ready != nil && (seen.Working || seen.RestoreGeneration < a.Ready.RestoreGeneration) {
		a.Ready.RestoreGeneration = seen.RestoreGeneration
	}
}

// clone lets the records be changed.
func (a NodeRecord) clone() NodeRecord {
	a.Drain, a.Placement, a.Boot, a.Ready = copyOf(a.Drain), copyOf(a.Placement), copyOf(a.Boot), copyOf(a.Ready)
	return a
}

func copyOf[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}
