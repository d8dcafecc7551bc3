package k3s

import (
	"cmp"
	"maps"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Memory is what earlier runs recorded of a cluster, but for its machines.
type Memory struct {
	Charter     *plan.Charter
	Credentials Credentials
	Nodes       map[string]plan.Applied
	Addons      map[string]addon.Summary

	past     *step.Past
	endpoint string
	// vip digests kube-vip, if it runs.
	vip string
}

// Recall reads a cluster's Memory from state.
func Recall(past *step.Past) Memory {
	memory := Memory{past: past, Nodes: map[string]plan.Applied{}}
	if last := charter.Last(past, "charter"); last != nil {
		memory.Charter, memory.Credentials = &last.Want, last.Got
	}
	if last := kubeconfig.Last(past, "kubeconfig"); last != nil {
		memory.endpoint = last.Want.Endpoint
	}
	if last := addons.Last(past, "addons"); last != nil {
		memory.Addons = last.Want.Each
	}
	// The roster runs only for a new generation, so a charter that is missing or older must not count up to it again.
	if last := roster.Last(past, "roster"); last != nil {
		memory.Charter = cmp.Or(memory.Charter, &plan.Charter{})
		memory.Charter.Generation = max(memory.Charter.Generation, last.Want.Generation)
		memory.vip = last.Want.VIP
	}
	for name, turned := range turn.All(past) {
		memory.Nodes[name] = plan.Applied{Turn: &turned.Want}
	}
	for name, joined := range member.All(past) {
		memory.Nodes[name] = plan.Applied{Turn: memory.Nodes[name].Turn, Member: &joined.Want}
	}
	for name, applied := range memory.Nodes {
		applied.Installed = lastInstall(past, name).Stdout
		memory.Nodes[name] = applied
	}
	return memory
}

// Pins are the versions of the cluster's built-in add-ons.
func (m Memory) Pins(cluster *spec.Cluster) addon.Pins {
	installed := map[string]addon.Summary{}
	maps.Copy(installed, m.Addons)
	if m.vip != "" {
		installed[addon.KubeVIP] = addon.Summary{Digest: m.vip}
	}
	return addon.Pin(cluster, cmp.Or(m.Charter, &plan.Charter{}).Pins, installed)
}
