package proxmox

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// This file corrects what a clone gets from a template that was made by hand, or from the ProxmoxVE provider.

// cloneChanges returns the corrections to a clone that has not booted yet.
func cloneChanges(config pve.Config, source Source) pve.Params {
	c := changes{config: config, params: pve.Params{}}
	// Otherwise cloud-init upgrades all packages, on all nodes at once, and again after each change of the network.
	c.put("ciupgrade", "0", "1")
	// The template's password would open the console of every node. vcpus would hide cores, or exceed them.
	c.remove("cipassword", "vcpus")
	// The provider sets the weight that was the default under cgroup v1. That is ten times today's default.
	if config["cpuunits"] == "1024" {
		c.remove("cpuunits")
	}
	// Hot-plugged memory needs NUMA, which the provider turns off, and a guest that brings it online.
	features := strings.Split(config["hotplug"], ",")
	if slices.Contains(features, "memory") {
		features = slices.DeleteFunc(features, func(feature string) bool { return feature == "memory" })
		c.params["hotplug"] = cmp.Or(strings.Join(features, ","), "0")
	}
	// The provider replaces the NICs.
	for i := range maxNICs {
		if nic := fmt.Sprint("net", i); source.Firewall && config[nic] != "" {
			c.set(nic, "model", pve.Options{"firewall": "1"})
		}
	}
	return c.done()
}

// cloudInitSlot is out of the way of the CSI driver, which counts up from scsi1.
const cloudInitSlot = "scsi29"

// placeCloudInit moves the cloud-init drive of a q35 machine that is off to the SCSI bus. There an IDE slot is really
// AHCI, for which some cloud kernels have no driver.
func placeCloudInit(ctx context.Context, ref pve.OwnerRef) error {
	o, err := load(ctx, ref)
	if err != nil || !strings.Contains(o.Config["machine"], "q35") ||
		!strings.HasPrefix(o.Config["scsihw"], "virtio-scsi") {
		return err
	}
	old := o.Config.CloudInit()
	if strings.HasPrefix(old, "scsi") || o.Config[cloudInitSlot] != "" || o.Config.Protected() {
		return nil
	}
	if running, err := o.VM.Running(ctx); err != nil || running {
		return err
	}
	if old != "" { // A new drive cannot be added in the same write that removes the old one.
		if err := o.VM.Configure(ctx, pve.Params{"delete": old}); err != nil {
			return err
		}
	}
	boot, _ := o.systemDisk()
	return o.VM.Configure(ctx, pve.Params{cloudInitSlot: boot.Datastore + ":cloudinit"})
}

//go:embed machine_id.sh
var machineIDScript ssh.Script

// ownMachineID replaces a machine-id that came with the disk. Clones that share one also share their DHCP lease.
// find looks for the guest's address again.
func (p bootParams) ownMachineID(
	ctx context.Context, vm pve.VM, session *ssh.Session, find func(context.Context) error,
) error {
	replaced, err := session.Run(ctx, p.Timeout, machineIDScript, nil)
	if err != nil || replaced == "" {
		return err
	}
	session.Close()
	if err := vm.Restart(ctx); err != nil {
		return err
	}
	return guest.AwaitBoot(ctx, session, p.Timeout, find)
}
