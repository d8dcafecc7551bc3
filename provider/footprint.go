package provider

import (
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// footprint returns what identifies the machines or the template that a component declares. token is the component's
// type. The stack must have its defaults.
func footprint(token string, stack spec.Stack) (f state.Footprint) {
	f.AddSites(stack.Proxmox.Endpoints...)
	for _, t := range stack.Templates {
		if token == state.TemplateToken && t.Built() {
			f.AddVMID(t.VMID)
		}
	}
	for _, n := range config.Nodes(stack) {
		platform.AddFootprint(stack, n, &f)
	}
	for name := range stack.Machines {
		platform.AddFootprint(stack, config.MachineNode(stack, name), &f)
	}
	return f
}
