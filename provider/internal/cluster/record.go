package cluster

import (
	"cmp"
	"maps"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Record is what earlier runs recorded about a cluster, except for its machines.
type Record struct {
	Cluster     *state.Cluster
	Credentials k3s.Credentials
	Nodes       map[string]plan.NodeRecord
	Addons      map[string]addon.Summary
	AddonParts  addon.Parts
	// AddonRevision is the last one that was applied whole.
	AddonRevision int

	prior    *state.Prior
	endpoint string
	// vip is the digest of the kube-vip add-on, or empty if the cluster has none.
	vip string
}

// Load reads a cluster's Record from the prior state.
func Load(prior *state.Prior) Record {
	record := Record{prior: prior, Nodes: map[string]plan.NodeRecord{}}
	if last := clusterState.Last(prior, "state"); last != nil {
		record.Cluster, record.Credentials = &last.Spec, last.Status
	}
	if last := kubeconfig.Last(prior, "kubeconfig"); last != nil {
		record.endpoint = last.Spec.Endpoint
	}
	if last := addons.Last(prior, "addons"); last != nil {
		record.Addons, record.AddonParts, record.AddonRevision = last.Spec.Each, last.Spec.Parts, last.Spec.Revision
	}
	// The NodeRemoval runs only when the generation changes. So a ClusterState that is missing or out of date must not
	// count up to a generation that the NodeRemoval has already recorded.
	if last := nodeRemoval.Last(prior, "removal"); last != nil {
		record.Cluster = cmp.Or(record.Cluster, &state.Cluster{})
		record.Cluster.Generation = max(record.Cluster.Generation, last.Spec.Generation)
		record.vip = last.Spec.VIP
	}
	for name, drained := range nodeDrain.All(prior) {
		record.Nodes[name] = plan.NodeRecord{Drain: &drained.Spec}
	}
	for name, joined := range nodeReady.All(prior) {
		record.Nodes[name] = plan.NodeRecord{Drain: record.Nodes[name].Drain, Ready: &joined.Spec}
	}
	for name, node := range record.Nodes {
		install := lastInstall(prior, name)
		node.Installed, node.Settings = install.version(), install.settings()
		record.Nodes[name] = node
	}
	return record
}

// Pins returns the versions of the cluster's built-in add-ons.
func (r Record) Pins(cluster *spec.Cluster) addon.Pins {
	installed := map[string]addon.Summary{}
	maps.Copy(installed, r.Addons)
	if r.vip != "" {
		installed[addon.KubeVIP] = addon.Summary{Digest: r.vip}
	}
	return addon.Pin(cluster, cmp.Or(r.Cluster, &state.Cluster{Pins: r.prior.Inherited.Pins}).Pins, installed)
}
