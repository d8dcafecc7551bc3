package plan

import "slices"

// ClusterHealth is how the running cluster is. It is taken only when nodes are about to be touched.
type ClusterHealth struct {
	// Quorum says that a server's API answered.
	Quorum bool
	// Ready has every Node that the API lists.
	Ready map[string]bool
	// Servers names those of them that are in etcd.
	Servers []string
	// Volumes lists the local persistent volumes of each node.
	Volumes map[string][]Volume
	// BarePods lists the pods of each node that no controller would bring back.
	BarePods map[string][]string
}

// Volume is a persistent volume that one node holds.
type Volume struct {
	Name string
	// Path is its folder on the node, if it tells.
	Path string
}

// NodeHealth is how a node is, by a Survey.
type NodeHealth int

// The states of health.
const (
	// Down also describes a node that is yet to be made.
	Down NodeHealth = iota
	// Unreachable is silent to SSH, yet may well be serving. It is drained, but not counted on.
	Unreachable
	Up
)

func (p *Plan) nodeHealth(name string, was NodeRecord, vm Machine, departs bool) NodeHealth {
	running, answered := was.Seen.works(), was.Seen != nil
	switch {
	case p.IsOutside(name, was):
		return Down
	case running && (!p.health.notReady(name) || was.IsServer()): // A server votes whatever ails its kubelet.
		return Up
	// Without quorum no server works. This one is taken to be sound, and gets its turn once the others are back.
	case answered && !p.Quorum && was.IsServer() && (departs || was.InService() && p.serverIsOut()):
		return Up
	case answered || vm.Presence != Owned && vm.Presence != Unknown || vm.Stopped:
		return Down
	case p.health.Ready[name] || !p.Quorum && was.InService(): // If all are silent, the fault may be on our side.
		return Unreachable
	}
	return Down
}

// Stale says that the cluster was restored since the node was last Ready, so that what it holds is of another time.
func (p *Plan) Stale(name string, was NodeRecord) bool {
	return was.Ready != nil && was.Ready.RestoreGeneration != p.Cluster.RestoreGeneration && name != p.Cluster.Restored
}

// IsOutside says that whatever runs on the node is no part of this cluster.
func (p *Plan) IsOutside(name string, was NodeRecord) bool {
	return p.Stale(name, was) || p.elsewhere(was)
}

// serverIsOut says whether an earlier run left a server down, which may be what cost the quorum.
func (p *Plan) serverIsOut() bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool {
		return n.IsServer() && n.Was.Ready != nil && n.Was.Booted() && !n.Was.InService()
	})
}

func (s ClusterHealth) notReady(name string) bool { return s.Quorum && !s.Ready[name] }
