package plan

import (
	"maps"
	"slices"
)

// BootDisk is the key of the boot disk in Node.DiskMoves.
const BootDisk = ""

// moveBegan says whether an earlier run may have moved the VM or a disk without recording where to.
func (r NodeRecord) moveBegan() bool { return r.Placement != nil && r.Drain.Moves > r.Placement.Moves }

// planMoves decides which disks move, and records the moves of this run. A disk moves only for an edit, so one that was
// moved by hand stays.
func (n *Node) planMoves() {
	n.Placement.Home = n.home
	was := n.Was
	if was.Drain != nil {
		n.Placement.Moves = max(n.Placement.Moves, was.Drain.Moves)
	}
	if !n.mayHoldData() || !n.Traits().Migrates || n.Machine.Presence != Owned {
		return
	}
	n.DiskMoves = map[string]string{}
	consider := func(disk, actual, recorded, declared string) {
		if actual != "" && actual != declared && (recorded != declared || was.moveBegan()) {
			n.DiskMoves[disk] = declared
		}
	}
	if !n.NeedsDisk() {
		consider(BootDisk, n.Machine.Datastore, was.Placement.Datastore, n.Datastore)
		n.Placement.Datastore = n.Datastore
	}
	had := dataDisks(was, n.Machine)
	for name, disk := range n.Disks {
		consider(name, n.Machine.Disks[name].Datastore, had[name].Datastore, disk.Datastore)
	}
	if n.Moves() {
		n.Placement.Host = n.Host
		n.Placement.Moves++
	}
}

// Migrates says whether the node's VM moves to another host.
func (n *Node) Migrates() bool {
	return n.Machine.Presence == Owned && n.mayHoldData() && n.Traits().Migrates && n.Host != n.Machine.Host
}

// Moves says whether the node's VM or any of its disks moves.
func (n *Node) Moves() bool { return n.Migrates() || len(n.DiskMoves) > 0 }

func (n *Node) migratesOffline() bool {
	return n.Migrates() && n.Machine.MovesOffline && !n.Machine.Stopped
}

// orderMoves makes each VM that moves wait for the one before it. Nodes that are down wait for none, since that one may
// need them to become Ready.
func (p *Plan) orderMoves() {
	var previous []string
	for _, n := range p.Nodes {
		if n.Moves() && (!n.NeedsRollout() || n.Health != Down) {
			n.After, previous = slices.Concat(n.After, previous), []string{n.Name}
		}
	}
}

// describeMoves says where the node's VM and its disks go.
func (n *Node) describeMoves() (changes []string) {
	if n.Migrates() {
		how := "live"
		if n.Machine.MovesOffline || n.Machine.Stopped {
			how = "offline"
		}
		changes = append(changes, "migrate "+how+" from "+n.Machine.Host+" to "+n.Host)
	}
	for _, name := range slices.Sorted(maps.Keys(n.DiskMoves)) {
		disk := "data disk " + name
		if name == BootDisk {
			disk = "its disk"
		}
		changes = append(changes, "move "+disk+" to "+n.DiskMoves[name])
	}
	return changes
}
