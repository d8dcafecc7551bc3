package plan

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// fixedFlags cannot be changed by restarting one node after another. Each has its default.
var fixedFlags = map[string]any{
	"cluster-dns": "the default", "flannel-backend": "vxlan", "secrets-encryption": false, "secrets-encryption-provider": "aescbc",
}

func fixedSettings(stack spec.Stack) map[string]string {
	c := stack.Cluster
	fixed := map[string]string{"name": c.Name, "podCidr": c.PodCIDR, "serviceCidr": c.ServiceCIDR, "domain": c.Domain, "ssh.user": c.SSH.User}
	server := stack.Nodes()[0]
	for key, standard := range fixedFlags {
		if value, set := server.Config[key]; set {
			standard = value
		}
		fixed["config."+key] = fmt.Sprint(standard)
	}
	return fixed
}

// InUse says whether any node has booted, after which the cluster's fixed settings are.
func (f Facts) InUse() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.Applied)), Applied.Born)
}

// refusals lists the edits that are wrong however healthy the cluster is.
func (p *Plan) refusals() (problems spec.Problems) {
	if last := p.facts.Charter; last != nil && p.facts.InUse() {
		for _, key := range slices.Sorted(maps.Keys(last.Fixed)) {
			if was := last.Fixed[key]; was != p.Charter.Fixed[key] {
				problems.Add("cluster."+key, "cannot change on a running cluster; put it back to %s, or make a new stack and move the workloads there", was)
			}
		}
		if last.Fixed["name"] != p.Charter.Fixed["name"] {
			return problems // Every node would be reported as well.
		}
	}
	for _, n := range p.Nodes {
		if n.Was.Born() && n.refuseIdentity(&problems) {
			continue
		}
		if !p.refuseClash(&problems, n) {
			p.refuseVM(&problems, n)
		}
	}
	p.refuseVersion(&problems)
	p.refuseShared(&problems)
	return problems
}

// refuseIdentity keeps an edit from replacing a machine as a side effect.
func (n *Node) refuseIdentity(problems *spec.Problems) (refused bool) {
	const anew = "or add a new node and remove this one with skip"
	was, before := n.Was, len(*problems)
	if was.Turn.Role != n.Pool.Role {
		problems.Add(n.Path(false, "", "role"), "cannot change while the pool has nodes; put it back to %s, and add another pool", was.Turn.Role)
	}
	if was.Turn.Address != n.Address {
		problems.Add(n.AddressPath(), "would move %s from %s to %s; keep its address, %s", n.Name, was.Turn.Address, n.Address, anew)
	}
	if was.Slot.VMID != n.VMID {
		problems.Add(n.VMIDPath(), "would replace %s, VM %d, with VM %d; keep its VMID, %s", n.Name, was.Slot.VMID, n.VMID, anew)
		return true
	}
	if n.Own.Host != "" && n.Own.Host != was.Slot.Pin && n.Own.Host != n.Host {
		problems.Add(n.Path(true, "host", ""), "%s is on %s, and stays where it is; migrate it in Proxmox first, %s", n.Name, n.Host, anew)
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

// refuseClash keeps a new node off what a leaver holds until the end of the run, as after a pool is renamed.
func (p *Plan) refuseClash(problems *spec.Problems, n *Node) (refused bool) {
	for _, leaver := range p.Leavers {
		const remedy = "a node cannot be renamed, so put the name back, or give the new one its own address and VMID, or remove the old one in a run of its own"
		switch {
		case leaver.Was.Slot.VMID == n.VMID:
			problems.Add(n.VMIDPath(), "%s would take VMID %d from %s; %s", n.Name, n.VMID, leaver.Name, remedy)
		case leaver.Was.Turn.Address == n.Address:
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
	pool := n.Path(false, "", "skip")
	switch {
	case n.VM.Standing == Ours && !claimed:
		problems.Add(n.VMIDPath(), "%s was left behind by an earlier node of this stack; delete it in Proxmox, or give %s another VMID", n.VM.Occupant, n.Name)
	case n.VM.Standing == Foreign && n.Was.Born():
		problems.Add(n.VMIDPath(), "%s is not marked as %s, and will not be touched; if it is that node, put %s back in its notes, "+
			"and if not, remove the node with %s", n.VM.Occupant, n.Name, n.VM.Mark, pool)
	case n.VM.Standing == Foreign || n.VM.Standing == Unseen && !claimed:
		problems.Add(n.VMIDPath(), "%s would have the VMID of %s, which is not this stack's and will not be touched; choose a free VMID", n.Name, n.VM.Occupant)
	case n.VM.Standing == Unseen && (n.Busy() || n.relisted()):
		problems.Add(n.Path(false, "", "hosts"), "%s cannot be changed or rebuilt while its host %s is offline; "+
			"bring the host back, or remove the node with %s and add another", n.Name, n.VM.Host, pool)
	case n.Fresh() && p.facts.Offline[n.Host]:
		problems.Add(n.Path(n.Own.Host != "", "host", "hosts"), "%s cannot be made on %s, which is offline; "+
			"bring the host back, or put a new node on another", n.Name, n.Host)
	}
}

func (n *Node) relisted() bool {
	return n.Was.Machine != nil && !reflect.DeepEqual(n.Was.Machine.Listing, n.Machine.Listing)
}

// stepping gives the release that must run before a minor version that brings a new etcd.
var stepping = map[int]spec.Version{34: "v1.33.8+k3s1", 37: "v1.36.2+k3s1"}

func (p *Plan) refuseVersion(problems *spec.Problems) {
	want := p.Nodes[0].Version
	for _, name := range slices.Sorted(maps.Keys(p.facts.Applied)) {
		was := p.facts.Applied[name]
		if !was.IsServer() || was.Member == nil {
			continue
		}
		running, newest := was.Member.Version, cmp.Or(was.Installed, was.Member.Version)
		switch step := stepping[want.Minor()]; {
		case want.Minor() < newest.Minor():
			problems.Add("cluster.version", "%s has %s already, and K3s cannot go back a minor version; use v1.%d or restore a snapshot", name, newest, newest.Minor())
		case want.Minor() > running.Minor()+1:
			problems.Add("cluster.version", "%s runs %s, and K3s cannot skip a minor version; go to v1.%d first", name, running, running.Minor()+1)
		case want.Minor() > running.Minor() && running.Patch() < step.Patch():
			problems.Add("cluster.version", "%s runs %s, whose etcd is too old for v1.%d; go to %s or a later patch first", name, running, want.Minor(), step)
		default:
			continue
		}
		return
	}
}

// sharedChanges says whether some server runs with other shared settings than a joining one would bring.
func (p *Plan) sharedChanges() bool {
	for _, was := range p.facts.Applied {
		if was.IsServer() && was.Joined() && was.Member.Shared != p.Nodes[0].Member.Shared {
			return true
		}
	}
	return false
}

func (p *Plan) refuseShared(problems *spec.Problems) {
	stays := func(n *Node) bool { return n.IsServer() && !n.Joins() }
	rejoins := func(n *Node) bool { return n.IsServer() && n.Was.Member != nil && n.Joins() }
	if p.sharedChanges() && (slices.ContainsFunc(p.Nodes, rejoins) || !slices.ContainsFunc(p.Nodes, stays)) {
		problems.Add("cluster.config", "a server cannot join while the others have different cluster-wide settings or disabled components; "+
			"finish the edit that has begun, and change those and replace servers in separate runs")
	}
}
