package provider

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cluster"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Machine is one plain VM, on Proxmox or libvirt. It is ready once cloud-init and its commands have finished.
type Machine struct {
	pulumi.ResourceState

	// The address of its first NIC. It is empty for a machine that boots an installer.
	Address pulumi.StringOutput `pulumi:"address"`
	// The IPv4 address of each NIC, static or from DHCP, followed by the IPv6 addresses.
	Addresses pulumi.StringArrayOutput `pulumi:"addresses"`
	// The MAC address of each NIC.
	MACAddresses pulumi.StringArrayOutput `pulumi:"macAddresses"`
	// Its pinned host key.
	HostKey pulumi.StringOutput `pulumi:"hostKey"`
	// The key that logs in to it. Secret.
	SSHPrivateKey pulumi.StringOutput `pulumi:"sshPrivateKey"`
	// Its pinned host key, as a known_hosts file.
	KnownHosts pulumi.StringOutput `pulumi:"knownHosts"`
	// The machine as an Ansible inventory, in YAML. It expects the files ssh_key and known_hosts in its own folder.
	AnsibleInventory pulumi.StringOutput `pulumi:"ansibleInventory"`
}

// MachineArgs are the sections of a stack file that one machine needs.
type MachineArgs struct {
	// How to reach Proxmox VE, and where VMs go.
	Proxmox spec.Proxmox `json:"proxmox,omitzero"`
	// Hosts that run libvirt, by name.
	Libvirt map[string]spec.Libvirt `json:"libvirt,omitempty"`
	// The networks that guests join, by name.
	Networks map[string]spec.Network `json:"networks"`
	// The templates to choose from, by name. The machine does not build them, so a template on
	// Proxmox needs an existingVmId.
	Templates map[string]spec.Template `json:"templates,omitempty"`
	// The machine.
	Machine spec.Machine `json:"machine"`
}

// NewMachine registers a VM. name is also its host name, which does not change if the component is renamed later.
func NewMachine(ctx *pulumi.Context, name string, args MachineArgs, opts ...pulumi.ResourceOption) (*Machine, error) {
	component := &Machine{}
	scope, run, err := openComponent(ctx, state.MachineToken, name, component, spec.Stack{
		Proxmox: args.Proxmox, Libvirt: args.Libvirt, Networks: args.Networks, Templates: args.Templates,
		Machines: map[string]spec.Machine{name: args.Machine},
	}, opts)
	if err != nil {
		return nil, err
	}
	prior := scope.Prior()
	// The host name, the MAC addresses and the libvirt domain are derived from the machine's first name, so keep it.
	run.stack.Machines = map[string]spec.Machine{
		cmp.Or(cluster.FirstMachineName(prior), name): run.stack.Machines[name],
	}
	planned := run.planMachines(observe.LoadMachines(prior, run.stack, run.drivers))
	if err := run.err(); err != nil {
		return nil, err
	}
	scope.MarkFormat(state.MachineToken)
	scope.Warn(planned.machines.StrayWarnings())
	_, err = planned.register(scope, "", func(string) (*resource.Scope, *Machine) { return scope, component })
	return component, err
}

// machinesPlan is the plan for the plain machines of one component.
type machinesPlan struct {
	*run
	machines *observe.Machines
	nodes    []*plan.Node
}

// planMachines plans the machines of a stack file, or a single Machine component. The machines of one plan share one
// owner and one SSH key.
func (r *run) planMachines(machines *observe.Machines, loadErr error) *machinesPlan {
	p := &machinesPlan{run: r, machines: machines}
	if r.collect(loadErr) && r.collect(machines.Observe(r.ctx.Context())) {
		p.nodes = machines.PlanMachines(r.ctx.Context(), r.options(), &r.problems)
	}
	return p
}

// refuseRemovals refuses to remove a protected machine from a stack file. When a program drops a protected Machine
// component, Pulumi itself refuses.
func (p *machinesPlan) refuseRemovals() {
	for _, name := range state.Protected(p.state.Of(state.MachinesToken, state.MachinesName)) {
		if _, wanted := p.stack.Machines[name]; !wanted {
			p.problems.Add("machines."+name, "is missing, but it is protected; put it back. "+
				"To erase it with all its disks, first run `pulumi up` without its protect")
		}
	}
}

// removes says whether state has a machine that is no longer declared.
func (p *machinesPlan) removes() bool {
	for name := range p.machines.Records {
		if _, wanted := p.stack.Machines[name]; !wanted {
			return true
		}
	}
	return false
}

// report logs the machines that will be removed, and warns of stray machines. It logs on the stack, because the
// Machines component is removed together with its last machine.
func (p *machinesPlan) report() (err error) {
	for _, name := range slices.Sorted(maps.Keys(p.machines.Records)) {
		was := p.machines.Records[name]
		if _, wanted := p.stack.Machines[name]; wanted || was.Placement == nil {
			continue
		}
		if p.machines.Machine(name, was.Drain.Platform, was.Placement.VMID).Presence == plan.Owned {
			err = cmp.Or(err, p.ctx.Log.Info(name+": all its disks erased", nil))
		}
	}
	for _, warning := range p.machines.StrayWarnings() {
		err = cmp.Or(err, p.ctx.Log.Warn(warning, nil))
	}
	return err
}

// registerGroup puts a stack's machines under one component, so that they share their Pulumi providers. Each provider
// is a process of its own.
func (p *machinesPlan) registerGroup(clusterKey spec.Secret, opts []pulumi.ResourceOption) (nodeSet, error) {
	prior := p.state.Of(state.MachinesToken, state.MachinesName)
	scope, err := p.registerComponent(state.MachinesToken, state.MachinesName, &pulumi.ResourceState{}, prior, opts...)
	if err != nil {
		return nodeSet{}, err
	}
	all, err := p.register(scope, clusterKey, func(name string) (*resource.Scope, *Machine) {
		component := &Machine{}
		machineScope := scope.Child(state.MachineToken, name, component)
		machineScope.MarkMachineFormat(name)
		return machineScope, component
	})
	return all, cmp.Or(err, p.ctx.RegisterResourceOutputs(scope.Component, pulumi.Map{}))
}

// register registers the machines. They also accept clusterKey, so that one SSH key works for the whole stack.
func (p *machinesPlan) register(
	scope *resource.Scope, clusterKey spec.Secret, componentOf func(string) (*resource.Scope, *Machine),
) (nodeSet, error) {
	generated := ssh.DeriveKey(string(scope.Password(state.KeySeed)()))
	all := nodeSet{
		key: cmp.Or(cluster.MachineKey(scope.Prior()), generated), nodes: p.nodes,
		booted: map[string]pulumix.Output[guest.Booted]{},
	}
	registrars := p.registrars(scope, p.machines, all.key)
	if err := scope.Err(); err != nil {
		return all, err // Create nothing if the key could not be generated.
	}
	var extraKeys []string
	if clusterKey != "" {
		extraKeys = append(extraKeys, ssh.PublicKey(clusterKey))
	}
	for _, n := range p.nodes {
		machineScope, component := componentOf(n.Name)
		machineScope.Info(n.DescribeMachine())
		machineScope.Warn(n.Warnings())
		booted := cluster.RegisterMachine(machineScope, n, registrars[n.Pool.Platform], all.key, extraKeys...)
		all.booted[n.Name] = booted
		machineScope.Protect(n.Name, p.stack.Machines[n.Name].Protect)

		component.Address = text(pulumix.Apply(booted, func(b guest.Booted) string { return cmp.Or(b.Addresses...) }))
		addresses := pulumix.Apply(booted, func(b guest.Booted) []string { return append([]string{}, b.Addresses...) })
		component.Addresses = pulumix.Cast[pulumi.StringArrayOutput](addresses)
		component.MACAddresses = pulumi.ToStringArray(macAddresses(n)).ToStringArrayOutput()
		component.HostKey = text(pulumix.Apply(booted, func(b guest.Booted) string { return b.HostKey }))
		alone := nodeSet{key: all.key, nodes: []*plan.Node{n}, booted: all.booted}
		component.SSHPrivateKey = alone.privateKey()
		component.KnownHosts, component.AnsibleInventory = alone.knownHosts(), alone.ansibleInventory()
		machineScope.Check(p.ctx.RegisterResourceOutputs(component, pulumi.Map{
			"address": component.Address, "addresses": component.Addresses, "macAddresses": component.MACAddresses,
			"hostKey": component.HostKey, "sshPrivateKey": component.SSHPrivateKey,
			"knownHosts": component.KnownHosts, "ansibleInventory": component.AnsibleInventory,
		}))
	}
	return all, scope.Err()
}
