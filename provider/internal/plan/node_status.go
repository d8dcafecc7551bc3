package plan

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// NodeStatus is what a node reported over SSH in this run. A node that did not answer has a nil
// status, which the methods accept.
type NodeStatus struct {
	// Etcd says that it holds etcd's data.
	Etcd bool
	// Bootstrapping says that it began to bootstrap a cluster and never finished, so no other node has joined it.
	Bootstrapping bool
	// Working says that K3s is active and, on a server, that its API is ready.
	Working bool
	// Disabled says that K3s has run, but is kept from starting, as on a node that was about to leave.
	Disabled bool
	// Rollout is the last rollout that K3s was started for. RestoreGeneration is that of the last
	// restore that the node took part in.
	Rollout, RestoreGeneration int
	// ConfigHash and Format are those of that rollout's NodeDrain. A node that 0.1.0 started has neither.
	ConfigHash string
	Format     int
	// Binary is the release on its disk, once K3s has been started there. Running is that of an active K3s.
	Binary, Running spec.Version
	// Cluster identifies the cluster that a working server is in.
	Cluster string
	// AddedKey is the public key that the last rotation added, whether or not that was finished.
	AddedKey string
	// Ubuntu is the release of its system, if that is Ubuntu.
	Ubuntu spec.Release
	// Mounts are the folders that its data disks are mounted on.
	Mounts []string
	// AdminCertificate is the one in a server's kubeconfig, in base64.
	AdminCertificate string
	// UnfinishedCharts are the HelmCharts whose Job has not succeeded, as a working server sees them.
	UnfinishedCharts []string
	// Addons are those that have objects in the cluster, as a working server sees them.
	Addons []string
}

func (s *NodeStatus) works() bool { return s != nil && s.Working }

func (s *NodeStatus) hasEtcd() bool { return s != nil && s.Etcd }

// neverStarted says whether the node answered, and shows no trace of a K3s that has run on its current disk.
func (s *NodeStatus) neverStarted() bool {
	return s != nil && !s.Working && !s.Etcd && s.Rollout == 0 && s.Binary == "" && s.Running == ""
}

// orZero returns the status, or an empty one for a node that did not answer.
func (s *NodeStatus) orZero() NodeStatus { return *cmp.Or(s, &NodeStatus{}) }

// RunningVersion is the release that the node runs, or last ran. It is empty if that is not known.
func (r NodeRecord) RunningVersion() spec.Version {
	seen := r.Seen.orZero()
	switch {
	case seen.Running != "" || r.Ready == nil:
		return seen.Running
	case r.InService(): // Otherwise the binary may be that of an upgrade which has begun.
		return cmp.Or(seen.Binary, r.Ready.Version)
	}
	return r.Ready.Version
}

// InstalledVersion is the release on the node's disk, which may have run. It is empty if that is not known.
func (r NodeRecord) InstalledVersion() spec.Version {
	return cmp.Or(r.Seen.orZero().Binary, r.Installed, r.RunningVersion())
}
