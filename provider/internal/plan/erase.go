package plan

import (
	"fmt"
	"path"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// NeedsDisk says whether a node is to get a new disk, or an existing machine to be taken into use again.
func (f Facts) NeedsDisk(declared config.Node) bool {
	n := newNode(declared, f)
	n.wantPlacement(state.HostInfo{})
	return n.NeedsDisk()
}

// erasure is the only place that decides to erase the disk of a machine that stays: when rebuild is above
// the highest ever applied, or when the machine itself proves that the disk was never in use.
func (n *Node) erasure() state.Erasure {
	switch highest := n.highestRebuild(); {
	case n.Was.Placement == nil || n.Machine.Presence == Absent:
		return state.EraseNothing
	case n.Machine.Presence == Owned && n.Machine.Record.DiskUnused() && !n.Was.Booted():
		return state.EraseUnused
	case highest.Max(n.rebuild()) != highest:
		return state.EraseAsked
	}
	return state.EraseNothing
}

func (n *Node) rebuild() state.Rebuild {
	return state.Rebuild{Pool: n.Pool.Rebuild, Node: n.Own.Rebuild}
}

// highestRebuild is the highest that was ever applied. Where that is not known, the stack's own counts as applied.
func (n *Node) highestRebuild() state.Rebuild {
	slot := n.Was.Placement
	if slot == nil {
		return n.rebuild()
	}
	last := slot.Rebuild
	highest := slot.Highest.Max(state.Rebuild{Pool: last.Pool, Node: last.Node})
	switch {
	case n.Machine.Record != nil:
		return highest.Max(n.Machine.Record.Rebuild)
	case n.Machine.Presence != Owned:
		return highest // There is no disk, or none that this run could touch.
	case last.Raised == 0 && !n.Was.TakenBack && n.Was.Seen != nil && n.Was.knowsDisk() && n.IsVM():
		// State knows this very disk by its host key, and of no rebuild. An existing host keeps its key through one.
		return highest
	case last.Raised > last.Pool+last.Node:
		// 0.1.0 kept only the last numbers, and these were lowered. Most people count up by one.
		highest = highest.Max(state.Rebuild{Pool: last.Raised, Node: last.Raised})
	}
	return highest.Max(n.rebuild())
}

// wantPlacement gives the node a new incarnation if it has no machine, or if its disk is erased.
func (n *Node) wantPlacement(found state.HostInfo) {
	if n.Was.Placement != nil {
		n.Placement = *n.Was.Placement
	}
	slot := &n.Placement
	n.Erasure, slot.Highest = n.erasure(), n.highestRebuild().Max(n.rebuild())
	slot.Pin, slot.Rebuild = n.Own.Host, slot.Rebuild.Next(n.Pool.Rebuild, n.Own.Rebuild)
	if n.Datastore == n.Machine.Datastore {
		slot.Datastore = n.Datastore // The disk may have been moved there by hand.
	}
	if n.Was.Placement != nil && n.Machine.Presence != Absent && n.Erasure == state.EraseNothing {
		return
	}
	slot.VMID, slot.Host, slot.Datastore, slot.Origin, slot.HostInfo = n.VMID, n.Host,
		n.Datastore, origin(n.Node), found
	if n.IsVM() {
		slot.User = n.User
	}
	if n.Was.Placement == nil && n.Was.Drain != nil {
		slot.DiskGeneration = n.Was.Drain.DiskGeneration // So that no record of an earlier disk passes for this one's.
	}
	slot.DiskGeneration++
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

// idleRebuilds warns of each rebuild that may be expected to act, but is too low.
func (n *Node) idleRebuilds() (warnings []string) {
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
	warn(true, n.Own.Rebuild, n.Was.Placement.Rebuild.Node, n.Placement.Highest.Node)
	return warnings
}

func (n *Node) rebuildPath() string {
	return n.Path(n.Own.Rebuild > n.highestRebuild().Node, "rebuild", "rebuild")
}
