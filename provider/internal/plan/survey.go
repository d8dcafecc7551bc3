package plan

import "slices"

// Survey is how the running cluster is. It is taken only when nodes are about to be touched.
type Survey struct {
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

// Health is how a node is, by a Survey.
type Health int

// The states of health.
const (
	// Down also describes a node that is yet to be made.
	Down Health = iota
	// Unreachable is silent to SSH, yet may well be serving. It is drained, but not counted on.
	Unreachable
	Up
)

func (p *Plan) health(name string, was Applied, vm VM, departs bool) Health {
	running, answered := was.Seen.works(), was.Seen != nil
	switch {
	case p.Apart(name, was):
		return Down
	case running && (!p.survey.notReady(name) || was.IsServer()): // A server votes whatever ails its kubelet.
		return Up
	// Without quorum no server works. This one is taken to be sound, and gets its turn once the others are back.
	case answered && !p.Quorum && was.IsServer() && (departs || was.InService() && p.serverIsOut()):
		return Up
	case answered || vm.Standing != Ours && vm.Standing != Unknown || vm.Stopped:
		return Down
	case p.survey.Ready[name] || !p.Quorum && was.InService(): // If all are silent, the fault may be on our side.
		return Unreachable
	}
	return Down
}

// Stale says that the cluster was restored since the node was last Ready, so that what it holds is of another time.
func (p *Plan) Stale(name string, was Applied) bool {
	return was.Member != nil && was.Member.Epoch != p.Charter.Epoch && name != p.Charter.Restored
}

// Apart says that whatever runs on the node is no part of this cluster.
func (p *Plan) Apart(name string, was Applied) bool { return p.Stale(name, was) || p.elsewhere(was) }

// serverIsOut says whether an earlier run left a server down, which may be what cost the quorum.
func (p *Plan) serverIsOut() bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.IsServer() && n.Was.Member != nil && n.Was.Born() && !n.Was.InService() })
}

func (s Survey) notReady(name string) bool { return s.Quorum && !s.Ready[name] }
