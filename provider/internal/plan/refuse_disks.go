package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// dataDisks returns the data disks in state, and any others that the machine has. The mounts of those
// others are not known.
func dataDisks(was NodeRecord, vm Machine) map[string]spec.DataDisk {
	disks := map[string]spec.DataDisk{}
	for name, disk := range vm.Disks {
		disk.Mount = spec.Unknown
		disks[name] = disk
	}
	if was.Boot != nil {
		maps.Copy(disks, was.Boot.Hardware.Disks)
	}
	return disks
}

// refuseDataDisks refuses edits that would lose the data on a data disk. It also applies to a rebuild, because data
// disks are kept in one.
func (n *Node) refuseDataDisks(problems *spec.Problems) {
	if n.Machine.Record.NeverUsed() {
		return
	}
	had := dataDisks(n.Was, n.Machine)
	for _, name := range slices.Sorted(maps.Keys(had)) {
		was, path := had[name], n.Path(false, "", "disks."+name)
		actual := cmp.Or(n.Machine.Disks[name].Datastore, was.Datastore) // It may have been moved by hand.
		want, kept := n.Disks[name]
		switch {
		case !kept:
			problems.Add(path, "is missing, and a data disk goes only with its machine; put it back")
		case want.Size < was.Size:
			problems.Add(path+".size", "a disk cannot shrink; put it back to %dGiB", was.Size)
		case actual != "" && want.Datastore != actual && want.Datastore != was.Datastore && n.DiskMoves[name] == "":
			problems.Add(path+".datastore", "the disk of %s is on %s; set that, or move the disk first", n.Name, actual)
		case want.Mount != was.Mount && was.Mount != spec.Unknown:
			problems.Add(path+".mount",
				"cannot change, as data would be looked for where it is not; put it back to %q", was.Mount)
		}
	}
}

// refuseLeavingDataDisks refuses to move a node to another VM during an unfinished rebuild, while the
// old VM still has its data disks or its volumes.
func (n *Node) refuseLeavingDataDisks(problems *spec.Problems, oldVM Machine) (refused bool) {
	was := n.Was
	if was.Placement == nil || was.Booted() || was.Placement.VMID == n.VMID && was.Drain.Platform == n.Pool.Platform {
		return false
	}
	hasData := oldVM.Carries || len(dataDisks(was, oldVM))+len(oldVM.OtherDisks) > 0
	refused = hasData && !oldVM.Record.NeverUsed()
	if refused {
		problems.Add(n.VMIDPath(), "%s has data, and a rebuild that has not finished; put this back", n.Name)
	}
	return refused
}
