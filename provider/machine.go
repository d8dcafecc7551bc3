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

	// The address of its first NIC. It is empty for one that boots an installer.
	Address pulumi.StringOutput `pulumi:"address"`
	// The address of each NIC, leased ones too, and then those of IPv6.
	Addresses pulumi.StringArrayOutput `pulumi:"addresses"`
	// The MAC address of each NIC.
	MACAddresses pulumi.StringArrayOutput `pulumi:"macAddresses"`
	// Its pinned host key.
	HostKey pulumi.StringOutput `pulumi:"hostKey"`
	// The key that logs in to it. Secret.
	SSHPrivateKey pulumi.StringOutput `pulumi:"sshPrivateKey"`
	// Its pinned host key, as a known_hosts file.
	KnownHosts pulumi.StringOutput `pulumi:"knownHosts"`
	// It as an Ansible inventory, in YAML. That looks for the files ssh_key and known_hosts beside itself.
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
	// The templates to choose from, by name. The machine builds none: give one on Proxmox an existingVmId.
	Templates map[string]spec.Template `json:"templates,omitempty"`
	// The machine.
	Machine spec.Machine `json:"machine"`
}

// NewMachine registers a VM. name is its host name too, which stays if the component is renamed.
func NewMachine(ctx *pulumi.Context, name string, args MachineArgs, opts ...pulumi.ResourceOption) (*Machine, error) {
	component := &Machine{}
	scope, run, err := begin(ctx, state.MachineToken, name, component, spec.Stack{
		Proxmox: args.Proxmox, Libvirt: args.Libvirt, Networks: args.Networks, Templates: args.Templates,
		Machines: map[string]spec.Machine{name: args.Machine},
	}, opts)
	if err != nil {
		return nil, err
	}
	prior := scope.Prior()
	// Its host name, MAC addresses and domain follow from the name that it was made under.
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

type machinesPlan struct {
	*run
	machines *observe.Machines
	nodes    []*plan.Node
}

// planMachines is for those of a stack, or for one by itself. Either shares one owner and one key.
func (r *run) planMachines(machines *observe.Machines, unread error) *machinesPlan {
	p := &machinesPlan{run: r, machines: machines}
	if r.note(unread) && r.note(machines.Observe(r.ctx.Context())) {
		p.nodes = machines.PlanMachines(r.ctx.Context(), r.options(), &r.problems)
	}
	return p
}

// refuseRemovals is for a stack file. Of a component that a program drops, Pulumi itself refuses the removal.
func (p *machinesPlan) refuseRemovals() {
	for _, name := range state.Protected(p.state.Of(state.MachinesToken, state.MachinesName)) {
		if _, wanted := p.stack.Machines[name]; !wanted {
			p.problems.Add("machines."+name, "is missing, but it is protected; put it back. "+
				"To erase it with all its disks, first run `pulumi up` without its protect")
		}
	}
}

// report names removals and strays. It speaks for the stack, since the group goes with its last machine.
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

// registerGroup puts a stack's machines under one component, so that they share the providers, which are a process
// each.
func (p *machinesPlan) registerGroup(clusterKey spec.Secret, opts []pulumi.ResourceOption) (nodeSet, error) {
	prior := p.state.Of(state.MachinesToken, state.MachinesName)
	scope, err := p.resume(state.MachinesToken, state.MachinesName, &pulumi.ResourceState{}, prior, opts...)
	if err != nil {
		return nodeSet{}, err
	}
	all, err := p.register(scope, clusterKey, func(name string) (*resource.Scope, *Machine) {
		component := &Machine{}
		own := scope.Child(state.MachineToken, name, component)
		own.MarkMachineFormat(name)
		return own, component
	})
	return all, cmp.Or(err, p.ctx.RegisterResourceOutputs(scope.Component, pulumi.Map{}))
}

// register lets a cluster's key in too, so that one key serves the whole stack.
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
		return all, err // Nothing may be made with a key that failed to come about.
	}
	var also []string
	if clusterKey != "" {
		also = append(also, ssh.PublicKey(clusterKey))
	}
	for _, n := range p.nodes {
		own, component := componentOf(n.Name)
		own.Info(n.DescribeMachine())
		own.Warn(n.Warnings())
		booted := cluster.RegisterMachine(own, n, registrars[n.Pool.Platform], all.key, also...)
		all.booted[n.Name] = booted
		own.Protect(n.Name, p.stack.Machines[n.Name].Protect)

		component.Address = text(pulumix.Apply(booted, func(b guest.Booted) string { return cmp.Or(b.Addresses...) }))
		component.Addresses = pulumix.Cast[pulumi.StringArrayOutput](pulumix.Apply(booted,
			func(b guest.Booted) []string { return append([]string{}, b.Addresses...) }))
		component.MACAddresses = pulumi.ToStringArray(macAddresses(n)).ToStringArrayOutput()
		component.HostKey = text(pulumix.Apply(booted, func(b guest.Booted) string { return b.HostKey }))
		alone := nodeSet{key: all.key, nodes: []*plan.Node{n}, booted: all.booted}
		component.SSHPrivateKey, component.KnownHosts, component.AnsibleInventory = alone.privateKey(),
			alone.knownHosts(), alone.ansibleInventory()
		own.Check(p.ctx.RegisterResourceOutputs(component, pulumi.Map{
			"address": component.Address, "addresses": component.Addresses, "macAddresses": component.MACAddresses,
			"hostKey": component.HostKey, "sshPrivateKey": component.SSHPrivateKey,
			"knownHosts": component.KnownHosts, "ansibleInventory": component.AnsibleInventory,
		}))
	}
	return all, scope.Err()
}
