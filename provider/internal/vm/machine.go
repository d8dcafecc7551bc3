package vm

import (
	"strings"
	"sync"
	"time"

	"github.com/muhlba91/pulumi-proxmoxve/sdk/v6/go/proxmoxve"
	proxmoxvm "github.com/muhlba91/pulumi-proxmoxve/sdk/v6/go/proxmoxve/vm"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// providerVersion must be said, as the SDK does not, and Pulumi would take the newest major version.
const providerVersion = "6.18.1"

const cloneToken = "proxmoxve:VM/virtualMachine:VirtualMachine"

// frozen are the properties whose changes the provider must not act on. Ignoring "*", or all of cpu or
// memory, would hand it back its own empty defaults, which it rejects.
var frozen = strings.Fields(`agent cdrom clone description disks initialization name networkDevices nodeName onBoot
	operatingSystem poolId serialDevices started tags vga vmId watchdog ipv4Addresses ipv6Addresses networkInterfaceNames
	cpu.architecture cpu.cores cpu.flags cpu.hotplugged cpu.limit cpu.numa cpu.sockets cpu.type cpu.units
	memory.dedicated memory.floating memory.shared`)

// Maker registers VMs as an owner's, and the ProxmoxVE provider for a login with one endpoint. The provider
// finds what the login lacks in its environment.
func Maker(scope *step.Scope, owner string, login spec.Proxmox) guest.Maker {
	provider := sync.OnceValue(func() pulumi.ProviderResource { return newProvider(scope, login) })
	return func(scope *step.Scope, n *plan.Node, host shell.Host, after pulumi.Resource) pulumix.Output[guest.Booted] {
		want, order := claimWant{Owner: owner, Slot: n.Slot, Keeps: len(n.Disks) > 0}, orderFor(n, login.ImageDatastore)
		claimed := claim.Register(scope, n.Name, want, pulumix.Val(order), step.After(after))

		// Which of the two it is goes by the slot, as an edit of the template must not make a VM anew.
		var made pulumi.Resource
		if n.Slot.Cloned() {
			made = clone(scope, n, want.title(), virtualMachine(n, claimed.Got, host), pulumi.Provider(provider()), step.After(claimed.Resource))
		} else {
			using := pulumix.Val(creationUsing{Order: order, Login: host, Listing: n.Machine.Listing})
			made = creation.Register(scope, n.Name, creationWant{want.title(), n.Slot.Incarnation}, using, step.After(claimed.Resource)).Resource
		}
		return guestStep.Register(scope, n.Name, n.Machine, pulumix.Apply(claimed.Got, func(source Source) guestUsing {
			return guestUsing{Title: want.title(), Host: host, Source: source, Installer: n.ISO != "", Timeout: time.Duration(n.Pool.ReadyTimeout)}
		}), step.After(made)).Got
	}
}

func newProvider(scope *step.Scope, login spec.Proxmox) pulumi.ProviderResource {
	args := &proxmoxve.ProviderArgs{Endpoint: pulumi.String(login.Endpoints[0]), Insecure: pulumi.Bool(login.Insecure)}
	if login.APIToken != "" {
		args.ApiToken = pulumi.String(login.APIToken) // The SDK makes it a secret, and the password too.
	}
	if login.Username != "" {
		args.Username = pulumi.String(login.Username)
	}
	if login.Password != "" {
		args.Password = pulumi.String(login.Password)
	}
	provider, err := proxmoxve.NewProvider(scope.Ctx, scope.Name("proxmox"), args, scope.Options(pulumi.Version(providerVersion))...)
	scope.Check(err)
	return provider
}

func clone(scope *step.Scope, n *plan.Node, title pve.Title, args *proxmoxvm.VirtualMachineArgs, opts ...pulumi.ResourceOption) pulumi.Resource {
	args.Description = pulumi.String(title.Notes())
	made, err := proxmoxvm.NewVirtualMachine(scope.Ctx, scope.Name(n.Name), args, scope.Options(append(opts,
		// The provider would reboot servers side by side on an edit, reclone a VM that was migrated,
		// and delete whatever has the VMID. So it only ever creates: see guest and claim for the rest.
		pulumi.IgnoreChanges(frozen),
		pulumi.RetainOnDelete(true),
		pulumi.ReplacementTrigger(pulumi.Int(n.Slot.Incarnation)),
		pulumi.DeleteBeforeReplace(true),
	)...)...)
	scope.Check(err)
	return made
}

// virtualMachine spells out every block, since the provider fills a missing one with its own
// defaults rather than the template's.
func virtualMachine(n *plan.Node, source pulumix.Output[Source], host shell.Host) *proxmoxvm.VirtualMachineArgs {
	text := func(get func(Source) string) pulumi.StringOutput {
		return pulumix.Cast[pulumi.StringOutput](pulumix.Apply(source, get))
	}
	hardware, listing := n.Machine.Hardware, n.Machine.Listing
	initialization := &proxmoxvm.VirtualMachineInitializationArgs{
		Type:        pulumi.String("nocloud"),
		DatastoreId: pulumi.String(n.Datastore),
		UserAccount: &proxmoxvm.VirtualMachineInitializationUserAccountArgs{
			Username: pulumi.String(host.User),
			Keys:     pulumi.ToStringArray([]string{shell.PublicKey(host.PrivateKey)}),
		},
	}
	// The guest step connects the VM. The provider only has to be given some NIC, and one that it may use.
	first := hardware.NICs[0]
	devices := proxmoxvm.VirtualMachineNetworkDeviceArray{&proxmoxvm.VirtualMachineNetworkDeviceArgs{
		Bridge: pulumi.String(first.Bridge), VlanId: pulumi.Int(first.VLAN),
	}}

	args := &proxmoxvm.VirtualMachineArgs{
		Name:     pulumi.String(n.Name),
		NodeName: pulumi.String(n.Host),
		VmId:     pulumi.Int(n.VMID),
		Tags:     pulumi.ToStringArray(listing.Tags),
		OnBoot:   pulumi.Bool(listing.OnBoot),
		Started:  pulumi.Bool(false),
		Clone: &proxmoxvm.VirtualMachineCloneArgs{
			VmId:     pulumix.Cast[pulumi.IntOutput](pulumix.Apply(source, func(s Source) int { return s.VMID })),
			NodeName: text(func(s Source) string { return s.Host }),
			Full:     pulumix.Cast[pulumi.BoolOutput](pulumix.Apply(source, func(s Source) bool { return !s.Linked })),
			Retries:  pulumi.Int(5), // Parallel clones contend for the storage's lock.
			DatastoreId: text(func(s Source) string {
				if s.Linked || s.Shared && s.Host != n.Host {
					return "" // Proxmox refuses one here. The provider moves the disk afterwards, if it must.
				}
				return n.Datastore
			}),
		},
		Cpu:    &proxmoxvm.VirtualMachineCpuArgs{Cores: pulumi.Int(hardware.Cores), Type: pulumi.String(hardware.CPUType)},
		Memory: &proxmoxvm.VirtualMachineMemoryArgs{Dedicated: pulumi.Int(hardware.Memory)},
		Agent: &proxmoxvm.VirtualMachineAgentArgs{
			Enabled: pulumix.Cast[pulumi.BoolOutput](pulumix.Apply(source, func(s Source) bool { return s.Agent })),
			Timeout: pulumi.String("0s"), // It would wait for addresses that we know.
		},
		OperatingSystem: &proxmoxvm.VirtualMachineOperatingSystemArgs{Type: pulumi.String("l26")},
		// Left out, this would be the host's own drive.
		Cdrom: &proxmoxvm.VirtualMachineCdromArgs{
			Enabled: pulumi.Bool(true), FileId: pulumi.String("none"), Interface: text(func(s Source) string { return s.CDROM }),
		},
		// Without a serial port, Ubuntu panics on the first boot after its disk has grown.
		SerialDevices: proxmoxvm.VirtualMachineSerialDeviceArray{&proxmoxvm.VirtualMachineSerialDeviceArgs{Device: pulumi.String("socket")}},
		Disks: proxmoxvm.VirtualMachineDiskArray{&proxmoxvm.VirtualMachineDiskArgs{
			Interface: text(func(s Source) string { return s.Disk }), DatastoreId: pulumi.String(n.Datastore),
			Size: pulumi.Int(hardware.Disk), FileFormat: pulumi.String("raw"),
		}},
		NetworkDevices: devices,
		Initialization: initialization,
	}
	if listing.ResourcePool != "" {
		args.PoolId = pulumi.String(listing.ResourcePool)
	}
	return args
}
