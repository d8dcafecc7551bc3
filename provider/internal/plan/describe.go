package plan

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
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
	add(n.Replaced() && n.VM.Standing == Free, "its VM is gone")
	add(n.Replaced() && n.VM.Standing != Free, "disk erased")
	add(n.Fresh(), "create VM %d on %s", n.VMID, n.Host)
	switch was := n.Was.Member; {
	case p.Founds(n):
		add(true, "found the cluster")
	case n.Joins():
		add(true, "join as %s", n.Pool.Role)
	case n.Busy():
		reboots := n.Was.Machine == nil || !reflect.DeepEqual(n.Was.Machine.Hardware, n.Machine.Hardware)
		add(reboots, "reboot")
		add(was.Patches != n.Member.Patches, "upgrade OS packages and reboot if they need it")
		add(was.Version != n.Version, "change K3s from %s to %s", was.Version, n.Version)
		add(was.Version == n.Version && !reboots, "restart K3s")
		add(was.Restarts != n.Member.Restarts, "renew certificates")
	default:
		add(!maps.Equal(was.Labels, n.Labels) || !slices.Equal(was.Taints, n.Taints), "update labels and taints")
		add(n.relisted(), "update its tags and options in Proxmox")
		add(len(deeds) > 0, "no restart")
	}
	return deeds
}

func (l *Leaver) deeds() (deeds []string) {
	if l.Health != Down {
		deeds = append(deeds, "drain")
	}
	deeds = append(deeds, "remove from the cluster")
	switch l.VM.Standing {
	case Ours:
		deeds = append(deeds, "disk erased")
	case Unseen:
		deeds = append(deeds, l.VM.Occupant+" is left behind, as that host is offline")
	case Foreign:
		deeds = append(deeds, l.VM.Occupant+" is not this stack's and is spared")
	}
	return deeds
}

// Warnings lists what is allowed, but may not be what the user thinks.
func (p *Plan) Warnings() (warnings []string) {
	warn := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	servers := 0
	for _, n := range p.Nodes {
		servers += rank(n.IsServer())
		warn(!n.Busy() && n.VM.Standing == Unseen, "%s is on %s, which is offline", n.Name, n.Host)
		warn(!n.Busy() && n.VM.Stopped, "%s is powered off; start it, or raise its restart", n.Name)
		warn(n.Slot.Origin != n.origin(), "%s stays a %s until its rebuild is raised", n.Name, n.Slot.Origin)
		warn(n.Own.Host == "" && !slices.Contains(n.Pool.Hosts, n.Host),
			"%s stays on %s, which its pool does not list; migrate it in Proxmox to move it", n.Name, n.Host)
	}
	warn(servers%2 == 0, "%d servers survive no more failures than %d; use an odd number", servers, servers-1)
	return warnings
}
