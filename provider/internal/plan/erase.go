package plan

import (
	"fmt"
	"path"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// NeedsDisk says whether a node will get a new boot disk. For an existing machine, that means a new install of K3s.
func (f Facts) NeedsDisk(declared config.Node) bool {
	n := newNode(declared, f)
	n.planPlacement(state.HostInfo{})
	return n.NeedsDisk()
}

// erasure is the only place that decides to erase the disk of a machine that stays in the stack. It does so when
// rebuild is above the highest ever applied, or when the machine's record proves that the disk was never in use.
func (n *Node) erasure() state.Erasure {
	highest := n.highestRebuild()
	switch {
	case n.Was.Placement == nil || n.Machine.Presence == Absent:
		return state.EraseNothing
	case n.Machine.Presence == Owned && n.Machine.Record.DiskUnused() && !n.Was.Booted():
		return state.EraseUnused
	case highest.Max(n.rebuild()) != highest:
		return state.EraseAsked
	}
	return state.EraseNothing
}

// refuseUnprovenRebuild leaves it to the user whether a rebuild is repeated, unless the disk has never run K3s.
func (n *Node) refuseUnprovenRebuild(problems *spec.Problems) {
	unproven := n.Was.Unproven
	if n.Erasure == state.EraseAsked && unproven.Max(n.rebuild()) == unproven && !n.Was.Seen.neverStarted() {
		problems.Add(n.rebuildPath(), "state cannot tell whether %s has yet to be rebuilt, or was rebuilt and then "+
			"restored; lower rebuild again to keep its disk, or raise it once more", n.Name)
	}
}

func (n *Node) rebuild() state.Rebuild {
	return state.Rebuild{Pool: n.Pool.Rebuild, Node: n.Override.Rebuild}
}

// highestRebuild returns the highest rebuild counters that were ever applied. If they are not known, the declared
// counters count as applied, so that nothing is erased.
func (n *Node) highestRebuild() state.Rebuild {
	placement := n.Was.Placement
	if placement == nil {
		return n.rebuild()
	}
	last := placement.Rebuild
	highest := placement.Highest.Max(state.Rebuild{Pool: last.Pool, Node: last.Node})
	switch {
	case n.Machine.Record != nil:
		return highest.Max(n.Machine.Record.Rebuild)
	case n.Machine.Presence != Owned:
		return highest // There is no disk, or none that this run could touch.
	case last.Raised == 0 && !n.Was.TakenBack && n.Was.Seen != nil && n.Was.knowsDisk() && n.IsVM():
		// The node answered with the host key in state, so state knows this disk, and it records no rebuild. That works
		// only for a VM, because an existing machine keeps its host key in a rebuild.
		return highest
	case last.Raised > last.Pool+last.Node:
		// 0.1.0 stored only the last values, and they have been lowered. Assume that each raise was by one.
		highest = highest.Max(state.Rebuild{Pool: last.Raised, Node: last.Raised})
	}
	return highest.Max(n.rebuild())
}

// planPlacement sets the node's Placement. It starts a new disk generation if the node has no
// machine, or if its disk is erased.
func (n *Node) planPlacement(info state.HostInfo) {
	if n.Was.Placement != nil {
		n.Placement = *n.Was.Placement
	}
	placement := &n.Placement
	n.Erasure, placement.Highest = n.erasure(), n.highestRebuild().Max(n.rebuild())
	placement.RequestedHost, placement.Rebuild = n.Override.Host,
		placement.Rebuild.Next(n.Pool.Rebuild, n.Override.Rebuild)
	if n.Datastore == n.Machine.Datastore {
		placement.Datastore = n.Datastore // The disk may have been moved there by hand.
	}
	if n.Was.Placement != nil && n.Machine.Presence != Absent && n.Erasure == state.EraseNothing {
		return
	}
	placement.VMID, placement.Host, placement.Datastore = n.VMID, n.Host, n.Datastore
	placement.Origin, placement.HostInfo = origin(n.Node), info
	if n.IsVM() {
		placement.User = n.User
	}
	if n.Was.Placement == nil && n.Was.Drain != nil {
		// Keep counting, so that a record of an earlier disk is not mistaken for one of the new disk.
		placement.DiskGeneration = n.Was.Drain.DiskGeneration
	}
	placement.DiskGeneration++
}

func origin(n config.Node) string {
	switch {
	case !n.IsVM():
		return ""
	case n.ISO != "":
		return state.InstallerOrigin + n.ISO
	case n.Template.OnlyImage():
		return "copy of " + path.Base(config.SourceImage(n.Template).URL)
	case n.Pool.Clone == spec.CloneAuto:
		return "clone of " + n.Pool.Template
	}
	return string(n.Pool.Clone) + " clone of " + n.Pool.Template
}

// ignoredRebuilds warns of each rebuild counter that the user may expect to act, but that is too low.
func (n *Node) ignoredRebuilds() (warnings []string) {
	if n.NeedsDisk() {
		return nil
	}
	warn := func(own bool, declared, last, highest int) {
		if declared > 0 && (declared < highest || declared > last && !n.Was.TakenBack) {
			warnings = append(warnings,
				fmt.Sprintf("%s: %d does nothing to %s, as %d counts as applied; %d would erase its boot disk",
					n.Path(own, "rebuild", "rebuild"), declared, n.Name, highest, highest+1))
		}
	}
	warn(false, n.Pool.Rebuild, n.Was.Placement.Rebuild.Pool, n.Placement.Highest.Pool)
	warn(true, n.Override.Rebuild, n.Was.Placement.Rebuild.Node, n.Placement.Highest.Node)
	return warnings
}

func (n *Node) rebuildPath() string {
	return n.Path(n.Override.Rebuild > n.highestRebuild().Node, "rebuild", "rebuild")
}
