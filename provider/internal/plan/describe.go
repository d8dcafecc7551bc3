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
	return lines
}

func (p *Plan) deeds(n *Node) (deeds []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			deeds = append(deeds, fmt.Sprintf(format, args...))
		}
	}
	add(n.GoesDown() && n.Health != Down, "drain")
	deeds = append(deeds, n.making()...)
	switch was := n.Was.Member; {
	case p.Founds(n) && p.Adopts:
		add(true, "join the running cluster")
	case p.Founds(n):
		add(true, "found the cluster")
	case n.Stale && !n.Fresh():
		add(true, "join the restored cluster")
	case n.Joins():
		add(true, "join as %s", n.Pool.Role)
	case n.Busy():
		reboots := n.refitted()
		add(reboots, "reboot")
		add(was.Patches != n.Member.Patches, "upgrade OS packages and reboot if they need it")
		add(was.Version != n.Version, "change K3s from %s to %s", was.Version, n.Version)
		add(was.Version == n.Version && !reboots, "restart K3s")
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

// making says how a node comes by a new disk, if it does.
func (n *Node) making() (deeds []string) {
	switch {
	case !n.Replaced():
	case n.On(spec.PlatformExisting):
		deeds = append(deeds, uninstalling(n.Pool.Wipe))
	case n.VM.Standing == Free:
		deeds = append(deeds, "its VM is gone")
	case len(n.Disks) > 0:
		deeds = append(deeds, "boot disk erased", "data disks kept")
	default:
		deeds = append(deeds, "disk erased")
	}
	switch {
	case !n.Fresh():
	case n.On(spec.PlatformExisting):
		deeds = append(deeds, "install K3s at "+n.Existing.Address)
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
	case l.Was.On(spec.PlatformExisting):
		deeds = append(deeds, uninstalling(l.Was.Wipes))
	case standing == Ours && l.Was.Machine != nil && len(l.Was.Machine.Hardware.Disks) > 0:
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

// Warnings lists what is allowed, but may not be what the user thinks.
func (p *Plan) Warnings() (warnings []string) {
	servers := 0
	for _, n := range p.Nodes {
		servers, warnings = servers+rank(n.IsServer()), append(warnings, n.Warnings()...)
	}
	if servers%2 == 0 && !p.Adopts {
		warnings = append(warnings, fmt.Sprintf("%d servers survive no more failures than %d; use an odd number", servers, servers-1))
	}
	return warnings
}

// Warnings are those of one node or plain machine.
func (n *Node) Warnings() (warnings []string) {
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	remedy := "start it, or raise its restart"
	if n.PoolName == "" {
		remedy = "start it"
	}
	warn(!n.Busy() && n.VM.Standing == Unseen, "%s is on %s, which is offline", n.Name, n.Host)
	warn(!n.Busy() && n.VM.Stopped, "%s is powered off; %s", n.Name, remedy)
	warn(n.Slot.Origin != n.origin(), "%s stays a %s until its rebuild is raised", n.Name, n.Slot.Origin)
	warn(n.Own.Host == "" && n.Existing == nil && !slices.Contains(n.Pool.Hosts, n.Host),
		"%s stays on %s, which its pool does not list; migrate it to move it", n.Name, n.Host)
	return warnings
}
