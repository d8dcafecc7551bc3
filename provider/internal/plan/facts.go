package plan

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
	// Unreachable is Ready to Kubernetes but silent to SSH. It is drained, but not counted on.
	Unreachable
	Up
)

func (s Survey) health(name string, vm VM) Health {
	running, answered := s.Running[name]
	switch {
	case answered && running && (s.Ready[name] || !s.Quorum):
		return Up
	case !answered && s.Ready[name] && vm.Standing == Ours && !vm.Stopped:
		return Unreachable
	}
	return Down
}
