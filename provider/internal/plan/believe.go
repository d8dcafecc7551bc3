package plan

import (
	"cmp"
	"maps"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Believe corrects what state says of each node by what its machine says. State may be partial or old, so a
// record that it lacks is evidence of nothing. Once more has been seen, Believe can be called again.
func (f Facts) Believe(declared []resolve.Node) Facts {
	believed := map[string]Applied{}
	for name := range f.Applied {
		believed[name] = f.believe(resolve.Node{Name: name})
	}
	for _, n := range declared {
		believed[n.Name] = f.believe(n)
	}
	maps.DeleteFunc(believed, func(_ string, was Applied) bool { return was.Turn == nil })
	f.Applied = believed
	return f
}

// believe takes the node as the stack declares it, or with nothing but its name if it does not.
func (f Facts) believe(n resolve.Node) Applied {
	was := f.Applied[n.Name].clone()
	vm := f.machineOf(n.Name, was)
	if there := f.Machine(n.Name, n.Pool.Platform, n.VMID); (was.Slot == nil || vm.Standing == Free) && there.is(n.Name) {
		vm = there
		was.takeBack(n, vm, f.Found[n.Name])
	}
	if was.Turn == nil {
		return was
	}
	if was.Turn.Incarnation == 0 {
		was.guessTurn(n, vm.Record)
	}
	switch {
	case was.Slot == nil || vm.Standing == Free || vm.Standing == Foreign:
	case vm.Standing == Ours:
		was.takeRecord(vm)
	default:
		was.InUse = true // Nothing proves otherwise.
	}
	if was.Seen = f.Seen[n.Name]; was.Seen != nil && was.Born() {
		was.takeSight(f.charter().Departures[n.Name])
	}
	return was
}

// is says whether a machine is this node's, with no claim in state to go by.
func (vm VM) is(name string) bool {
	if vm.Record != nil {
		return vm.Standing == Ours && vm.Record.Node == name
	}
	return vm.Standing == Ours && vm.Name == name
}

// takeBack makes up the claim that state lacks for a machine with the stack's mark.
func (a *Applied) takeBack(n resolve.Node, vm VM, found Found) {
	if a.Turn == nil || a.Slot != nil || a.Turn.Platform != n.Pool.Platform {
		*a = Applied{Turn: &Turn{Platform: n.Pool.Platform, Roll: a.lastRoll()}, Cloned: a.Cloned}
	}
	a.Slot = &Slot{
		VMID: n.VMID, Host: vm.Host, Pin: n.Own.Host, Datastore: cmp.Or(vm.Datastore, n.Datastore), Origin: origin(n), Found: found,
		Incarnation: cmp.Or(vm.Incarnation, a.Turn.Incarnation, 1),
	}
	if n.Existing == nil {
		a.Slot.User = n.User
	}
	a.TakenBack = true
}

// guessTurn fills in a turn that state lacks. Its revision stays unknown, so the node will roll.
func (a *Applied) guessTurn(n resolve.Node, record *Record) {
	turn, member := a.Turn, cmp.Or(a.Member, &Member{})
	turn.Pool, turn.Role, turn.Address, turn.Roll = n.PoolName, n.Pool.Role, n.Address, a.lastRoll()
	// The stack's one-off counters count as applied.
	turn.Restart = Counter{Pool: n.Pool.Restart, Node: n.Own.Restart, Raised: member.Restarts}
	turn.Patch = Counter{Pool: n.Pool.Patch, Node: n.Own.Patch, Raised: member.Patches}
	if a.Slot != nil {
		turn.Incarnation, turn.Address = a.Slot.Incarnation, cmp.Or(turn.Address, a.Slot.Found.Address)
	}
	if record != nil {
		turn.Pool, turn.Role, turn.Address = record.Pool, record.Role, record.Address
	}
}

// lastRoll is the highest that any record has. A new roll must be above it, or that record's step would not run.
func (a Applied) lastRoll() int {
	return max(a.Roll, cmp.Or(a.Turn, &Turn{}).Roll, cmp.Or(a.Machine, &Machine{}).Roll, cmp.Or(a.Member, &Member{}).Roll)
}

// takeRecord believes a machine about its own disk.
func (a *Applied) takeRecord(vm VM) {
	record := vm.Record
	a.InUse = !record.DiskUnused()
	if record == nil && vm.Incarnation != 0 && vm.Incarnation != a.Slot.Incarnation {
		a.forgetDisk(vm, vm.Incarnation)
	}
	if record != nil {
		// A node that was removed and added again counts its disks anew, so the key is compared too.
		sameKey := a.HostKey == "" || record.HostKey == "" || a.HostKey == record.HostKey
		if record.Incarnation < a.Slot.Incarnation && a.Machine != nil && a.Machine.Incarnation == record.Incarnation {
			// A domain's claim is recorded before its disk is replaced, and that rebuild is still to be applied.
			a.Slot.Highest, a.Slot.Rebuild.Pool, a.Slot.Rebuild.Node = record.Rebuild, record.Rebuild.Pool, record.Rebuild.Node
		}
		if record.Incarnation != a.Slot.Incarnation || a.booted() && !sameKey {
			a.forgetDisk(vm, record.Incarnation)
			a.Turn.Pool, a.Turn.Role, a.Turn.Address = record.Pool, record.Role, record.Address
		}
		a.Slot.Origin, a.Slot.User = cmp.Or(record.Origin, a.Slot.Origin), cmp.Or(record.User, a.Slot.User)
	}
	if a.InUse && a.Machine != nil && !a.booted() {
		a.Machine, a.HostKey = nil, "" // They are those of another disk.
	}
	if record != nil && !a.On(spec.PlatformExisting) {
		a.HostKey = cmp.Or(record.HostKey, a.HostKey)
	}
}

// forgetDisk drops what state says of a disk that the machine no longer has.
func (a *Applied) forgetDisk(vm VM, incarnation int) {
	a.Slot.Incarnation, a.Slot.Host, a.Slot.Datastore = incarnation, cmp.Or(vm.Host, a.Slot.Host), cmp.Or(vm.Datastore, a.Slot.Datastore)
	a.Turn.Incarnation, a.Turn.Revision, a.Turn.Roll = incarnation, "", a.lastRoll()
	a.Installed, a.HostKey = "", ""
	if a.InUse {
		a.Machine = nil
	}
	if a.Member != nil {
		a.Member.Incarnation = 0
	}
}

// takeSight believes a node about how far it has come. departures is the charter's count for it.
func (a *Applied) takeSight(departures int) {
	seen := a.Seen
	if seen.Roll > a.Turn.Roll {
		// It has rolled since state was saved, to who knows what.
		a.Turn.Roll, a.Turn.Revision, a.Machine = seen.Roll, "", nil
		if a.Member != nil && seen.Working {
			a.Member.Roll = seen.Roll
		}
	}
	if !a.Joined() && !seen.Founding && (seen.Working || seen.Etcd) {
		a.Recovered = true
		a.Member = &Member{
			Incarnation: a.Slot.Incarnation, Departures: departures, Epoch: seen.Epoch, Version: cmp.Or(seen.Running, seen.Binary),
			Setups: a.Turn.Setup.Number, Restarts: a.Turn.Restart.Raised, Patches: a.Turn.Patch.Raised, Roll: -1,
		}
		if seen.Working {
			a.Member.Roll = seen.Roll
		}
	}
	// A node notes a new epoch before it has joined the restored cluster.
	if a.Member != nil && (seen.Working || seen.Epoch < a.Member.Epoch) {
		a.Member.Epoch = seen.Epoch
	}
}

// clone lets the records be changed.
func (a Applied) clone() Applied {
	a.Turn, a.Slot, a.Machine, a.Member = copyOf(a.Turn), copyOf(a.Slot), copyOf(a.Machine), copyOf(a.Member)
	return a
}

func copyOf[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}
