package plan

import "slices"

// ClusterHealth is the state of the running cluster. It is read only when the plan has work to do on nodes.
type ClusterHealth struct {
	// Quorum says that a server's API answered.
	Quorum bool
	// Assumed says that no node could be asked, and that the rest is what a preview takes for granted.
	Assumed bool
	// Ready has an entry for every Node that the API lists, which says whether it is Ready.
	Ready map[string]bool
	// Servers names the Nodes that are etcd members.
	Servers []string
	// Volumes lists the local persistent volumes of each node.
	Volumes map[string][]Volume
	// BarePods lists the pods of each node that no controller would bring back.
	BarePods map[string][]string
}

// Volume is a persistent volume that one node holds.
type Volume struct {
	Name string
	// Path is its folder on the node, or empty if the volume does not name one.
	Path string
}

// NodeHealth says whether a node is running, judged by its status and the cluster's health.
type NodeHealth int

// The values of NodeHealth.
const (
	// Down means that the node is not working in this cluster, or has not been created yet.
	Down NodeHealth = iota
	// Unreachable means that the node does not answer over SSH, but may still be running. It is drained, but the plan
	// does not rely on it.
	Unreachable
	// Up means that the node is working.
	Up
)

func (p *Plan) nodeHealth(name string, was NodeRecord, vm Machine, leaves bool) NodeHealth {
	running, answered := was.Seen.works(), was.Seen != nil
	switch {
	case p.IsOutside(name, was):
		return Down
		// A server votes in etcd even if its kubelet is not Ready.
	case running && (!p.health.notReady(name) || was.IsServer()), p.health.Assumed && p.health.Ready[name]:
		return Up
	// Without quorum no server works. Assume that this one is healthy, so that it rolls after the others are back.
	case answered && !p.Quorum && was.IsServer() && !was.Drain.Stopped &&
		(leaves || was.InService() && !was.Seen.Disabled && p.serverIsOut()):
		return Up
	case answered || vm.Presence != Owned && vm.Presence != Unknown || vm.Stopped:
		return Down
		// If no server answers, the fault may be in our own connection.
	case p.health.Ready[name] || !p.Quorum && was.InService():
		return Unreachable
	}
	return Down
}

// Stale says whether the cluster was restored since the node was last Ready, so that the node's data no longer fits it.
func (p *Plan) Stale(name string, was NodeRecord) bool {
	return was.Ready != nil && was.Ready.RestoreGeneration != p.Cluster.RestoreGeneration && name != p.Cluster.Restored
}

// IsOutside says whether the K3s on the node is not part of this cluster: it is stale, or it is in another cluster.
func (p *Plan) IsOutside(name string, was NodeRecord) bool {
	return p.Stale(name, was) || p.inOtherCluster(was)
}

// serverIsOut says whether an earlier run left a server down, which may be why there is no quorum.
func (p *Plan) serverIsOut() bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool {
		return n.IsServer() && n.Was.Ready != nil && n.Was.Booted() && !n.Was.InService()
	})
}

func (h ClusterHealth) notReady(name string) bool { return h.Quorum && !h.Ready[name] }
