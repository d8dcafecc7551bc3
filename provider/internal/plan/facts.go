package plan

import "slices"

// Facts are what a plan starts from, beside the stack. The zero value is a new stack with every host online.
type Facts struct {
	Charter *Charter
	Applied map[string]Applied
	// VMs says what has become of each VMID that is wanted or applied.
	VMs map[int]VM
	// Offline holds the Proxmox hosts that are.
	Offline map[string]bool
}

// VM is what Proxmox has under a VMID.
type VM struct {
	Standing Standing
	Host     string
	Stopped  bool
	// Occupant describes it for a message.
	Occupant string
	// Mark is the line in its notes that would make it the stack's.
	Mark string
}

// Standing is whose a VMID is.
type Standing int

// The standings.
const (
	Free Standing = iota
	Ours
	Foreign
	// Unseen is a VM on a host that is offline.
	Unseen
)

// Survey is how the running cluster is. It is taken only when nodes are about to be touched.
type Survey struct {
	// Quorum says that a server's API answered.
	Quorum bool
	// Ready has every Node that the API lists.
	Ready map[string]bool
	// Running has every node that answered over SSH, and says whether K3s works on it.
	Running map[string]bool
	// Volumes lists the local persistent volumes of each node.
	Volumes map[string][]string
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
	running, answered := p.survey.Running[name]
	switch {
	case running && (!p.survey.notReady(name) || was.IsServer()): // A server votes whatever ails its kubelet.
		return Up
	// Without quorum no server works. This one is taken to be sound, and gets its turn once the others are back.
	case answered && !p.Quorum && was.IsServer() && (departs || was.InService() && p.serverIsOut()):
		return Up
	case answered || vm.Standing != Ours || vm.Stopped:
		return Down
	case p.survey.Ready[name] || !p.Quorum && was.InService(): // If all are silent, the fault may be on our side.
		return Unreachable
	}
	return Down
}

// serverIsOut says whether an earlier run left a server down, which may be what cost the quorum.
func (p *Plan) serverIsOut() bool {
	return slices.ContainsFunc(p.Nodes, func(n *Node) bool { return n.IsServer() && n.Was.Member != nil && n.Was.Born() && !n.Was.InService() })
}

func (s Survey) notReady(name string) bool { return s.Quorum && !s.Ready[name] }
