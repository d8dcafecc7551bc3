package provider

import (
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// footprint is what the component of this type wants for itself, of a stack that has its defaults.
func footprint(token string, stack spec.Stack) (f step.Footprint) {
	f.AddSites(stack.Proxmox.Endpoints...)
	for _, t := range stack.Templates {
		if token == facts.TemplateToken && t.Built() {
			f.AddVMID(t.VMID)
		}
	}
	nodes := resolve.Nodes(stack)
	for name := range stack.Machines {
		nodes = append(nodes, resolve.MachineNode(stack, name))
	}
	for _, n := range nodes {
		f.AddVMID(n.VMID)
		f.AddAddress(n.Address)
		switch {
		case n.Existing != nil:
			f.AddHost(n.Existing.Address)
			f.AddSites(addressOf(n.Existing.Bastion))
		case n.On(spec.PlatformLibvirt):
			for _, host := range stack.Libvirt {
				f.AddDomain(n.Name, addressOf(host.SSH))
			}
		}
	}
	return f
}

func addressOf(host *spec.SSHHost) string {
	if host == nil {
		return ""
	}
	return host.Address
}
