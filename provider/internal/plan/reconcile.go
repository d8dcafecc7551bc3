package plan

import (
	"cmp"
	"maps"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Reconcile corrects each node's record from state with what its machine reports. State may be incomplete or old, so a
// missing record proves nothing. Reconcile can be called again after more has been observed.
func (f Facts) Reconcile(declared []config.Node) Facts {
	corrected := map[string]NodeRecord{}
	for name := range f.Records {
		corrected[name] = f.reconcile(config.Node{Name: name})
	}
	for _, n := range declared {
		corrected[n.Name] = f.reconcile(n)
	}
	maps.DeleteFunc(corrected, func(_ string, was NodeRecord) bool { return was.Drain == nil })
	f.Records = corrected
	return f
}

// reconcile corrects the record of one node. If the stack does not declare the node, n has only its name.
func (f Facts) reconcile(n config.Node) NodeRecord {
	was := f.Records[n.Name].clone()
	vm := f.machineOf(n.Name, was)
	declared := f.Machine(n.Name, n.Pool.Platform, n.VMID)
	if (was.Placement == nil || vm.Presence == Absent) && declared.belongsTo(n.Name) {
		vm = declared
		was.takeBack(n, vm, f.HostInfo[n.Name])
	}
	if was.Drain == nil {
		return was
	}
	if was.Drain.DiskGeneration == 0 {
		was.guessDrain(n, vm.Record)
		was.Drain.Reconnects = f.cluster().Reconnects
	}
	switch {
	case was.Placement == nil || vm.Presence == Absent || vm.Presence == Foreign:
	case vm.Presence == Owned:
		was.applyMachineRecord(vm)
		was.applyAddress(n, vm.Record)
	default:
		was.InUse = true // Nothing proves otherwise.
	}
	was.Seen = f.Seen[n.Name]
	if was.Seen != nil && was.Booted() {
		was.applyStatus(f.cluster().Departures[n.Name])
	}
	return was
}

// belongsTo says whether a machine is this node's, judged by the machine alone and not by a claim in state.
func (vm Machine) belongsTo(name string) bool {
	if vm.Record != nil {
		return vm.Presence == Owned && vm.Record.Node == name
	}
	return vm.Presence == Owned && vm.Name == name
}

// takeBack reconstructs the Placement of a machine that has the stack's mark, but no claim in state.
func (r *NodeRecord) takeBack(n config.Node, vm Machine, info state.HostInfo) {
	if r.Drain == nil || r.Placement != nil || r.Drain.Platform != n.Pool.Platform {
		*r = NodeRecord{Drain: &state.NodeDrain{Platform: n.Pool.Platform, Rollout: r.lastRollout()}, Cloned: r.Cloned}
	}
	r.Placement = &state.Placement{
		VMID: n.VMID, Host: vm.Host, RequestedHost: n.Override.Host, Datastore: cmp.Or(vm.Datastore, n.Datastore),
		Origin: origin(n), HostInfo: info,
		DiskGeneration: cmp.Or(vm.DiskGeneration, r.Drain.DiskGeneration, 1),
	}
	if n.IsVM() {
		r.Placement.User = n.User
	}
	r.TakenBack = true
}

// guessDrain fills in a NodeDrain that state lacks. The node rolls unless it can tell its config hash itself.
func (r *NodeRecord) guessDrain(n config.Node, record *state.MachineRecord) {
	drain, ready := r.Drain, cmp.Or(r.Ready, &state.NodeReady{})
	drain.Pool, drain.Role, drain.Address, drain.Rollout = n.PoolName, n.Pool.Role, n.Address, r.lastRollout()
	// The declared restart and patch counters count as applied.
	drain.Restart = state.Counter{Pool: n.Pool.Restart, Node: n.Override.Restart, Raised: ready.Restarts}
	drain.Patch = state.Counter{Pool: n.Pool.Patch, Node: n.Override.Patch, Raised: ready.Patches}
	if r.Placement != nil {
		drain.DiskGeneration = r.Placement.DiskGeneration
		drain.Address = cmp.Or(drain.Address, r.Placement.HostInfo.Address)
	}
	if record != nil {
		drain.Pool, drain.Role, drain.Address = record.Pool, record.Role, record.Address
	}
}

// lastRollout returns the highest rollout in any of the node's records. A new rollout must be higher, or Pulumi would
// see no change in that record's resource, and would not run it.
func (r NodeRecord) lastRollout() int {
	return max(r.Rollout, cmp.Or(r.Drain, &state.NodeDrain{}).Rollout, cmp.Or(r.Boot, &state.Boot{}).Rollout,
		cmp.Or(r.Ready, &state.NodeReady{}).Rollout)
}

// applyMachineRecord corrects what state says of the node's disk with the record on the machine.
func (r *NodeRecord) applyMachineRecord(vm Machine) {
	record := vm.Record
	r.InUse = !record.DiskUnused()
	if record == nil && vm.DiskGeneration != 0 && vm.DiskGeneration != r.Placement.DiskGeneration {
		r.forgetDisk(vm, vm.DiskGeneration)
	}
	if record != nil {
		// The disk generation starts over when a node is removed and added again, so compare the host key too.
		sameKey := r.HostKey == "" || record.HostKey == "" || r.HostKey == record.HostKey
		noLaterBoot := r.Boot != nil && r.Boot.DiskGeneration == record.DiskGeneration ||
			r.Boot == nil && !r.Joined() && r.Traits().ErasesAfterClaim
		if record.DiskGeneration < r.Placement.DiskGeneration && noLaterBoot {
			if r.Boot == nil {
				r.Unproven = r.Placement.Highest
			}
			// On libvirt, the claim is recorded before the disk is replaced, so this rebuild has not happened yet.
			r.Placement.Highest = record.Rebuild
			r.Placement.Rebuild.Pool, r.Placement.Rebuild.Node = record.Rebuild.Pool, record.Rebuild.Node
		}
		if record.DiskGeneration != r.Placement.DiskGeneration || r.knowsDisk() && !sameKey {
			r.forgetDisk(vm, record.DiskGeneration)
			r.Drain.Pool, r.Drain.Role, r.Drain.Address = record.Pool, record.Role, record.Address
		}
		r.Placement.Origin = cmp.Or(record.Origin, r.Placement.Origin)
		r.Placement.User = cmp.Or(record.User, r.Placement.User)
	}
	if r.InUse && r.Boot != nil && !r.knowsDisk() {
		r.Boot, r.HostKey = nil, "" // They are those of another disk.
	}
	if record != nil && r.IsVM() {
		r.HostKey = cmp.Or(record.HostKey, r.HostKey)
	}
}

// applyAddress believes the address in a VM's record, although state has another. The exception is a change that state
// knows to be unfinished, since the NodeDrain has the new address before the record does.
func (r *NodeRecord) applyAddress(n config.Node, record *state.MachineRecord) {
	if record == nil || n.PoolName == "" || !r.IsVM() || record.Address == r.Drain.Address {
		return
	}
	if record.Address == n.Address || r.InService() && record.Address != "" {
		r.Drain.Address, r.Address = record.Address, ""
	}
}

// forgetDisk drops what state says of a disk that the machine no longer has.
func (r *NodeRecord) forgetDisk(vm Machine, diskGeneration int) {
	r.Placement.DiskGeneration = diskGeneration
	r.Placement.Host = cmp.Or(vm.Host, r.Placement.Host)
	r.Placement.Datastore = cmp.Or(vm.Datastore, r.Placement.Datastore)
	r.Drain.DiskGeneration, r.Drain.ConfigHash, r.Drain.Rollout = diskGeneration, "", r.lastRollout()
	r.Installed, r.HostKey = "", ""
	if r.InUse {
		r.Boot = nil
	}
	if r.Ready != nil {
		r.Ready.DiskGeneration = 0
	}
}

// applyStatus corrects the node's progress with the status that it reported. departures is the node's
// count in the cluster's record.
func (r *NodeRecord) applyStatus(departures int) {
	seen := r.Seen
	if seen.Rollout > r.Drain.Rollout {
		// The node has rolled since state was saved, so state does not have its settings.
		r.Drain.Rollout, r.Drain.ConfigHash, r.Boot = seen.Rollout, "", nil
		if r.Ready != nil && seen.Working {
			r.Ready.Rollout = seen.Rollout
		}
	}
	if r.Drain.ConfigHash == "" && seen.ConfigHash != "" && seen.Rollout == r.Drain.Rollout {
		r.Drain.ConfigHash, r.Drain.Format = seen.ConfigHash, seen.Format
	}
	if !r.Joined() && !seen.Bootstrapping && (seen.Working || seen.Etcd) {
		r.Recovered = true
		r.Ready = &state.NodeReady{
			DiskGeneration: r.Placement.DiskGeneration, Departures: departures,
			RestoreGeneration: seen.RestoreGeneration, Version: cmp.Or(seen.Running, seen.Binary),
			Setups: r.Drain.Setup.Number, Restarts: r.Drain.Restart.Raised, Patches: r.Drain.Patch.Raised, Rollout: -1,
		}
		if seen.Working {
			r.Ready.Rollout = seen.Rollout
		}
	}
	// A node stores a new restore generation before it has joined the restored cluster. So trust a higher one only if
	// the node is working.
	if r.Ready != nil && (seen.Working || seen.RestoreGeneration < r.Ready.RestoreGeneration) {
		r.Ready.RestoreGeneration = seen.RestoreGeneration
	}
}

// clone returns a copy whose records can be changed without changing the original.
func (r NodeRecord) clone() NodeRecord {
	r.Drain, r.Placement, r.Boot, r.Ready = copyOf(r.Drain), copyOf(r.Placement), copyOf(r.Boot), copyOf(r.Ready)
	return r
}

func copyOf[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}
