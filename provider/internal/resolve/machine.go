package resolve

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// poolOf says the same as a pool of one would, so that machines and nodes share their code.
func poolOf(m spec.Machine) spec.Pool {
	pool := spec.Pool{
		Platform: m.Platform, Count: 1, FirstAddress: cmp.Or(m.Address, spec.DHCP), FirstAddress6: m.Address6, FirstVMID: m.VMID,
		Network: m.Network, Template: m.Template, Clone: m.Clone, Cores: m.Cores, CPUType: m.CPUType, Memory: m.Memory,
		Disk: m.Disk, Datastore: m.Datastore, Disks: m.Disks, PCI: m.PCI, UEFI: m.UEFI, Tags: m.Tags,
		ResourcePool: m.ResourcePool, OnBoot: m.OnBoot, ReadyTimeout: m.ReadyTimeout, Rebuild: m.Rebuild,
	}
	for _, nic := range m.NICs {
		pool.NICs = append(pool.NICs, spec.PoolNIC{Network: nic.Network, FirstAddress: nic.Address, FirstAddress6: nic.Address6})
	}
	return pool
}

// MachineNode is one of the machines of a stack that has its defaults. It has no role, and no K3s settings.
func MachineNode(s spec.Stack, name string) Node {
	machine := s.Machines[name]
	pool := poolDefaults(s, poolOf(machine))
	if machine.Image != nil || machine.ISO != "" {
		pool.Template = ""
	}
	node := newVM(s, name, pool, 1, spec.NodeOverride{Host: machine.Host})
	node.User, node.ISO, node.Tags = machine.User, machine.ISO, sortedSet(pool.Tags)
	node.Setup.Keys, node.Setup.FirstBoot = machine.AuthorizedKeys, machine.Commands
	if machine.Image != nil {
		node.Template = spec.Template{Image: machine.Image}
	}
	return node
}
