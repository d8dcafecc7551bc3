package proxmox

import (
	"context"
	"fmt"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
)

// preflightRebuild finds what Proxmox would refuse during a rebuild, before the node has left its cluster.
func preflightRebuild(ctx context.Context, conn pve.Connection, n *plan.Node, request Request) error {
	ctx, ref := pve.WithClient(ctx, conn.Client), pve.ParseMark(n.Machine.Mark)
	found, err := conn.Client.Status(ctx, conn.Inventory, ref)
	if err != nil || found.Presence != plan.Owned {
		return err
	}
	if creates(n) {
		return found.CheckDelete(ref)
	}
	// checkRequest reports a missing template.
	// If the template is still to be built, it will have its disk in this slot.
	source := Source{Disk: firstSlot}
	if request.Template != 0 {
		if found, err := findSource(ctx, conn.Inventory, request); err == nil {
			source = found
		}
	}
	if err := checkRebuild(ctx, asOwned(ref, found), source); err != nil {
		return err
	}

	donor := donorOf(ref)
	found, err = conn.Client.Status(ctx, conn.Inventory, donor)
	if err != nil {
		return err
	}
	switch found.Presence {
	case plan.HostOffline, plan.Hidden:
		return fmt.Errorf("its new disk is made in VM %d: %w", donor.VMID, found.NotOwnedError(donor))
	case plan.Foreign:
		return fmt.Errorf("its new disk is made under the VMID of %s; "+
			"copy that VM with `qm clone %d NEWID --full`, and then delete it",
			found.Description(), donor.VMID)
	}
	path := fmt.Sprint("/vms/", donor.VMID)
	if conn.DefaultPool != "" {
		path = "/pool/" + conn.DefaultPool
	}
	missing, err := conn.Client.MissingPrivileges(ctx, path, []string{"VM.Allocate", "VM.Audit", "VM.Config.Disk"})
	if len(missing) > 0 {
		err = fmt.Errorf("its new disk is made in VM %d, and this login lacks %s on %s; "+
			"grant the role for VMs there, as in docs/proxmox.md",
			donor.VMID, strings.Join(missing, ", "), path)
	}
	return err
}

// checkRebuild refuses a rebuild in which the disks could be swapped, but the old disk could not be deleted.
func checkRebuild(ctx context.Context, o ownedVM, source Source) error {
	if o.Config.Protected() {
		return fmt.Errorf("its VM is protected; if its boot disk may go, run `qm set %d --protection 0`, "+
			"and otherwise put rebuild back", o.VM.ID)
	}
	snapshots, err := o.VM.Snapshots(ctx)
	if err != nil {
		return err
	}
	if len(snapshots) > 0 {
		return fmt.Errorf("its VM's snapshots hold its boot disk: %s; put rebuild back, or save each with "+
			"`qm clone %d NEWID --full --snapname NAME`, and once that has worked run `qm delsnapshot %[2]d NAME`",
			strings.Join(snapshots, ", "), o.VM.ID)
	}
	return checkSlots(o, source)
}

// checkSlots refuses a new disk that would take the slot of a disk that must stay.
func checkSlots(o ownedVM, source Source) error {
	for _, slot := range append([]string{source.Disk}, source.Disks...) {
		if isDisk(o.Config, slot) && !o.isSystem(slot) {
			return fmt.Errorf(
				"its template has a disk in %s, where VM %d has %s; detach that, and attach it in another slot",
				slot, o.VM.ID, o.Config.Volume(slot))
		}
	}
	return nil
}

func isDisk(config pve.Config, slot string) bool {
	return config[slot] != "" && config.Options(slot, "file")["media"] != "cdrom"
}
