package vm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

var errAnotherNode = errors.New("it is another node's")

// checkRemoval is for a VM that bears the mark, before it is stopped. node is empty in a claim of 0.1.0.
func checkRemoval(ctx context.Context, o own, node string) error {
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
		return fmt.Errorf("%s would take along what the stack did not make: %s; shut it down and give each to another VM, "+
			"with `qm disk move %d DISK --target-vmid OTHER`", o.Occupant(), strings.Join(disks, ", "), o.VM.ID)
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
		title := pve.Title{Owner: owner, VMID: nodes[name]}
		held, err := client.Look(ctx, inventory, title)
		if err == nil && held.Standing == pve.Ours {
			err = checkRemoval(ctx, asOwn(title, held), name)
		}
		if !errors.Is(err, errAnotherNode) {
			refusals = append(refusals, err, held.CheckDelete(title))
		}
	}
	return errors.Join(refusals...)
}

// remove deletes the VM of a claim that leaves the stack.
func remove(ctx context.Context, last claimRecord) error {
	title := last.Want.title()
	left, err := pve.From(ctx).DeleteIf(ctx, title, true, func(held pve.Holding) error {
		return checkRemoval(ctx, asOwn(title, held), last.Want.Record.Node)
	})
	if errors.Is(err, errAnotherNode) {
		step.Warn(ctx, "%s is %s, not %s, and was spared", left.Occupant(), readNote(title, left.Config).Node, last.Want.Record.Node)
		return nil
	}
	if err := report(ctx, title, left, err); err != nil {
		return err
	}
	if last.Want.Keeps && left.Standing == pve.Free {
		if err := dropHelper(ctx, keeperOf(title)); err != nil {
			return err
		}
	}
	return dropLeftovers(ctx, last)
}

// Release deletes a title's VM. One that is gone, on an offline host or somebody else's holds nothing up.
func Release(ctx context.Context, title pve.Title) error {
	left, err := pve.From(ctx).Delete(ctx, title, true)
	return report(ctx, title, left, err)
}

// report says what a deletion left.
func report(ctx context.Context, title pve.Title, left pve.Holding, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("VM %d was not deleted: %w", title.VMID, err)
	case left.Standing == pve.Offline:
		step.Warn(ctx, "%s is left behind with its disks, as that host is offline; when the host is back, "+
			"`qm set %d --onboot 0; qm shutdown %[2]d` there keeps it off", left.Occupant(), title.VMID)
	case left.Standing == pve.Foreign:
		step.Warn(ctx, "%s is not this stack's, and was spared", left.Occupant())
	}
	return nil
}

// discard deletes a VM whose record proves that it holds nothing, to make way for the one that want describes.
func discard(ctx context.Context, title pve.Title, erasure plan.Erasure, want plan.Record) (pve.Holding, error) {
	return pve.From(ctx).DeleteIf(ctx, title, false, func(held pve.Holding) error {
		o := asOwn(title, held)
		if erase, _ := erasure.Confirm(o.note.record(), want); !erase || !o.note.record().NeverUsed() {
			return plan.ErrChanged
		}
		step.Status(ctx, "deleting VM %d, which was never in use", title.VMID)
		return checkRemoval(ctx, o, want.Node)
	})
}

// abandon gives up the VMID of a node that never came about there, and now has another.
func abandon(ctx context.Context, last claimRecord, want plan.Record) error {
	title := last.Want.title()
	left, err := discard(ctx, title, plan.Unused, want)
	if errors.Is(err, plan.ErrChanged) {
		return fmt.Errorf("%s may hold its data, and was not touched; give it VMID %d again", left.Occupant(), title.VMID)
	}
	if err := report(ctx, title, left, err); err != nil {
		return err
	}
	return dropLeftovers(ctx, last)
}

// dropLeftovers deletes what an interrupted run may have left beside a VM that is gone.
func dropLeftovers(ctx context.Context, last claimRecord) error {
	title := last.Want.title()
	return errors.Join(dropHelper(ctx, donorOf(title)), dropImage(ctx, last.Got.ImageStore, title))
}

// dropHelper deletes a keeper or a donor. Whatever else has such a VMID is no concern of the stack's.
func dropHelper(ctx context.Context, title pve.Title) error {
	client := pve.From(ctx)
	if taken, err := client.Taken(ctx, title.VMID); err != nil || !taken {
		return err
	}
	left, err := client.DeleteIf(ctx, title, true, func(held pve.Holding) error {
		if !isHelper(held.Config) {
			return errAnotherNode
		}
		return nil
	})
	if left.Hidden || errors.Is(err, errAnotherNode) {
		return nil
	}
	return err
}
