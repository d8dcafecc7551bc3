package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func (p *Plan) refuseNode(problems *spec.Problems, n *Node) {
	if n.Was.Booted() && n.refuseIdentity(problems) || p.refuseClash(problems, n) {
		return
	}
	if n.refuseLeavingDataDisks(problems, p.facts.machineOf(n.Name, n.Was)) {
		return
	}
	n.refuseUnprovenRebuild(problems)
	n.refuseDataDisks(problems)
	n.refusePlace(problems)
	p.refuseRenumbering(problems, n)
	p.refuseVM(problems, n)
}

// removalAdvice tells the user how to take this node out of the stack.
func (n *Node) removalAdvice() string {
	if n.PoolName == "" || !n.IsVM() || n.Override.Pool != "" {
		return "remove this one from the stack"
	}
	return "remove this one with " + n.Path(false, "", "skip")
}

// refuseIdentity keeps an edit from replacing a machine as a side effect.
func (n *Node) refuseIdentity(problems *spec.Problems) (refused bool) {
	was, before, orReplace := n.Was, len(*problems), "or add a new one and "+n.removalAdvice()
	if was.Drain.Platform != n.Pool.Platform {
		problems.Add(n.Path(false, "", "platform"),
			"would replace %s; put it back to %s, %s", n.Name, was.Drain.Platform, orReplace)
		return true
	}
	if was.Drain.Role != n.Pool.Role {
		problems.Add(n.Path(false, "", "role"),
			"cannot change while the pool has nodes; put it back to %s, and add another pool", was.Drain.Role)
	}
	// An existing machine that is rebuilt leaves the cluster first, so its address may change.
	if was.Drain.Address != n.Address && !n.IsVM() && !n.NeedsDisk() {
		problems.Add(n.AddressPath(), "would move %s from %s to %s; keep its address, %s", n.Name,
			was.Drain.Address, n.Address, orReplace)
	}
	if was.Placement.VMID != n.VMID {
		problems.Add(n.VMIDPath(), "would replace %s, VM %d, with VM %d; keep its VMID, %s", n.Name,
			was.Placement.VMID, n.VMID, orReplace)
		return true
	}
	if n.NeedsDisk() {
		return len(*problems) > before
	}
	if n.PoolName == "" && (was.Placement.User != n.User || was.Placement.Installer() != (n.ISO != "")) {
		problems.Add(n.Path(false, "", "rebuild"),
			"only a new disk gives %s another user, or turns it from an installer to an image or back; "+
				"put that back, and add another machine for it", n.Name)
	}
	n.refuseGuestNetwork(problems)
	if was.Boot != nil && n.Disk < was.Boot.Hardware.Disk {
		problems.Add(n.Path(n.Override.Disk != 0, "disk", "disk"),
			"the disk of %s cannot shrink from %dGiB; put that back, %s", n.Name, was.Boot.Hardware.Disk, orReplace)
	}
	return len(*problems) > before
}

// refuseGuestNetwork refuses the edits that reach a guest only through the stack's own cloud-init settings.
func (n *Node) refuseGuestNetwork(problems *spec.Problems) {
	inGuest := func(h state.Hardware) string {
		nics := config.MapItems(h.NICs, func(nic state.NIC) state.NIC {
			nic.Bridge, nic.VLAN, nic.MTU = "", 0, 0
			return nic
		})
		return state.Digest([]any{nics, h.DNS, h.SearchDomain})
	}
	if n.Boot.Hardware.Adopted && n.Was.Boot != nil && inGuest(n.Was.Boot.Hardware) != inGuest(n.Boot.Hardware) {
		problems.Add(n.Path(false, "", "network"), "%s was adopted, and its guest keeps its own NICs, addresses and "+
			"name servers; put those back, or raise its rebuild too", n.Name)
	}
}

// refuseAdopted refuses everything once another state has adopted a machine of this one.
func (p *Plan) refuseAdopted() (problems spec.Problems) {
	for _, name := range slices.Sorted(maps.Keys(p.facts.Records)) {
		vm := p.facts.machineOf(name, p.facts.Records[name])
		if vm.OtherOwner != "" && state.Lineage(vm.OtherOwner) == state.Lineage(p.facts.Owner) {
			problems.Add((&RemovedNode{Name: name, Was: p.facts.Records[name]}).path(),
				"%s was adopted by another state or released, so this state changes nothing any more; work where it "+
					"was adopted, or see `proxk3s adopt`", vm.Description)
			break
		}
	}
	return problems
}

// refuseClash refuses a node that would take the VMID or address of a removed node, as after a pool is renamed. The
// removed node keeps both until the end of the run.
func (p *Plan) refuseClash(problems *spec.Problems, n *Node) (refused bool) {
	for _, removed := range slices.Concat(p.RemovedNodes, p.Waiting) {
		remedy := "a node cannot be renamed, so put the name back, or give the new one its own address and VMID"
		if removed.Away {
			remedy = fmt.Sprintf(
				"give the new one its own address and VMID, or if %s will never be back, run once with %s=%[1]s",
				removed.Name, ForgetVariable)
		}
		switch {
		case n.Machine.belongsTo(n.Name) || removed.Was.Placement.DiskGeneration == 0 ||
			ListsNode(p.facts.Forget, removed.Name) && removed.Machine.Presence != Owned:
			continue // The node already has its machine, or the removed node no longer has one.
		case n.VMID != 0 && removed.Was.Placement.VMID == n.VMID:
			problems.Add(n.VMIDPath(), "%s would take VMID %d from %s; %s", n.Name, n.VMID, removed.Name, remedy)
		case n.Address != spec.DHCP && removed.Was.Drain.Address == n.Address:
			problems.Add(n.AddressPath(), "%s would take %s from %s; %s", n.Name, n.Address, removed.Name, remedy)
		default:
			continue
		}
		return true
	}
	return false
}

func (p *Plan) refuseVM(problems *spec.Problems, n *Node) {
	claimed := n.Was.Placement != nil && n.Was.Placement.VMID == n.VMID && n.Was.WasMadeOn(n.Pool.Platform)
	hasVMID := n.Traits().HasVMIDs
	identity, remedy := "VMID", "choose a free VMID"
	if !hasVMID {
		identity, remedy = "name", "choose another name"
	}
	stray := slices.IndexFunc(p.facts.Strays, func(vm Machine) bool { return vm.belongsTo(n.Name) })
	switch {
	case !n.IsVM() && n.Machine.Presence == Foreign && claimed:
		problems.Add(n.ExistingPath(),
			"has the mark of another stack or node by now, and will not be touched; %s", n.removalAdvice())
	case !n.IsVM(): // Inspecting an existing machine finds its other problems.
	case stray >= 0 && n.NeedsDisk():
		problems.Add(n.VMIDPath(), "%s is %s already; declare it as that, and it is taken back", n.Name,
			p.facts.Strays[stray].Description)
	case n.Machine.Presence == Unknown && !claimed && !hasVMID && p.Bootstraps(n):
		problems.Add(n.Path(false, "", "hosts"),
			"%s may be on a host that is offline, so no cluster is bootstrapped; "+
				"bring that host back, or take it out of the stack", n.Name)
	case n.Machine.Presence == Hidden, n.Machine.Presence == Unknown && (claimed || hasVMID):
		problems.Add(n.VMIDPath(), "%s cannot be planned, as %s", n.Name, n.Machine.whyUnknown())
	case n.Machine.Presence == Owned && n.Machine.Record != nil && n.Machine.Record.Node != n.Name:
		problems.Add(n.VMIDPath(),
			"%s is %s of this stack, and will not be touched; declare it under that name, and give %s another %s",
			n.Machine.Description, n.Machine.Record.Node, n.Name, identity)
	case n.Machine.Presence == Owned && !claimed:
		problems.Add(n.VMIDPath(), "%s has this stack's mark but not the name %s, and will not be touched; "+
			"if it is that node, give it that name, and if not, %s", n.Machine.Description, n.Name, remedy)
	case n.Machine.Presence == Foreign && n.Was.Booted() && n.Machine.Mark != "":
		problems.Add(n.VMIDPath(),
			"%s is not marked as %s, and will not be touched; if it is that node, put %s back in its notes, "+
				"and if not, %s", n.Machine.Description, n.Name, n.Machine.Mark, n.removalAdvice())
	case n.Machine.Presence == Foreign && n.Machine.OtherOwner != "":
		problems.Add(n.VMIDPath(),
			"%s would have the %s of %s, which is not this stack's by its mark and will not be touched; "+
				"if this stack made it and its state is lost, run `proxk3s adopt`, and if another did, %s",
			n.Name, identity, n.Machine.Description, remedy)
	case n.Machine.Presence == Foreign && n.Override.Pool != "":
		problems.Add(n.VMIDPath(), "%s would have the %s of %s, which is not this stack's and will not be touched; "+
			"if it is that node, run `proxk3s adopt`, and if not, %s", n.Name, identity, n.Machine.Description, remedy)
	case n.Machine.Presence == Foreign:
		problems.Add(n.VMIDPath(), "%s would have the %s of %s, which is not this stack's and will not be touched; %s",
			n.Name, identity, n.Machine.Description, remedy)
	case n.Machine.ReadOnly != nil && (n.NeedsRollout() || n.metadataChanged() || n.Moves()):
		problems.Add(string(n.Pool.Platform), "%v", n.Machine.ReadOnly)
	case n.Machine.Presence == HostOffline && !claimed:
		problems.Add(n.VMIDPath(),
			"%s would have the %s of %s, which cannot be looked at while that host is offline; bring the host back, "+
				"or if that is not this node, %s", n.Name, identity, n.Machine.Description, remedy)
	case n.Machine.Presence == HostOffline && (n.NeedsRollout() || n.metadataChanged()):
		problems.Add(n.Path(false, "", "hosts"), "%s cannot be changed or rebuilt while its host %s is offline; "+
			"bring the host back, or add another and %s", n.Name, n.Machine.Host, n.removalAdvice())
	case n.Migrates() && p.facts.Offline[n.Host]:
		problems.Add(n.Path(n.Override.Host != "", "host", "hosts"),
			"%s cannot move to %s, which is offline; bring the host back, or choose another", n.Name, n.Host)
	case n.NeedsDisk() && p.facts.Offline[n.Host]:
		problems.Add(n.Path(n.Override.Host != "", "host", "hosts"), "%s cannot be made on %s, which is offline; "+
			"bring the host back, or put a new node on another", n.Name, n.Host)
	}
}

// refuseDuplicates refuses existing machines that are copies of one image, and a machine that is listed twice.
func (p *Plan) refuseDuplicates(problems *spec.Problems) {
	seen := map[[2]string]*Node{}
	for _, n := range p.Nodes {
		info := n.Placement.HostInfo
		for _, trait := range [][3]string{
			{"address", n.Address, "list each machine once"},
			{"host name", info.Hostname, "give one another, with `hostnamectl set-hostname`"},
			{
				"machine-id", info.MachineID,
				"on one, delete /etc/machine-id, run `systemd-machine-id-setup`, and reboot",
			},
		} {
			key := [2]string{trait[0], trait[1]}
			if other := seen[key]; other != nil && !slices.Contains([]string{"", spec.DHCP, spec.Unknown}, trait[1]) {
				at := n
				if at.IsVM() {
					at = other
				}
				problems.Add(at.ExistingPath(), "%s and %s have the same %s, %s; %s", other.Name, n.Name,
					trait[0], trait[1], trait[2])
				break
			}
			seen[key] = n
		}
	}
}
