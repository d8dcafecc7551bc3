package plan

import (
	"fmt"
	"path"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Renews says whether a node is to get a new disk, or an existing machine to be taken into use anew.
func (f Facts) Renews(declared resolve.Node) bool {
	n := newNode(declared, f)
	n.wantSlot(Found{})
	return n.Fresh()
}

// erasure is the only place that decides to erase the disk of a machine that stays: when rebuild is above
// the highest ever applied, or when the machine itself proves that the disk was never in use.
func (n *Node) erasure() Erasure {
	switch highest := n.highestRebuild(); {
	case n.Was.Slot == nil || n.VM.Standing == Free:
		return Keep
	case n.VM.Standing == Ours && n.VM.Record.DiskUnused() && !n.Was.Born():
		return Unused
	case highest.max(n.rebuild()) != highest:
		return Asked
	}
	return Keep
}

func (n *Node) rebuild() Rebuild { return Rebuild{Pool: n.Pool.Rebuild, Node: n.Own.Rebuild} }

// highestRebuild is the highest that was ever applied. Where that is not known, the stack's own counts as applied.
func (n *Node) highestRebuild() Rebuild {
	slot := n.Was.Slot
	if slot == nil {
		return n.rebuild()
	}
	last := slot.Rebuild
	highest := slot.Highest.max(Rebuild{Pool: last.Pool, Node: last.Node})
	switch {
	case n.VM.Record != nil:
		return highest.max(n.VM.Record.Rebuild)
	case n.VM.Standing != Ours:
		return highest // There is no disk, or none that this run could touch.
	case last.Raised == 0 && !n.Was.TakenBack && n.Was.Seen != nil && n.Was.booted() && n.Existing == nil:
		return highest // State knows this very disk by its host key, and of no rebuild. An existing host keeps its key through one.
	case last.Raised > last.Pool+last.Node:
		// 0.1.0 kept only the last numbers, and these were lowered. Most people count up by one.
		highest = highest.max(Rebuild{Pool: last.Raised, Node: last.Raised})
	}
	return highest.max(n.rebuild())
}

// wantSlot gives the node a new incarnation if it has no machine, or if its disk is erased.
func (n *Node) wantSlot(found Found) {
	if n.Was.Slot != nil {
		n.Slot = *n.Was.Slot
	}
	slot := &n.Slot
	n.Erasure, slot.Highest = n.erasure(), n.highestRebuild().max(n.rebuild())
	slot.Pin, slot.Rebuild = n.Own.Host, slot.Rebuild.next(n.Pool.Rebuild, n.Own.Rebuild)
	if n.Datastore == n.VM.Datastore {
		slot.Datastore = n.Datastore // The disk may have been moved there by hand.
	}
	if n.Was.Slot != nil && n.VM.Standing != Free && n.Erasure == Keep {
		return
	}
	slot.VMID, slot.Host, slot.Datastore, slot.Origin, slot.Found = n.VMID, n.Host, n.Datastore, origin(n.Node), found
	if n.Existing == nil {
		slot.User = n.User
	}
	if n.Was.Slot == nil && n.Was.Turn != nil {
		slot.Incarnation = n.Was.Turn.Incarnation // So that no record of an earlier disk passes for this one's.
	}
	slot.Incarnation++
}

const installerOrigin = "machine with "

func origin(n resolve.Node) string {
	switch {
	case n.Existing != nil:
		return ""
	case n.ISO != "":
		return installerOrigin + n.ISO
	case n.Template.OnlyImage():
		return "copy of " + path.Base(resolve.SourceImage(n.Template).URL)
	case n.Pool.Clone == spec.CloneAuto:
		return "clone of " + n.Pool.Template
	}
	return string(n.Pool.Clone) + " clone of " + n.Pool.Template
}

// idleRebuilds warns of each rebuild that may be expected to act, but is too low.
func (n *Node) idleRebuilds() (warnings []string) {
	if n.Fresh() {
		return nil
	}
	warn := func(own bool, declared, last, highest int) {
		if declared > 0 && (declared < highest || declared > last && !n.Was.TakenBack) {
			warnings = append(warnings, fmt.Sprintf("%s: %d does nothing to %s, as %d counts as applied; %d would erase its boot disk",
				n.Path(own, "rebuild", "rebuild"), declared, n.Name, highest, highest+1))
		}
	}
	warn(false, n.Pool.Rebuild, n.Was.Slot.Rebuild.Pool, n.Slot.Highest.Pool)
	warn(true, n.Own.Rebuild, n.Was.Slot.Rebuild.Node, n.Slot.Highest.Node)
	return warnings
}

func (n *Node) rebuildPath() string {
	return n.Path(n.Own.Rebuild > n.highestRebuild().Node, "rebuild", "rebuild")
}
