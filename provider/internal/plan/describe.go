package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Describe says in plain words what happens to each node that anything happens to, in order.
func (p *Plan) Describe() (lines []string) {
	if p.Snapshot {
		lines = append(lines, "etcd: snapshot first")
	}
	for _, n := range p.Nodes {
		if deeds := p.deeds(n); len(deeds) > 0 {
			lines = append(lines, n.Name+": "+strings.Join(deeds, ", "))
		}
	}
	for _, leaver := range p.Leavers {
		lines = append(lines, leaver.Name+": "+strings.Join(leaver.deeds(), ", "))
	}
	for _, name := range p.drained() {
		if pods := p.survey.BarePods[name]; len(pods) > 0 {
			lines = append(lines, fmt.Sprintf("pods: draining %s deletes %s, which no controller brings back", name, strings.Join(pods, ", ")))
		}
	}
	return lines
}

// drained names the nodes that this run drains. A cluster's only node is not.
func (p *Plan) drained() (drained []string) {
	if len(p.survey.Ready) == 1 && len(p.Nodes)+len(p.Leavers) == 1 {
		return nil
	}
	for _, n := range p.Nodes {
		if n.GoesDown() && n.Health != Down {
			drained = append(drained, n.Name)
		}
	}
	for _, l := range p.Leavers {
		if l.Health != Down {
			drained = append(drained, l.Name)
		}
	}
	return drained
}

func (p *Plan) deeds(n *Node) (deeds []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			deeds = append(deeds, fmt.Sprintf(format, args...))
		}
	}
	add(n.Was.TakenBack && !n.Fresh(), "take it back")
	add(p.Founded && n.GoesDown() && n.Health != Down, "drain")
	deeds = append(deeds, n.making()...)
	const change = "change K3s from %s to %s"
	from := n.formerVersion()
	switch was := n.Was.Member; {
	case p.Founds(n) && p.Adopts:
		add(true, "join the running cluster")
		add(from != n.Version, change, from, n.Version)
	case p.Founds(n):
		add(true, "found the cluster")
		add(from != n.Version, change, from, n.Version)
	case n.Stale && !n.Fresh():
		add(true, "join the restored cluster")
		add(from != n.Version, change, from, n.Version)
	case n.isInPlace() && was.Roll == n.Member.Roll:
		add(true, "check that it is in service")
		add(n.Turn.Setup.Digest != "", "update its setup")
		add(true, "no restart")
	case n.Joins() && !n.isInPlace():
		add(true, "join as %s", n.Pool.Role)
		add(from != n.Version, change, from, n.Version)
	case n.Busy():
		reboots := n.Was.Machine != nil && n.refitted()
		add(reboots, "reboot")
		add(n.Was.Machine == nil && n.Existing == nil, "reboot if its hardware differs")
		add(was.Patches != n.Member.Patches, "upgrade OS packages and reboot if they need it")
		add(from != n.Version, change, from, n.Version)
		add(from == n.Version && !reboots, "restart K3s")
		add(was.Restarts != n.Member.Restarts, "renew certificates")
		add(was.Setups != n.Member.Setups, "update its setup")
	default:
		add(!maps.Equal(was.Labels, n.Labels) || !slices.Equal(was.Taints, n.Taints), "update labels and taints")
		add(n.relisted(), "update its VM's tags and options")
		add(was.Setups != n.Member.Setups, "update its setup")
		add(len(deeds) > 0, "no restart")
	}
	return deeds
}

// formerVersion is the release that a node runs, or else has on its disk, if that is not the declared one.
func (n *Node) formerVersion() spec.Version {
	for _, version := range []spec.Version{n.Was.Runs(), n.Was.Has()} {
		if !n.Fresh() && version != "" && version != n.Version {
			return version
		}
	}
	return n.Version
}

// making says how a node comes by a new disk, if it does.
func (n *Node) making() (deeds []string) {
	switch {
	case n.Erasure == Unused && n.Existing == nil:
		deeds = append(deeds, "unused disk erased")
	case !n.Replaced():
	case n.On(spec.PlatformExisting) && n.VM.Standing == Free:
		deeds = append(deeds, "K3s is gone from it")
	case n.On(spec.PlatformExisting):
		deeds = append(deeds, uninstalling(n.Pool.Wipe))
	case n.VM.Standing == Free:
		deeds = append(deeds, "its VM is gone")
	case len(n.Disks)+len(n.VM.OtherDisks) > 0:
		deeds = append(deeds, "boot disk erased", "data disks kept")
	default:
		deeds = append(deeds, "disk erased")
	}
	switch {
	case !n.Fresh():
	case n.On(spec.PlatformExisting):
		deeds = append(deeds, "install K3s at "+n.Existing.Address)
	case n.VM.Standing == Ours && !n.VM.Record.NeverUsed():
		deeds = append(deeds, "new "+n.Slot.Origin)
	case n.On(spec.PlatformLibvirt):
		deeds = append(deeds, "create its VM on "+n.Host)
	default:
		deeds = append(deeds, fmt.Sprintf("create VM %d on %s", n.VMID, n.Host))
	}
	return deeds
}

func uninstalling(wipes bool) string {
	if wipes {
		return "uninstall K3s, volumes erased"
	}
	return "uninstall K3s, volumes kept"
}

// DescribeMachine says in plain words what happens to a plain machine, if anything does.
func (n *Node) DescribeMachine() (lines []string) {
	deeds := n.making()
	switch {
	case n.Fresh():
	case n.Was.Machine == nil:
		deeds = append(deeds, "take it back", "reboot if its hardware differs")
	case n.refitted():
		deeds = append(deeds, "reboot")
	case n.relisted() || n.Was.Turn.Setup != n.Turn.Setup:
		deeds = append(deeds, "update its settings", "no restart")
	default:
		return nil
	}
	return []string{n.Name + ": " + strings.Join(deeds, ", ")}
}

func (l *Leaver) deeds() (deeds []string) {
	if l.Health != Down {
		deeds = append(deeds, "drain")
	}
	deeds = append(deeds, "remove from the cluster")
	switch standing := l.VM.Standing; {
	case l.Away && l.Was.On(spec.PlatformExisting):
		deeds = append(deeds, "and once it answers", uninstalling(l.Was.Wipes))
	case l.Away:
		deeds = append(deeds, "disk erased once "+l.VM.Host+" is back")
	case l.Was.On(spec.PlatformExisting) && l.Was.Slot.Incarnation > 0:
		deeds = append(deeds, uninstalling(l.Was.Wipes))
	case standing == Ours && len(dataDisks(l.Was, l.VM)) > 0:
		deeds = append(deeds, "disk erased", "data disks erased")
	case standing == Ours:
		deeds = append(deeds, "disk erased")
	case standing == Unseen:
		deeds = append(deeds, l.VM.Occupant+" is left behind, as that host is offline")
	case standing == Foreign:
		deeds = append(deeds, l.VM.Occupant+" is not this stack's and is spared")
	}
	return deeds
}
