package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// machineState does for a machine what a turn does for a node, but has nothing to drain.
var machineState = resource.Type[state.NodeDrain, resource.None, resource.None]{
	Name: "MachineState", SecretKeys: []string{"setup"},
}

// RegisterMachine registers a machine that key logs in to, and the public keys in also.
func RegisterMachine(
	scope *resource.Scope, n *plan.Node, register platform.Registrar, key spec.Secret, also ...string,
) pulumix.Output[guest.Booted] {
	saved := machineState.Register(scope, n.Name, n.Drain, pulumix.Val(resource.None{}), scope.Prerequisites)
	login := guest.Login(n.Node, key)
	booted := register(scope, n, login, saved.Resource)
	if n.ISO != "" {
		return booted
	}
	host := pulumix.Apply(booted, func(b guest.Booted) ssh.Host { return b.Complete(login) })
	ready := guest.Setup(scope, n, host, guest.SetupInputs{Keys: append([]string{ssh.PublicKey(key)}, also...)})
	return pulumix.Apply2(booted, ready.Status, func(b guest.Booted, _ resource.None) guest.Booted { return b })
}

// LoadMachines gives what earlier runs intended, by name.
func LoadMachines(prior *state.Prior) map[string]plan.NodeRecord {
	all := map[string]plan.NodeRecord{}
	for name, last := range machineState.All(prior) {
		all[name] = plan.NodeRecord{Drain: &last.Spec}
	}
	return all
}

// FirstMachineName is the name that the one machine of a component was made under, or "".
func FirstMachineName(prior *state.Prior) string {
	return cmp.Or(slices.Sorted(maps.Keys(LoadMachines(prior)))...)
}

// MachineKey is the key that earlier runs gave out for the machines, or "". They let it in even if its seed is lost.
func MachineKey(prior *state.Prior) spec.Secret { return spec.Secret(prior.Exported("sshPrivateKey")) }
