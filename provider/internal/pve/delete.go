package pve

import (
	"context"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// CheckDelete fails on a VM that would be stopped in vain, or forgotten though it may be the title's.
func (h Holding) CheckDelete(title Title) error {
	switch {
	case h.Hidden:
		return h.Obstacle(title)
	case h.Standing == Ours && h.Config.Protected():
		return fmt.Errorf("%s is protected in Proxmox; if all its disks may go, run `qm set %d --protection 0`", h.Occupant(), title.VMID)
	}
	return nil
}

// Vacate deletes the title's VM, and fails unless the VMID is free afterwards.
func (c *Client) Vacate(ctx context.Context, title Title) error {
	holding, err := c.Delete(ctx, title, false)
	if err == nil && holding.Standing != Free {
		err = holding.Obstacle(title)
	}
	return err
}

// Delete deletes the title's VM with its disks, if it is ours and can be reached. It returns what is left.
// Unless it is for good, the VMID stays in Proxmox's backup jobs, for the VM that will have it next.
func (c *Client) Delete(ctx context.Context, title Title, forGood bool) (Holding, error) {
	return c.DeleteIf(ctx, title, forGood, func(Holding) error { return nil })
}

// DeleteIf is Delete for a VM that passes a check, which is made before it is stopped.
func (c *Client) DeleteIf(ctx context.Context, title Title, forGood bool, check func(Holding) error) (holding Holding, err error) {
	// A task left going by an interrupted run may start or move the VM between these requests.
	tries := 0
	err = poll.Until(ctx, taskTimeout, func(ctx context.Context) error {
		var err error
		if holding, err = c.Settle(ctx, title); err != nil {
			return poll.Final(err)
		}
		if holding.Standing == Ours {
			err = check(holding)
		}
		if err == nil {
			err = holding.CheckDelete(title)
		}
		if err != nil || holding.Standing != Ours {
			return poll.Final(err)
		}
		if !holding.Config.IsTemplate() {
			err = holding.VM.powerOff(ctx, "stop", nil)
		}
		if err == nil {
			err = holding.VM.destroy(ctx, forGood)
		}
		if !forGood && (says(err, "purge parameter") || says(err, "replication")) {
			forGood = true // Proxmox deletes a VM under HA or replication no other way.
			return err
		}
		if tries++; tries < 3 && (says(err, "is running") || says(err, "is locked") || says(err, "does not exist")) {
			return err
		}
		if says(err, "linked clone") {
			err = fmt.Errorf("%w; keep it, or give the linked clones of template %d disks of their own, "+
				"with `qm disk move VMID DISK OTHER-STORAGE --delete`", err, title.VMID)
		}
		if err == nil {
			holding = Holding{Standing: Free}
		}
		return poll.Final(err)
	})
	return holding, err
}
