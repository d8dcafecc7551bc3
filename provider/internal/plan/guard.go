package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// checkQuorum refuses a plan that would leave two servers down, or change etcd's members without a quorum.
func (p *Plan) checkQuorum(problems *spec.Problems) {
	var servers, stayDown, disturbed []string
	startsServers, liveServerLeaves := false, false
	for _, n := range p.Nodes {
		if !n.IsServer() {
			continue
		}
		servers = append(servers, n.Name)
		switch {
		case !n.NeedsRollout() && (n.Health != Up || p.health.notReady(n.Name)):
			stayDown = append(stayDown, n.Name)
		case n.NeedsRollout() && p.stage(n) == reviving:
			startsServers = true
		case n.onlyLacksRecord() && !n.GoesDown() && n.Was.InService():
			// This server only lacks its record, and is not restarted.
		case n.NeedsRollout() && (p.Quorum || n.Was.Booted()):
			// Without quorum all servers look down, and a new server only waits for them, so it does not count.
			disturbed = append(disturbed, n.Name)
		}
		if n.Replaced() {
			p.checkRejoin(problems, n.rebuildPath(), n.Name, n.Health)
		} else if n.RejoinsEtcd() {
			p.checkRejoin(problems, n.AddressPath(), n.Name, n.Health)
		}
		p.checkRenumbering(problems, n)
		p.checkFormerMember(problems, n)
	}
	for _, removed := range p.RemovedNodes {
		if removed.isEtcdMember() {
			p.checkRejoin(problems, removed.path(), removed.Name, removed.Health)
		}
		if removed.isEtcdMember() && removed.Health == Up {
			disturbed, liveServerLeaves = append(disturbed, removed.Name), true
		}
	}

	// A server that is in neither the stack nor its state still counts toward etcd's quorum.
	for _, name := range p.health.Servers {
		leaves := slices.ContainsFunc(p.RemovedNodes, func(removed *RemovedNode) bool {
			return removed.Name == name && removed.Was.Booted()
		})
		if len(disturbed) > 0 && p.health.notReady(name) && !p.wants(name) && !leaves {
			problems.Add("cluster.pools",
				"%s cannot join, leave or restart while the cluster has the server %s, which is down and not in "+
					"the stack; start it, or if its machine is gone, run `kubectl delete node %[2]s`",
				strings.Join(disturbed, ", "), name)
		}
	}

	const remedy = "start the servers that are down, or raise restart on them"
	only := p.Nodes[0]
	switch {
	case len(servers) == 1 && only.Replaced() && !only.KeepsCluster() && !liveServerLeaves &&
		(p.Quorum || !slices.ContainsFunc(p.RemovedNodes, (*RemovedNode).isEtcdMember)):
		if only.Machine.Presence == Absent {
			problems.Add(only.VMIDPath(), "the VM of %s, the only server, is gone, and the cluster's data with it; "+
				"bring that VM back, or run `proxk3s restore`", only.Name)
		} else {
			problems.Add(only.rebuildPath(), "%s is the only server, so erasing it would erase the cluster; "+
				"only a VM that answers over SSH can keep its data, so add servers first, or lower rebuild again",
				only.Name)
		}
	case !p.Quorum && p.beginsRemoval() && !p.lostQuorumForGood() &&
		(only.Starts() || only.OnlyServer && !only.Was.InService()):
		problems.Add("cluster.pools", "the cluster has yet to start again, so no node can be removed, rebuilt or given "+
			"another address; put that back, and first start it in a run that removes and rebuilds nothing")
	case !p.Quorum && (!startsServers || p.beginsRemoval()) && p.OutOfReach():
		problems.Add("cluster.pools",
			"no node answers, though the servers seem to run, so none can safely be removed or changed; "+
				"check that SSH reaches the servers from here. %s", p.facts.WhySilent)
	case !p.Quorum && (!startsServers || p.beginsRemoval()):
		problems.Add("cluster.pools",
			"no server's API answers, so the cluster has no quorum or cannot be reached, and no node can safely be "+
				"removed or changed; check that SSH reaches the servers from here, power off any that hangs, and %s, "+
				"in a run that removes and rebuilds nothing. "+
				"If most servers are lost for good, run `proxk3s restore`", remedy)
	case len(stayDown) > 0 && len(disturbed) > 0:
		problems.Add("cluster.pools",
			"%s cannot join, leave or restart while %s is down, as that risks quorum; %s, or rebuild or remove them",
			strings.Join(disturbed, ", "), strings.Join(stayDown, ", "), remedy)
	}
}

// beginsRemoval says whether this run is the first that tries to remove or rebuild some node. If an earlier run began
// that, it had a quorum, so it has already checked the node's volumes and removed the dead nodes. A machine that is
// gone has nothing left to lose, so it does not count: it is made again once the other servers are back.
func (p *Plan) beginsRemoval() bool {
	isNew := func(name string, was NodeRecord) bool {
		if was.Ready == nil {
			return was.Booted() && p.facts.cluster().Departures[name] == 0
		}
		return was.Ready.Departures == p.facts.cluster().Departures[name]
	}
	return slices.ContainsFunc(p.RemovedNodes, func(r *RemovedNode) bool { return isNew(r.Name, r.Was) }) ||
		slices.ContainsFunc(p.Nodes, func(n *Node) bool {
			waits := n.isGone() && !p.lostQuorumForGood()
			return (n.Replaced() || n.RejoinsEtcd()) && isNew(n.Name, n.Was) && !waits
		})
}

// lostQuorumForGood says whether the servers that still exist are too few for a quorum.
func (p *Plan) lostQuorumForGood() bool {
	members, gone := 0, 0
	for _, n := range p.Nodes {
		members += boolToInt(n.IsServer() && n.Was.Booted())
		gone += boolToInt(n.IsServer() && n.isGone())
	}
	return gone > 0 && 2*gone >= members
}

// checkRejoin refuses to erase a server that cannot be stopped over SSH. After its removal from etcd it would join
// again, and then be erased while it is a voting member.
func (p *Plan) checkRejoin(problems *spec.Problems, path, name string, health NodeHealth) {
	if p.Quorum && health == Unreachable {
		problems.Add(path,
			"%s is Ready but does not answer over SSH, so it cannot be kept from rejoining; "+
				"fix that, or power it off first", name)
	}
}

// checkFormerMember is for a new server whose name etcd still has, from a machine that state has forgotten. Only its
// join removes that dead member, but it cannot join before the others have restarted with its settings.
func (p *Plan) checkFormerMember(problems *spec.Problems, n *Node) {
	mayDiffer := func(other *Node) bool { return other.IsServer() && other.Was.Recovered && other.GoesDown() }
	if !n.Was.Booted() && n.Was.Ready == nil && slices.Contains(p.health.Servers, n.Name) && p.health.notReady(n.Name) &&
		(p.sharedChanges() || slices.ContainsFunc(p.Nodes, mayDiffer)) {
		problems.Add("cluster.pools", "the servers cannot restart while the cluster lists an earlier %s, whose machine "+
			"is gone; run `kubectl delete node %[1]s`", n.Name)
	}
}

// checkLocalVolumes refuses to erase persistent volumes that exist only on one node.
func (p *Plan) checkLocalVolumes(problems *spec.Problems) {
	const moveData = "move their data and delete them"
	check := func(path, name string, was NodeRecord, vm Machine, kept []string, remedy string) {
		if !was.IsVM() {
			return // An existing machine keeps its volumes, unless its pool sets wipe.
		}
		var volumes []string
		for _, volume := range p.health.Volumes[name] {
			if !slices.ContainsFunc(kept, volume.isUnder) {
				volumes = append(volumes, volume.Name)
			}
		}
		if len(volumes) > 0 && (vm.Presence == Owned || vm.Presence == HostOffline) && !ListsNode(p.facts.Erase, name) {
			problems.Add(path,
				"erasing %s would erase the local volumes of %s; %s, or run once with %s=%s",
				name, strings.Join(volumes, ", "), remedy, EraseVariable, name)
		}
	}
	for _, n := range p.Nodes {
		// Once the node has left the cluster for this rebuild, the user has agreed already.
		_, listed := p.health.Ready[n.Name]
		if n.Replaced() && (listed || n.Was.Drain.DiskGeneration != n.Drain.DiskGeneration) {
			remedy := moveData
			if n.Was.Seen == nil {
				remedy = "it does not answer over SSH, so bring it back first and they are kept"
			}
			check(n.rebuildPath(), n.Name, n.Was, n.Machine, slices.Concat(n.mounts(), n.CarriedPaths()), remedy)
		}
	}
	for _, removed := range p.RemovedNodes {
		if !p.wasRemoved(removed.Name) {
			check(removed.path(), removed.Name, removed.Was, removed.Machine, nil, moveData)
		}
	}
}

// mounts returns the folders on which the node's data disks are mounted. A disk that is attached but
// not mounted does not count.
func (n *Node) mounts() (folders []string) {
	was := n.Was
	if was.Seen != nil {
		return was.Seen.Mounts
	}
	if was.InService() && was.Boot != nil && was.Ready.Setups == was.Drain.Setup.Number {
		for _, disk := range was.Boot.Hardware.Disks {
			folders = append(folders, disk.Mount)
		}
	}
	return folders
}

func (v Volume) isUnder(folder string) bool {
	return folder != "" && strings.HasPrefix(path.Clean(v.Path)+"/", folder+"/")
}
