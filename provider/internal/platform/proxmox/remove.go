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

// checkRemoval is for a VM that bears the mark, before it is stopped. node is empty in a claim of 0.1.0.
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
		return fmt.Errorf(
			"%s would take along what the stack did not make: %s; shut it down and give each to another VM, "+
				"with `qm disk move %d DISK --target-vmid OTHER`", o.Description(), strings.Join(disks, ", "), o.VM.ID)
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
		found, err := client.Look(ctx, inventory, ref)
		if err == nil && found.Presence == plan.Owned {
			err = checkRemoval(ctx, asOwned(ref, found), name)
		}
		if !errors.Is(err, errAnotherNode) {
			refusals = append(refusals, err, found.CheckDelete(ref))
		}
	}
	return errors.Join(refusals...)
}

// remove deletes the VM of a claim that leaves the stack.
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
	if err := report(ctx, ref, left, err); err != nil {
		return err
	}
	if last.Spec.Keeps && left.Presence == plan.Absent {
		if err := dropHelper(ctx, keeperOf(ref)); err != nil {
			return err
		}
	}
	return dropLeftovers(ctx, last)
}

// Release deletes a title's VM. One that is gone, on an offline host or somebody else's holds nothing up.
func Release(ctx context.Context, ref pve.OwnerRef) error {
	left, err := pve.From(ctx).Delete(ctx, ref, true)
	return report(ctx, ref, left, err)
}

// report says what a deletion left.
func report(ctx context.Context, ref pve.OwnerRef, left pve.VMStatus, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("VM %d was not deleted: %w", ref.VMID, err)
	case left.Presence == plan.HostOffline:
		resource.Warn(ctx, "%s is left behind with its disks, as that host is offline; when the host is back, "+
			"`qm set %d --onboot 0; qm shutdown %[2]d` there keeps it off", left.Description(), ref.VMID)
	case left.Presence == plan.Foreign:
		resource.Warn(ctx, "%s is not this stack's, and was spared", left.Description())
	}
	return nil
}

// discard deletes a VM whose record proves that it holds nothing, to make way for the one that want describes.
func discard(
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

// abandon gives up the VMID of a node that never came about there, and now has another.
func abandon(ctx context.Context, last claimRecord, want state.MachineRecord) error {
	ref := last.Spec.ref()
	left, err := discard(ctx, ref, state.EraseUnused, want)
	if errors.Is(err, state.ErrChanged) {
		return fmt.Errorf("%s may hold its data, and was not touched; give it VMID %d again",
			left.Description(), ref.VMID)
	}
	if err := report(ctx, ref, left, err); err != nil {
		return err
	}
	return dropLeftovers(ctx, last)
}

// dropLeftovers deletes what an interrupted run may have left beside a VM that is gone.
func dropLeftovers(ctx context.Context, last claimRecord) error {
	ref := last.Spec.ref()
	return errors.Join(dropHelper(ctx, donorOf(ref)), dropImage(ctx, last.Status.ImageStore, ref))
}

// dropHelper deletes a keeper or a donor. Whatever else has such a VMID is no concern of the stack's.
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
