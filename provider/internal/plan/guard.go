package plan

import (
	"path"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// guardQuorum refuses what would leave two servers down, or change etcd's members without a quorum.
func (p *Plan) guardQuorum(problems *spec.Problems) {
	var servers, stayDown, disturbed []string
	revived, handsOver := false, false
	for _, n := range p.Nodes {
		if !n.IsServer() {
			continue
		}
		servers = append(servers, n.Name)
		switch {
		case !n.NeedsRollout() && (n.Health != Up || p.health.notReady(n.Name)):
			stayDown = append(stayDown, n.Name)
		case n.NeedsRollout() && p.stage(n) == reviving:
			revived = true
		case n.isInPlace() && !n.GoesDown() && n.Was.InService():
			// Without quorum all look down, and a new one waits for them.
		case n.NeedsRollout() && (p.Quorum || n.Was.Booted()):
			disturbed = append(disturbed, n.Name)
		}
		if n.Replaced() {
			p.guardRejoin(problems, n.rebuildPath(), n.Name, n.Health)
		}
	}
	for _, removed := range p.RemovedNodes {
		if removed.isMember() {
			p.guardRejoin(problems, removed.path(), removed.Name, removed.Health)
		}
		if removed.isMember() && removed.Health == Up {
			disturbed, handsOver = append(disturbed, removed.Name), true
		}
	}

	// Neither the stack nor its state may know of a server any more, but it still counts against quorum.
	for _, name := range p.health.Servers {
		leaves := slices.ContainsFunc(p.RemovedNodes, func(l *RemovedNode) bool {
			return l.Name == name && l.Was.Booted()
		})
		if len(disturbed) > 0 && p.health.notReady(name) && !p.wants(name) && !leaves {
			problems.Add("cluster.pools",
				"%s cannot join, leave or restart while the cluster has the server %s, "+
					"which is down and not in the stack; "+
					"start it, or if its machine is gone, run `kubectl delete node %[2]s`",
				strings.Join(disturbed, ", "), name)
		}
	}

	const revive = "start the servers that are down, or raise restart on them"
	switch only := p.Nodes[0]; {
	case len(servers) == 1 && only.Replaced() && !handsOver &&
		(p.Quorum || !slices.ContainsFunc(p.RemovedNodes, (*RemovedNode).isMember)):
		if only.Machine.Presence == Absent {
			problems.Add(only.VMIDPath(), "the VM of %s, the only server, is gone, and the cluster's data with it; "+
				"bring that VM back, or run `proxk3s restore`", only.Name)
		} else {
			problems.Add(only.rebuildPath(), "%s is the only server, so erasing it would erase the cluster; "+
				"add servers first, or lower rebuild again", only.Name)
		}
	case !p.Quorum && (!revived || p.beginsDeparture()):
		problems.Add("cluster.pools",
			"no server's API answers, so the cluster has no quorum or cannot be reached, and no node can safely be "+
				"removed or changed; check that SSH reaches the servers from here, power off any that hangs, and %s, "+
				"in a run that removes and rebuilds nothing. "+
				"If most servers are lost for good, run `proxk3s restore`", revive)
	case len(stayDown) > 0 && len(disturbed) > 0:
		problems.Add("cluster.pools",
			"%s cannot join, leave or restart while %s is down, as that risks quorum; %s, or rebuild or remove them",
			strings.Join(disturbed, ", "), strings.Join(stayDown, ", "), revive)
	}
}

// beginsDeparture says whether a member is to be removed or rebuilt that no earlier run set out to. That run
// had a quorum, so it checked the node's volumes and evicted the dead.
func (p *Plan) beginsDeparture() bool {
	isNew := func(name string, was NodeRecord) bool {
		if was.Ready == nil {
			return was.Booted() && p.facts.cluster().Departures[name] == 0
		}
		return was.Ready.Departures == p.facts.cluster().Departures[name]
	}
	return slices.ContainsFunc(p.RemovedNodes, func(l *RemovedNode) bool { return isNew(l.Name, l.Was) }) ||
		slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.Replaced() && isNew(n.Name, n.Was) })
}

// guardRejoin refuses to erase a server that cannot be stopped. Taken out of etcd it would join again, and be erased as
// a voter.
func (p *Plan) guardRejoin(problems *spec.Problems, path, name string, health NodeHealth) {
	if p.Quorum && health == Unreachable {
		problems.Add(path,
			"%s is Ready but does not answer over SSH, so it cannot be kept from rejoining; "+
				"fix that, or power it off first", name)
	}
}

// guardData refuses to erase the volumes that a node alone holds.
func (p *Plan) guardData(problems *spec.Problems) {
	guard := func(path, name string, was NodeRecord, vm Machine, kept []string) {
		if !was.IsVM() {
			return // Its volumes stay, unless it was told to wipe them.
		}
		var volumes []string
		for _, volume := range p.health.Volumes[name] {
			if !slices.ContainsFunc(kept, volume.isUnder) {
				volumes = append(volumes, volume.Name)
			}
		}
		if len(volumes) > 0 && (vm.Presence == Owned || vm.Presence == HostOffline) && !Named(p.facts.Erase, name) {
			problems.Add(path,
				"erasing %s would erase the local volumes of %s; "+
					"move their data and delete them, or run once with %s=%s",
				name, strings.Join(volumes, ", "), EraseVariable, name)
		}
	}
	for _, n := range p.Nodes {
		// Once the node has left the cluster for this rebuild, the user has agreed already.
		_, listed := p.health.Ready[n.Name]
		if n.Replaced() && (listed || n.Was.Drain.DiskGeneration != n.Drain.DiskGeneration) {
			guard(n.rebuildPath(), n.Name, n.Was, n.Machine, n.mounts())
		}
	}
	for _, removed := range p.RemovedNodes {
		if !p.wasRemoved(removed.Name) {
			guard(removed.path(), removed.Name, removed.Was, removed.Machine, nil)
		}
	}
}

// mounts are the folders whose files are on the node's data disks. A disk that is only attached holds none of them.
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
