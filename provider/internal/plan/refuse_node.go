package plan

import (
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func (p *Plan) refuseNode(problems *spec.Problems, n *Node) {
	if n.Was.Born() && n.refuseIdentity(problems) || p.refuseClash(problems, n) {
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
	if n.PoolName == "" && !n.Fresh() && (was.Slot.User != n.User || (was.Machine.Hardware.NICs[0].Address == "") != (n.ISO != "")) {
		problems.Add(n.Path(false, "", "rebuild"), "only a new disk gives %s another user, or turns it from an installer to an image or back; "+
			"put that back, or raise this in the same edit, which erases the disk", n.Name)
	}
	if !n.Fresh() && was.Slot.Datastore != n.Datastore {
		problems.Add(n.Path(n.Own.Datastore != "", "datastore", "datastore"),
			"the disk of %s is on %s; put that back, or raise rebuild in the same edit, which erases it", n.Name, was.Slot.Datastore)
	}
	if !n.Fresh() && was.Machine != nil && n.Disk < was.Machine.Hardware.Disk {
		problems.Add(n.Path(n.Own.Disk != 0, "disk", "disk"),
			"the disk of %s cannot shrink from %dGiB; put that back, or raise rebuild in the same edit, which erases it", n.Name, was.Machine.Hardware.Disk)
	}
	return len(*problems) > before
}

// refuseDataDisks holds through a rebuild too, which they outlive.
func (n *Node) refuseDataDisks(problems *spec.Problems) {
	if n.Was.Machine == nil {
		return
	}
	had := n.Was.Machine.Hardware.Disks
	if was := n.Was; len(had) > 0 && !was.Born() && (was.Slot.VMID != n.VMID || was.Turn.Platform != n.Pool.Platform) {
		problems.Add(n.VMIDPath(), "the data disks of %s are set aside for a rebuild that has not finished; put this back", n.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(had)) {
		was, path := had[name], n.Path(false, "", "disks."+name)
		switch want, kept := n.Disks[name]; {
		case !kept:
			problems.Add(path, "is missing, and a data disk goes only with its machine; put it back, or replace the machines that have it")
		case want.Size < was.Size:
			problems.Add(path+".size", "a disk cannot shrink; put it back to %dGiB", was.Size)
		case want.Datastore != was.Datastore:
			problems.Add(path+".datastore", "the disk of %s is on %s, and stays there; set that", n.Name, was.Datastore)
		case want.Mount != was.Mount:
			problems.Add(path+".mount", "cannot change, as data would be looked for where it is not; put it back to %q", was.Mount)
		}
	}
}

// refuseClash keeps a new node off what a leaver holds until the end of the run, as after a pool is renamed.
func (p *Plan) refuseClash(problems *spec.Problems, n *Node) (refused bool) {
	for _, leaver := range p.Leavers {
		const remedy = "a node cannot be renamed, so put the name back, or give the new one its own address and VMID, or remove the old one in a run of its own"
		switch {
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
	claimed := n.Was.Slot != nil && n.Was.Slot.VMID == n.VMID
	identity, remedy := "VMID", "choose a free VMID"
	if !n.On(spec.PlatformProxmox) {
		identity, remedy = "name", "choose another name"
	}
	switch {
	case n.VM.Standing == Ours && !claimed:
		problems.Add(n.VMIDPath(), "%s was left behind by an earlier node of this stack; delete it, or give %s another %s", n.VM.Occupant, n.Name, identity)
	case n.VM.Standing == Foreign && n.Was.Born() && n.VM.Mark != "":
		problems.Add(n.VMIDPath(), "%s is not marked as %s, and will not be touched; if it is that node, put %s back in its notes, "+
			"and if not, %s", n.VM.Occupant, n.Name, n.VM.Mark, n.removal())
	case n.VM.Standing == Foreign || n.VM.Standing == Unseen && !claimed:
		problems.Add(n.VMIDPath(), "%s would have the %s of %s, which is not this stack's and will not be touched; %s", n.Name, identity, n.VM.Occupant, remedy)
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
