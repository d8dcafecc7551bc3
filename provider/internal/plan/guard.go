package plan

import (
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// guardQuorum refuses what would leave two servers down, or change etcd's members without a quorum.
func (p *Plan) guardQuorum(problems *spec.Problems, survey Survey) {
	var servers, stayDown, disturbed []string
	revived := false
	for _, n := range p.Nodes {
		if !n.IsServer() {
			continue
		}
		servers = append(servers, n.Name)
		switch {
		case !n.Busy() && n.Health != Up:
			stayDown = append(stayDown, n.Name)
		case n.Busy() && p.stage(n) == reviving:
			revived = true
		case n.Busy():
			disturbed = append(disturbed, n.Name)
		}
	}
	for _, leaver := range p.Leavers {
		if leaver.isMember() && leaver.Health == Up {
			disturbed = append(disturbed, leaver.Name)
		}
	}

	const revive = "start the servers that are down, or raise restart on them"
	switch only := p.Nodes[0]; {
	case len(servers) == 1 && only.Replaced() && !slices.ContainsFunc(p.Leavers, (*Leaver).isMember):
		if only.VM.Standing == Free {
			problems.Add(only.VMIDPath(), "the VM of %s, the only server, is gone, and the cluster's data with it; "+
				"restore VM %d from a backup, or destroy the stack and start again", only.Name, only.VMID)
		} else {
			problems.Add(only.rebuildPath(), "%s is the only server, so erasing it would erase the cluster; "+
				"add servers first, or lower rebuild again", only.Name)
		}
	case !survey.Quorum && (!revived || len(p.Leavers) > 0 || slices.ContainsFunc(p.Nodes, (*Node).Replaced)) && !p.onlyMending():
		problems.Add("cluster.pools", "no server's API answers, so the cluster has no quorum or cannot be reached, and no node can safely be "+
			"removed or changed; %s, in a run that removes and rebuilds nothing", revive)
	case len(stayDown) > 0 && len(disturbed) > 0:
		problems.Add("cluster.pools", "%s cannot join, leave or restart while %s is down, as that risks quorum; %s, or rebuild or remove them",
			strings.Join(disturbed, ", "), strings.Join(stayDown, ", "), revive)
	}
}

// onlyMending says whether the run just finishes a server's join. Half a join of a second server
// costs the quorum, and only finishing it gives that back.
func (p *Plan) onlyMending() bool {
	return len(p.Leavers) == 0 && !slices.ContainsFunc(p.Nodes, (*Node).Replaced) &&
		slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.IsServer() && n.Was.Born() && !n.Was.Joined() })
}

func (n *Node) rebuildPath() string {
	return n.Path(n.Own.Rebuild > n.Was.Slot.Rebuild.Node, "rebuild", "rebuild")
}

func (p *Plan) guardData(problems *spec.Problems, survey Survey, mayErase func(string) bool) {
	guard := func(path, name string, vm VM) {
		if _, answers := survey.Running[name]; answers && vm.Standing == Free {
			problems.Add("proxmox.endpoints", "Proxmox has no VM for %s, yet that node answers; check that this is the Proxmox cluster that runs it", name)
		}
		if volumes := survey.Volumes[name]; len(volumes) > 0 && (vm.Standing == Ours || vm.Standing == Unseen) && !mayErase(name) {
			problems.Add(path, "erasing %s would erase the local volumes of %s; move their data and delete them, or run once with %s=%s",
				name, strings.Join(volumes, ", "), EraseVariable, name)
		}
	}
	for _, n := range p.Nodes {
		// Once the node has left the cluster for this rebuild, the user has agreed already.
		if n.Replaced() && n.Was.Turn.Incarnation != n.Turn.Incarnation {
			guard(n.rebuildPath(), n.Name, n.VM)
		}
	}
	for _, leaver := range p.Leavers {
		guard("cluster.pools."+leaver.Was.Turn.Pool, leaver.Name, leaver.VM)
	}
}
