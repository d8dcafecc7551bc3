package config

import (
	"cmp"
	"reflect"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// poolOf describes a plain machine as a pool of one VM, so that machines and nodes can share their code.
func poolOf(m spec.Machine) spec.Pool {
	pool := spec.Pool{
		Platform: m.Platform, Count: 1, FirstAddress: cmp.Or(m.Address, spec.DHCP),
		FirstAddress6: m.Address6, FirstVMID: m.VMID,
		Tags: m.Tags, ReadyTimeout: m.ReadyTimeout, Rebuild: m.Rebuild,
	}
	for field, value := range reflect.ValueOf(&pool).Elem().Fields() {
		if field.Tag.Get("vm") == "shared" {
			value.Set(reflect.ValueOf(m).FieldByName(field.Name))
		}
	}
	for _, nic := range m.NICs {
		pool.NICs = append(pool.NICs, spec.PoolNIC{
			Network: nic.Network, FirstAddress: nic.Address, FirstAddress6: nic.Address6,
		})
	}
	return pool
}

// MachineNode returns a plain machine as a Node without a role or K3s settings. The stack must have its defaults.
func MachineNode(s spec.Stack, name string) Node {
	machine := s.Machines[name]
	pool := poolDefaults(s, poolOf(machine))
	if machine.Image != nil || machine.ISO != "" {
		pool.Template = ""
	}
	node := newVM(s, name, machine.User, pool, 1, spec.NodeOverride{Host: machine.Host})
	node.ISO, node.Tags = machine.ISO, sortedSet(pool.Tags)
	node.Setup.Keys, node.Setup.FirstBoot = machine.AuthorizedKeys, machine.Commands
	if machine.Image != nil {
		node.Template = spec.Template{Image: machine.Image}
	}
	rulesOf(pool.Platform).CompleteNode(s, &node)
	return node
}
