// Package facts leads the program and the commands from a stack to its plan: Recall reads what earlier runs
// recorded, Observe adds what the platforms have now, and Plan lists all that is refused. It changes nothing.
package facts

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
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
	past    *step.Past
	owner   string
	key     spec.Secret
	libvirt map[string]spec.Libvirt
	// tenancies has the logins that state keeps of existing machines.
	tenancies map[string]shell.Host
	// observed says that Observe was called, and asked names the machines that it has tried to log in to.
	observed bool
	asked    map[string]bool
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
	return cmp.Or(machine.Key(shared), shell.DeriveKey(string(step.LastPassword(shared, KeySeed))))
}

// RecallGroup reads the past of the machines of a stack file.
func RecallGroup(state step.State, stack spec.Stack) (*Fleet, error) {
	return RecallMachines(state.Of(MachinesToken, MachinesName), state.Of(MachinesToken+"$"+MachineToken, MachinesName), stack)
}

func recall(past *step.Past, stack spec.Stack, declared []resolve.Node, applied map[string]plan.Applied, owner string, key spec.Secret) *Fleet {
	f := &Fleet{
		Facts: plan.Facts{
			Applied: applied, Offline: map[string]bool{}, Domains: map[string]plan.VM{}, Hosts: map[string]plan.VM{}, Seen: map[string]*plan.Sight{},
			Leases: map[string]string{}, Found: map[string]plan.Found{}, Supplies: map[string]plan.Supplies{}, Templates: map[string]bool{},
		},
		Declared: declared, stack: stack, past: past, owner: owner, key: key, libvirt: map[string]spec.Libvirt{},
		tenancies: map[string]shell.Host{}, asked: map[string]bool{},
	}
	for name := range stack.Templates {
		f.Templates[name] = true
	}
	for name, platform := range f.platforms() {
		f.recallMachine(name, platform)
	}
	maps.Copy(f.libvirt, stack.Libvirt)
	f.findLogins()
	return f
}

// platforms says where to look in state for the machine of each node. Any of a node's records may be missing.
func (f *Fleet) platforms() map[string]spec.Platform {
	platforms := map[string]spec.Platform{}
	for name := range f.Applied {
		platforms[name] = ""
	}
	for _, n := range f.Declared {
		platforms[n.Name] = n.Pool.Platform
	}
	for platform, names := range map[spec.Platform][]string{
		spec.PlatformProxmox: vm.Names(f.past), spec.PlatformLibvirt: libvirt.Names(f.past), spec.PlatformExisting: existing.Names(f.past),
	} {
		for _, name := range names {
			platforms[name] = platform
		}
	}
	for name, was := range f.Applied {
		if was.Turn != nil {
			platforms[name] = was.Turn.Platform
		}
	}
	return platforms
}

func (f *Fleet) recallMachine(name string, platform spec.Platform) {
	was, recorded := f.Applied[name]
	var booted guest.Booted
	switch platform {
	case spec.PlatformExisting:
		if login := existing.Recall(f.past, name, &was); was.Slot != nil {
			f.tenancies[name] = login
		}
	case spec.PlatformLibvirt:
		var host spec.Libvirt
		if booted, host = libvirt.Recall(f.past, name, &was); was.Slot != nil {
			f.libvirt[was.Slot.Host] = host
		}
	case spec.PlatformProxmox:
		booted = vm.Recall(f.past, name, &was)
	}
	if len(booted.Addresses) > 0 {
		was.Address, was.HostKey = booted.Addresses[0], booted.HostKey
	}
	was.Roll = max(guest.LastRoll(f.past, name), k3s.LastRoll(f.past, name))
	if recorded || was.Roll > 0 || was.Slot != nil || was.Machine != nil || was.Cloned {
		was.Turn = cmp.Or(was.Turn, &plan.Turn{Platform: platform})
		f.Applied[name] = was
	}
}

// Keep holds on to the claim of a removed node.
func (f *Fleet) Keep(scope *step.Scope, name string, after pulumi.Resource) {
	vm.Keep(scope, f.past, name, after)
	libvirt.Keep(scope, f.past, name, after)
	existing.Keep(scope, f.past, name, after)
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
