package plan

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// NodeStatus is what a node told of itself over SSH in this run. A node that did not answer has none,
// so the methods take nil, and then claim nothing.
type NodeStatus struct {
	// Etcd says that it holds etcd's data.
	Etcd bool
	// Bootstrapping says that it was told to found a cluster and never finished, so that no other node has joined it.
	Bootstrapping bool
	// Working says that K3s is active and, on a server, that its API is ready.
	Working bool
	// Disabled says that K3s has run, but is kept from starting, as on a node that was about to leave.
	Disabled bool
	// Rollout is the last one that K3s was started for, and Epoch that of the last restore that it has been through.
	Rollout, RestoreGeneration int
	// Binary is the release on its disk, once K3s has been started there. Running is that of an active K3s.
	Binary, Running spec.Version
	// Cluster identifies the cluster that a working server is in.
	Cluster string
	// Mounts are the folders that its data disks are mounted on.
	Mounts []string
}

func (s *NodeStatus) works() bool { return s != nil && s.Working }

func (s *NodeStatus) hasEtcd() bool { return s != nil && s.Etcd }

// orNothing lets the fields be read of a node that did not answer.
func (s *NodeStatus) orNothing() NodeStatus { return *cmp.Or(s, &NodeStatus{}) }

// Runs is the release that the node runs, or last ran. It is empty if nothing tells.
func (a NodeRecord) Runs() spec.Version {
	seen := a.Seen.orNothing()
	switch {
	case seen.Running != "" || a.Ready == nil:
		return seen.Running
	case a.InService(): // Otherwise the binary may be that of an upgrade which has begun.
		return cmp.Or(seen.Binary, a.Ready.Version)
	}
	return a.Ready.Version
}

// Has is the release on the node's disk, which may have run. It is empty if nothing tells.
func (a NodeRecord) Has() spec.Version {
	return cmp.Or(a.Seen.orNothing().Binary, a.Installed, a.Runs())
}
