package proxmox

import (
	"context"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Drift implements platform.DriftDetector.
func (d *Driver) Drift(
	ctx context.Context, record plan.NodeRecord, machine plan.Machine,
) (plan.Machine, string, error) {
	vm := d.connection.Inventory.VMs[record.Placement.VMID]
	running, err := vm.Running(ctx) // The inventory may not show yet that a VM has stopped.
	if err != nil {
		return machine, "", err
	}
	machine.Stopped = !running
	has, err := vm.Config(ctx)
	if err != nil || record.Boot == nil {
		return machine, "", err
	}
	return machine, describeDrift(has, record.Boot.Hardware), nil
}

// describeDrift names the keys in which a VM differs from the hardware that it should have, or returns "".
func describeDrift(has pve.Config, want state.Hardware) string {
	keys := changedKeys(Changes(has, want, want))
	if len(keys) == 0 {
		return ""
	}
	return strings.Join(keys, ", ") + " changed in Proxmox"
}
