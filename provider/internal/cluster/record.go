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

// Record is what earlier runs recorded of a cluster, but for its machines.
type Record struct {
	Cluster     *state.Cluster
	Credentials k3s.Credentials
	Nodes       map[string]plan.NodeRecord
	Addons      map[string]addon.Summary

	prior    *state.Prior
	endpoint string
	// vip digests kube-vip, if it runs.
	vip string
}

// Load reads a cluster's Memory from state.
func Load(prior *state.Prior) Record {
	record := Record{prior: prior, Nodes: map[string]plan.NodeRecord{}}
	if last := clusterState.Last(prior, "state"); last != nil {
		record.Cluster, record.Credentials = &last.Spec, last.Status
	}
	if last := kubeconfig.Last(prior, "kubeconfig"); last != nil {
		record.endpoint = last.Spec.Endpoint
	}
	if last := addons.Last(prior, "addons"); last != nil {
		record.Addons = last.Spec.Each
	}
	// The roster runs only for a new generation, so a charter that is missing or older must not count up to it again.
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
	for name, applied := range record.Nodes {
		applied.Installed = lastInstall(prior, name).Stdout
		record.Nodes[name] = applied
	}
	return record
}

// Pins are the versions of the cluster's built-in add-ons.
func (m Record) Pins(cluster *spec.Cluster) addon.Pins {
	installed := map[string]addon.Summary{}
	maps.Copy(installed, m.Addons)
	if m.vip != "" {
		installed[addon.KubeVIP] = addon.Summary{Digest: m.vip}
	}
	return addon.Pin(cluster, cmp.Or(m.Cluster, &state.Cluster{}).Pins, installed)
}
