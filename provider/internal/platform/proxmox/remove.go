package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

var errAnotherNode = errors.New("it is another node's")

// checkRemoval checks a VM that has the stack's mark, before it is stopped and deleted. It refuses another node's VM,
// and a VM with disks that the stack did not create. node is empty for a claim from 0.1.0.
func checkRemoval(ctx context.Context, o ownedVM, node string) error {
	if o.note != nil && node != "" && o.note.Node != node {
		return errAnotherNode
	}
	// A disk that could not be hot-plugged is only pending.
	next, err := o.VM.NextConfig(ctx)
	if err != nil {
		return err
	}
	disks := o.otherDisks()
	o.Config = next
	disks = slices.Compact(slices.Sorted(slices.Values(append(disks, o.otherDisks()...))))
	if len(disks) > 0 {
		return fmt.Errorf("%s would be deleted with disks that the stack did not make: %s; "+
			"shut it down and give each to another VM, with `qm disk move %d DISK --target-vmid OTHER`",
			o.Description(), strings.Join(disks, ", "), o.VM.ID)
	}
	return nil
}

// checkDelete lists all that would keep these nodes' VMs from being deleted, and changes nothing.
func checkDelete(ctx context.Context, owner string, nodes map[string]int) error {
	client := pve.From(ctx)
	inventory, err := client.Inventory(ctx)
	if err != nil {
		return err
	}
	var refusals []error
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		ref := pve.OwnerRef{Owner: owner, VMID: nodes[name]}
		found, err := client.Status(ctx, inventory, ref)
		if err == nil && found.Presence == plan.Owned {
			err = checkRemoval(ctx, asOwned(ref, found), name)
		}
		if !errors.Is(err, errAnotherNode) {
			refusals = append(refusals, err, found.CheckDelete(ref))
		}
	}
	return errors.Join(refusals...)
}

// remove deletes the VM of a claim that is removed from the stack.
func remove(ctx context.Context, last claimRecord) error {
	ref := last.Spec.ref()
	left, err := pve.From(ctx).DeleteIf(ctx, ref, true, func(found pve.VMStatus) error {
		return checkRemoval(ctx, asOwned(ref, found), last.Spec.Record.Node)
	})
	if errors.Is(err, errAnotherNode) {
		resource.Warn(ctx, "%s is %s, not %s, and was spared", left.Description(), readNote(ref, left.Config).Node,
			last.Spec.Record.Node)
		return nil
	}
	if err := reportDeletion(ctx, ref, left, err); err != nil {
		return err
	}
	if last.Spec.HasDataDisks && left.Presence == plan.Absent {
		if err := dropHelper(ctx, keeperOf(ref)); err != nil {
			return err
		}
	}
	return dropLeftovers(ctx, last)
}

// DeleteVM deletes the VM that ref identifies.
// It is not an error if the VM is gone, is on an offline host, or belongs to somebody else.
func DeleteVM(ctx context.Context, ref pve.OwnerRef) error {
	left, err := pve.From(ctx).Delete(ctx, ref, true)
	return reportDeletion(ctx, ref, left, err)
}

// reportDeletion returns the error of a deletion, or warns about a VM that it left.
func reportDeletion(ctx context.Context, ref pve.OwnerRef, left pve.VMStatus, err error) error {
	switch {
	case errors.Is(err, pve.ErrClonesOffline):
		resource.Warn(ctx, "%s is left behind, as %v; delete it after those", left.Description(), err)
	case err != nil:
		return fmt.Errorf("VM %d was not deleted: %w", ref.VMID, err)
	case left.Presence == plan.HostOffline && left.VM.Template:
		resource.Warn(ctx, "%s is left behind, as that host is offline", left.Description())
	case left.Presence == plan.HostOffline:
		resource.Warn(ctx, "%s is left behind with its disks, as that host is offline; when the host is back, "+
			"`qm set %d --onboot 0; qm shutdown %[2]d` there keeps it off", left.Description(), ref.VMID)
	case left.Presence == plan.Foreign:
		resource.Warn(ctx, "%s is not this stack's, and was spared", left.Description())
	}
	return nil
}

// deleteUnused deletes a VM whose record proves that it holds nothing, to make room for the VM that want describes.
func deleteUnused(
	ctx context.Context, ref pve.OwnerRef, erasure state.Erasure, want state.MachineRecord,
) (pve.VMStatus, error) {
	return pve.From(ctx).DeleteIf(ctx, ref, false, func(found pve.VMStatus) error {
		o := asOwned(ref, found)
		if erase, _ := erasure.Confirm(o.note.record(), want); !erase || !o.note.record().NeverUsed() {
			return state.ErrChanged
		}
		resource.Progress(ctx, "deleting VM %d, which was never in use", ref.VMID)
		return checkRemoval(ctx, o, want.Node)
	})
}

// releaseOldVMID frees the previous VMID of a node that now has another. It refuses if the VM there was ever in use.
func releaseOldVMID(ctx context.Context, last claimRecord, want state.MachineRecord) error {
	ref := last.Spec.ref()
	left, err := deleteUnused(ctx, ref, state.EraseUnused, want)
	if errors.Is(err, state.ErrChanged) {
		return fmt.Errorf("%s may hold its data, and was not touched; give it VMID %d again",
			left.Description(), ref.VMID)
	}
	if err := reportDeletion(ctx, ref, left, err); err != nil {
		return err
	}
	return dropLeftovers(ctx, last)
}

// dropLeftovers deletes what an interrupted run may have left beside a VM that is gone.
func dropLeftovers(ctx context.Context, last claimRecord) error {
	ref := last.Spec.ref()
	return errors.Join(dropHelper(ctx, donorOf(ref)), dropImage(ctx, last.Status.ImageStore, ref))
}

// dropHelper deletes a keeper or a donor. Any other VM at that VMID is left alone.
func dropHelper(ctx context.Context, ref pve.OwnerRef) error {
	client := pve.From(ctx)
	if taken, err := client.Taken(ctx, ref.VMID); err != nil || !taken {
		return err
	}
	left, err := client.DeleteIf(ctx, ref, true, func(found pve.VMStatus) error {
		if !isHelper(found.Config) {
			return errAnotherNode
		}
		return nil
	})
	if left.Presence == plan.Hidden || errors.Is(err, errAnotherNode) {
		return nil
	}
	return err
}
