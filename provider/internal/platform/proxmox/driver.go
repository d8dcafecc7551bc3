// Package proxmox makes VMs on Proxmox VE. Each VM is three resources:
//
//   - a ProxmoxClaim, which keeps the record in the VM's notes. Nothing else swaps its boot disk or deletes it.
//   - a ProxmoxVE VirtualMachine, which clones the template. A VM without a template has a ProxmoxVm instead.
//   - a ProxmoxBoot, which sets the hardware, starts the VM and pins its host key.
//
// This is the only package that imports the ProxmoxVE SDK. Package pve is the client of Proxmox's API.
package proxmox

import (
	"context"
	"sync"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Resources implements platform.Platform.
func (Platform) Resources() []resource.AnyType {
	return []resource.AnyType{claim, createVM, bootVM, destroyCheck}
}

// AddFootprint implements platform.Platform.
func (Platform) AddFootprint(_ spec.Stack, n config.Node, footprint *state.Footprint) {
	footprint.AddVMID(n.VMID)
}

// NewDriver implements platform.Platform.
func (Platform) NewDriver(stack spec.Stack, getenv func(string) string) platform.Driver {
	return &Driver{stack: stack, Login: WithEnvironment(stack.Proxmox, getenv)}
}

// Driver works with Proxmox during one run.
type Driver struct {
	Platform
	// Login is the stack's proxmox section, with what the environment adds to it.
	Login spec.Proxmox

	stack      spec.Stack
	connect    sync.Once
	connection pve.Connection
	err        error
	checks     []pendingCheck
}

// DriverIn finds Proxmox's driver, for what exists only on Proxmox, such as templates.
func DriverIn(drivers platform.Drivers) *Driver { return drivers.Of(spec.PlatformProxmox).(*Driver) }

// Connect logs in and reads the inventory. It does that only once in a run.
func (d *Driver) Connect(ctx context.Context) (pve.Connection, error) {
	d.connect.Do(func() { d.connection, d.err = pve.Connect(ctx, d.Login) })
	return d.connection, d.err
}

// UseConnection makes the driver use a connection that the caller has made.
func (d *Driver) UseConnection(connection pve.Connection) {
	d.connect.Do(func() { d.connection = connection })
}

// Recorded implements platform.Driver.
func (*Driver) Recorded(prior *state.Prior) []string { return claim.Names(prior) }

// Load implements platform.Driver.
func (*Driver) Load(prior *state.Prior, name string, record *plan.NodeRecord) {
	if last := claim.Last(prior, name); last != nil {
		record.Placement = &last.Spec.Placement
	}
	platform.LoadBoot(record, bootVM.Last(prior, name))
	record.Cloned = state.Outputs[cloneRecord](prior, cloneToken, name).usable()
}

// Observe implements platform.Driver. It connects only if the component has a VM on Proxmox.
func (d *Driver) Observe(ctx context.Context, c platform.Component, facts *plan.Facts) error {
	if len(c.Names) == 0 {
		return nil
	}
	connection, err := d.Connect(ctx)
	if err != nil {
		return err
	}
	for host, online := range connection.Inventory.Online {
		facts.Offline[host] = !online
	}
	ids, leased := vmIDs(c, facts.Records)
	vms, strays, err := observeVMs(ctx, connection, c.Owner, ids)
	facts.Strays = append(facts.Strays, strays...)
	for id, vm := range vms {
		facts.Observed[plan.RefTo("", spec.PlatformProxmox, id)] = vm
	}
	for name, id := range leased {
		if vms[id].Presence == plan.Owned && !vms[id].Stopped {
			facts.Leases[name] = readLease(ctx, connection, id)
		}
	}
	return err
}

// vmIDs lists the VMIDs that are declared or recorded. leased has the VMID of each node that uses DHCP, by name.
func vmIDs(c platform.Component, records map[string]plan.NodeRecord) (ids []int, leased map[string]int) {
	leased = map[string]int{}
	for _, n := range c.Declared {
		ids = append(ids, n.VMID)
		if n.Address == spec.DHCP && n.ISO == "" {
			leased[n.Name] = n.VMID
		}
	}
	for name, was := range records {
		if was.Placement == nil || was.Placement.VMID == 0 {
			continue
		}
		ids = append(ids, was.Placement.VMID)
		if was.Leased() {
			leased[name] = was.Placement.VMID
		} else if was.Boot != nil {
			delete(leased, name) // It keeps its static address until the edit is applied.
		}
	}
	return ids, leased
}

// HostKey implements platform.Driver. It asks the VM's guest agent.
func (d *Driver) HostKey(
	ctx context.Context, _ platform.Component, _ string, record plan.NodeRecord, vm plan.Machine,
) string {
	listed, found := d.connection.Inventory.VMs[record.Placement.VMID]
	if vm.Stopped || !found {
		return ""
	}
	return readHostKey(ctx, listed)
}

// Preflight implements platform.Driver.
func (d *Driver) Preflight(ctx context.Context, nodes []*plan.Node, templatesPending bool, problems *spec.Problems) {
	preflight(ctx, d.connection, d.stack, nodes, templatesPending, problems)
}

// Keep implements platform.Driver.
func (*Driver) Keep(scope *resource.Scope, prior *state.Prior, name string, after pulumi.Resource) {
	claim.Keep(scope, prior, name, after)
}
