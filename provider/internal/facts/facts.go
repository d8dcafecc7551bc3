// Package facts leads the program and the commands from a stack to its plan: Recall reads what earlier runs
// recorded, Observe adds what the platforms have now, and Plan lists all that is refused. It changes nothing.
package facts

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/libvirt"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/machine"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// How a stack file's components are found in state. Users' state holds these, so they never change.
const (
	ClusterToken  = "proxk3s:index:K3sCluster"
	TemplateToken = "proxk3s:index:UbuntuTemplate"
	MachineToken  = "proxk3s:index:Machine"
	MachinesToken = "proxk3s:index:Machines"
	// ClusterName is not the cluster's own name, or renaming that would replace it.
	ClusterName  = "cluster"
	MachinesName = "machines"
	// KeySeed names the random value that a component's SSH key follows from.
	KeySeed = "ssh-seed"
)

// Fleet is what is known of one component's nodes or machines.
type Fleet struct {
	plan.Facts
	Declared []resolve.Node
	// Logins has those that have booted.
	Logins map[string]shell.Host
	// Site is Proxmox as Observe found it, if any is there.
	Site pve.Site

	stack   spec.Stack
	owner   string
	libvirt map[string]spec.Libvirt
}

// RecallMachines reads the past of a stack's machines. shared is that of the component with their owner and key.
// Beside an error, the fleet is as much as could be read.
func RecallMachines(shared, past *step.Past, stack spec.Stack) (*Fleet, error) {
	var declared []resolve.Node
	for _, name := range slices.Sorted(maps.Keys(stack.Machines)) {
		declared = append(declared, resolve.MachineNode(stack, name))
	}
	fleet := recall(past, stack, declared, machine.Recall(past), step.LastOwner(shared), MachinesKey(shared))
	return fleet, cmp.Or(shared.Err(), past.Err())
}

// MachinesKey is the key that earlier runs made machines with.
func MachinesKey(shared *step.Past) spec.Secret {
	return shell.DeriveKey(string(step.LastPassword(shared, KeySeed)))
}

// RecallGroup reads the past of the machines of a stack file.
func RecallGroup(state step.State, stack spec.Stack) (*Fleet, error) {
	return RecallMachines(state.Of(MachinesToken, MachinesName), state.Of(MachinesToken+"$"+MachineToken, MachinesName), stack)
}

func recall(past *step.Past, stack spec.Stack, declared []resolve.Node, applied map[string]plan.Applied, owner string, key spec.Secret) *Fleet {
	f := &Fleet{
		Facts: plan.Facts{
			Applied: applied, Offline: map[string]bool{}, Domains: map[string]plan.VM{}, Leases: map[string]string{},
			Found: map[string]plan.Found{}, Supplies: map[string]plan.Supplies{},
		},
		Declared: declared, Logins: map[string]shell.Host{}, stack: stack, owner: owner, libvirt: map[string]spec.Libvirt{},
	}
	wanted := map[string]resolve.Node{}
	for _, n := range declared {
		wanted[n.Name] = n
	}
	for name, was := range applied {
		var booted guest.Booted
		var login shell.Host
		switch was.Turn.Platform {
		case spec.PlatformExisting:
			login = existing.Recall(past, name, &was)
		case spec.PlatformLibvirt:
			var host spec.Libvirt
			if booted, host = libvirt.Recall(past, name, &was); was.Slot != nil {
				f.libvirt[was.Slot.Host] = host
			}
		default:
			booted = vm.Recall(past, name, &was)
		}
		if len(booted.Addresses) > 0 {
			was.Address, was.HostKey = booted.Addresses[0], booted.HostKey
			login = shell.Host{Name: name, Address: was.Address, HostKey: booted.HostKey, User: was.Slot.User, PrivateKey: key, Bastion: bastionTo(stack, was.Address)}
		}
		if applied[name] = was; was.Born() && login.Name != "" {
			f.Logins[name] = f.updated(login, wanted[name])
		}
	}
	maps.Copy(f.libvirt, stack.Libvirt)
	return f
}

// updated lays what the stack says now over a recorded login, unless it speaks of the machine that is to follow.
func (f *Fleet) updated(login shell.Host, n resolve.Node) shell.Host {
	switch was := f.Applied[n.Name]; {
	case !was.On(n.Pool.Platform):
	case n.Existing == nil:
		login.Bastion = n.Links[0].On.Bastion
	case !f.Renews(n) || n.Existing.Address == login.Address:
		login = guest.Login(n, "")
		login.HostKey = existing.Pinned(login, *was.Slot)
	}
	return login
}

// bastionTo finds the way to a VM whose pool may be gone.
func bastionTo(stack spec.Stack, address string) *spec.SSHHost {
	parsed, _ := netip.ParseAddr(address)
	for _, name := range slices.Sorted(maps.Keys(stack.Networks)) {
		if prefix, _ := netip.ParsePrefix(stack.Networks[name].CIDR); prefix.Contains(parsed) {
			return stack.Networks[name].Bastion
		}
	}
	return nil
}

// on lists those that are wanted or applied on a platform.
func (f *Fleet) on(platform spec.Platform) (names []string) {
	for _, n := range f.Declared {
		if n.On(platform) {
			names = append(names, n.Name)
		}
	}
	for name, was := range f.Applied {
		if was.On(platform) && was.Slot != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Uses says whether any is wanted or applied on a platform.
func (f *Fleet) Uses(platform spec.Platform) bool { return len(f.on(platform)) > 0 }

// Observe adds what has become of each VM. It asks for Proxmox only if one is there.
func (f *Fleet) Observe(ctx context.Context, proxmox func() (pve.Site, error)) error {
	if f.Uses(spec.PlatformProxmox) {
		var err error
		if f.Site, err = proxmox(); err == nil {
			err = f.observeProxmox(ctx)
		}
		if err != nil {
			return err
		}
	}
	err := libvirt.Observe(ctx, f.libvirt, f.owner, f.on(spec.PlatformLibvirt), &f.Facts)
	for name, lease := range f.Leases {
		if login, known := f.Logins[name]; known && lease != "" {
			login.Address = lease
			f.Logins[name] = login
		}
	}
	return err
}
