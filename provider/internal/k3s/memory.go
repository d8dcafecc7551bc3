package k3s

import (
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// Memory is what earlier runs recorded of a cluster, but for its machines.
type Memory struct {
	Charter     *plan.Charter
	Credentials Credentials
	Nodes       map[string]plan.Applied
	Addons      map[string]addon.Summary
	endpoint    string
}

// Recall reads a cluster's Memory from state.
func Recall(past *step.Past) Memory {
	memory := Memory{Nodes: map[string]plan.Applied{}}
	if last := charter.Last(past, "charter"); last != nil {
		memory.Charter, memory.Credentials = &last.Want, last.Got
	}
	if last := kubeconfig.Last(past, "kubeconfig"); last != nil {
		memory.endpoint = last.Want.Endpoint
	}
	if last := addons.Last(past, "addons"); last != nil {
		memory.Addons = last.Want.Each
	}
	for name, turned := range turn.All(past) {
		applied := plan.Applied{Turn: &turned.Want, Installed: installed(past, name)}
		if last := member.Last(past, name); last != nil {
			applied.Member = &last.Want
		}
		memory.Nodes[name] = applied
	}
	return memory
}
