package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func (p *Plan) refuseNode(problems *spec.Problems, n *Node) {
	if n.Was.Born() && n.refuseIdentity(problems) || p.refuseClash(problems, n) {
		return
	}
	if n.refuseAbandoning(problems, p.facts.machineOf(n.Name, n.Was)) {
		return
	}
	n.refuseDataDisks(problems)
	p.refuseVM(problems, n)
}

// removal is how the user takes this one out of the stack.
func (n *Node) removal() string {
	if n.PoolName == "" || n.Existing != nil {
		return "remove this one from the stack"
	}
	return "remove this one with " + n.Path(false, "", "skip")
}

// refuseIdentity keeps an edit from replacing a machine as a side effect.
func (n *Node) refuseIdentity(problems *spec.Problems) (refused bool) {
	was, before, anew := n.Was, len(*problems), "or add a new one and "+n.removal()
	if was.Turn.Platform != n.Pool.Platform {
		problems.Add(n.Path(false, "", "platform"), "would replace %s; put it back to %s, %s", n.Name, was.Turn.Platform, anew)
		return true
	}
	if was.Turn.Role != n.Pool.Role {
		problems.Add(n.Path(false, "", "role"), "cannot change while the pool has nodes; put it back to %s, and add another pool", was.Turn.Role)
	}
	// Only a cluster knows its machines by their addresses, and an existing one leaves it before it is taken anew.
	if was.Turn.Address != n.Address && n.PoolName != "" && (n.Existing == nil || !n.Fresh()) {
		problems.Add(n.AddressPath(), "would move %s from %s to %s; keep its address, %s", n.Name, was.Turn.Address, n.Address, anew)
	}
	if was.Slot.VMID != n.VMID {
		problems.Add(n.VMIDPath(), "would replace %s, VM %d, with VM %d; keep its VMID, %s", n.Name, was.Slot.VMID, n.VMID, anew)
		return true
	}
	if n.Own.Host != "" && n.Own.Host != was.Slot.Pin && n.Own.Host != n.Host {
		move := "migrate it in Proxmox first"
		if !n.On(spec.PlatformProxmox) {
			move = "put that back"
		}
		problems.Add(n.Path(true, "host", ""), "%s is on %s, and stays where it is; %s, %s", n.Name, n.Host, move, anew)
	}
	if n.Fresh() {
		return len(*problems) > before
	}
	if n.PoolName == "" && (was.Slot.User != n.User || was.Slot.Installer() != (n.ISO != "")) {
		problems.Add(n.Path(false, "", "rebuild"), "only a new disk gives %s another user, or turns it from an installer to an image or back; "+
			"put that back, and add another machine for it", n.Name)
	}
	if n.Slot.Datastore != n.Datastore {
		problems.Add(n.Path(n.Own.Datastore != "", "datastore", "datastore"),
			"the disk of %s is on %s; set that, or move the disk first", n.Name, cmp.Or(n.VM.Datastore, was.Slot.Datastore))
	}
	if was.Machine != nil && n.Disk < was.Machine.Hardware.Disk {
		problems.Add(n.Path(n.Own.Disk != 0, "disk", "disk"), "the disk of %s cannot shrink from %dGiB; put that back, %s", n.Name, was.Machine.Hardware.Disk, anew)
	}
	return len(*problems) > before
}

// refuseClash keeps a new node off what a leaver holds until the end of the run, as after a pool is renamed.
func (p *Plan) refuseClash(problems *spec.Problems, n *Node) (refused bool) {
	for _, leaver := range slices.Concat(p.Leavers, p.Waiting) {
		remedy := "a node cannot be renamed, so put the name back, or give the new one its own address and VMID"
		if leaver.Away {
			remedy = fmt.Sprintf("give the new one its own address and VMID, or if %s will never be back, run once with %s=%[1]s", leaver.Name, ForgetVariable)
		}
		switch {
		case n.VM.is(n.Name) || leaver.Was.Slot.Incarnation == 0 || Named(p.facts.Forget, leaver.Name) && leaver.VM.Standing != Ours:
			continue // That has happened already, or the leaver holds nothing any more.
		case n.VMID != 0 && leaver.Was.Slot.VMID == n.VMID:
			problems.Add(n.VMIDPath(), "%s would take VMID %d from %s; %s", n.Name, n.VMID, leaver.Name, remedy)
		case n.Address != spec.DHCP && leaver.Was.Turn.Address == n.Address:
			problems.Add(n.AddressPath(), "%s would take %s from %s; %s", n.Name, n.Address, leaver.Name, remedy)
		default:
			continue
		}
		return true
	}
	return false
}

func (p *Plan) refuseVM(problems *spec.Problems, n *Node) {
	claimed := n.Was.Slot != nil && n.Was.Slot.VMID == n.VMID && n.Was.On(n.Pool.Platform)
	identity, remedy := "VMID", "choose a free VMID"
	if !n.On(spec.PlatformProxmox) {
		identity, remedy = "name", "choose another name"
	}
	twin := slices.IndexFunc(p.facts.Strays, func(vm VM) bool { return vm.is(n.Name) })
	switch {
	case n.Existing != nil && n.VM.Standing == Foreign && claimed:
		problems.Add(n.ExistingPath(), "has the mark of another stack or node by now, and will not be touched; %s", n.removal())
	case n.Existing != nil: // Its inspection says the rest.
	case twin >= 0 && n.Fresh():
		problems.Add(n.VMIDPath(), "%s is %s already; declare it as that, and it is taken back", n.Name, p.facts.Strays[twin].Occupant)
	case n.VM.Standing == Unknown && !claimed && n.On(spec.PlatformLibvirt) && p.Founds(n):
		problems.Add(n.Path(false, "", "hosts"), "%s may be on a host that is offline, so no cluster is founded; bring that host back, or take it out of the stack", n.Name)
	case n.VM.Standing == Hidden, n.VM.Standing == Unknown && (claimed || n.On(spec.PlatformProxmox)):
		problems.Add(n.VMIDPath(), "%s cannot be planned, as %s", n.Name, n.VM.blindness())
	case n.VM.Standing == Ours && n.VM.Record != nil && n.VM.Record.Node != n.Name:
		problems.Add(n.VMIDPath(), "%s is %s of this stack, and will not be touched; declare it under that name, and give %s another %s",
			n.VM.Occupant, n.VM.Record.Node, n.Name, identity)
	case n.VM.Standing == Ours && !claimed:
		problems.Add(n.VMIDPath(), "%s has this stack's mark but not the name %s, and will not be touched; if it is that node, give it that name, "+
			"and if not, %s", n.VM.Occupant, n.Name, remedy)
	case n.VM.Standing == Foreign && n.Was.Born() && n.VM.Mark != "":
		problems.Add(n.VMIDPath(), "%s is not marked as %s, and will not be touched; if it is that node, put %s back in its notes, "+
			"and if not, %s", n.VM.Occupant, n.Name, n.VM.Mark, n.removal())
	case n.VM.Standing == Foreign && n.VM.OtherOwner:
		problems.Add(n.VMIDPath(), "%s would have the %s of %s, which is not this stack's by its mark and will not be touched; if this stack made it, "+
			"bring its state back with `pulumi stack import`, and if another did, %s", n.Name, identity, n.VM.Occupant, remedy)
	case n.VM.Standing == Foreign:
		problems.Add(n.VMIDPath(), "%s would have the %s of %s, which is not this stack's and will not be touched; %s", n.Name, identity, n.VM.Occupant, remedy)
	case n.VM.Standing == Unseen && !claimed:
		problems.Add(n.VMIDPath(), "%s would have the %s of %s, which cannot be looked at while that host is offline; bring the host back, "+
			"or if that is not this node, %s", n.Name, identity, n.VM.Occupant, remedy)
	case n.VM.Standing == Unseen && (n.Busy() || n.relisted()):
		problems.Add(n.Path(false, "", "hosts"), "%s cannot be changed or rebuilt while its host %s is offline; "+
			"bring the host back, or add another and %s", n.Name, n.VM.Host, n.removal())
	case n.Fresh() && p.facts.Offline[n.Host]:
		problems.Add(n.Path(n.Own.Host != "", "host", "hosts"), "%s cannot be made on %s, which is offline; "+
			"bring the host back, or put a new node on another", n.Name, n.Host)
	}
}

// refuseTwins catches existing machines that are copies of one image, or one machine listed twice.
func (p *Plan) refuseTwins(problems *spec.Problems) {
	seen := map[[2]string]*Node{}
	for _, n := range p.Nodes {
		found := n.Slot.Found
		for _, trait := range [][3]string{
			{"address", n.Address, "list each machine once"},
			{"host name", found.Hostname, "give one another, with `hostnamectl set-hostname`"},
			{"machine-id", found.MachineID, "on one, delete /etc/machine-id, run `systemd-machine-id-setup`, and reboot"},
		} {
			key := [2]string{trait[0], trait[1]}
			if other := seen[key]; other != nil && !slices.Contains([]string{"", spec.DHCP, spec.Unknown}, trait[1]) {
				at := n
				if at.Existing == nil {
					at = other
				}
				problems.Add(at.ExistingPath(), "%s and %s have the same %s, %s; %s", other.Name, n.Name, trait[0], trait[1], trait[2])
				break
			}
			seen[key] = n
		}
	}
}
