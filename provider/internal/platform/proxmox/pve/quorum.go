package pve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

const quorumAdvice = "bring more of its hosts back, or add a QDevice. " +
	"Only if the others are surely powered off, run `pvecm expected 1` on the host that is left"

// ErrNoQuorum means that Proxmox would stop a VM and erase its disks, but not change, start or delete it.
var ErrNoQuorum = errors.New("the Proxmox cluster has no quorum; " + quorumAdvice)

// ReadOnly says whether a change was refused because the Proxmox cluster has no quorum.
func ReadOnly(err error) bool {
	return errorContains(err, "no quorum") || errorContains(err, "/etc/pve/") && errorContains(err, "Permission denied")
}

// Inventory lists hosts, VMs, storages and pools. A host that is cut off from its cluster reports the others as
// offline. So without a majority or a quorum, it asks the other endpoints too, and keeps the most believable.
func (c *Client) Inventory(ctx context.Context) (*Inventory, error) {
	best, err := c.readInventory(ctx)
	if err != nil || best.hasMajority() && !best.ReadOnly {
		return best, err
	}
	current, err := c.Endpoint(ctx)
	if err != nil {
		return nil, err
	}
	var better *Client
	for _, endpoint := range c.login.Endpoints {
		if endpoint == current {
			continue
		}
		other := &Client{login: c.login, http: c.http}
		other.login.Endpoints = []string{endpoint}
		if seen, err := other.readInventory(ctx); err == nil && seen.outranks(best) {
			best, better = seen, other
		}
	}
	if better == nil {
		return best, nil
	}
	c.mutex.Lock()
	c.api, c.endpoint = better.api, better.endpoint
	c.mutex.Unlock()
	return c.readInventory(ctx)
}

func (i *Inventory) hostsOnline() int {
	return len(slices.DeleteFunc(slices.Collect(maps.Values(i.Online)), func(online bool) bool { return !online }))
}

func (i *Inventory) hasMajority() bool { return 2*i.hostsOnline() > len(i.Online) }

func (i *Inventory) outranks(other *Inventory) bool {
	if i.ReadOnly != other.ReadOnly {
		return other.ReadOnly
	}
	return i.hostsOnline() > other.hostsOnline()
}

// lacksQuorum asks the host that answers. Counting hosts is not enough, since a QDevice has a vote too.
//
// The preconditions of a migration can be read for any VMID that the login may migrate, and Proxmox checks the quorum
// before it looks for the VM. The cluster's status is only the second choice. Older tokens may not read it, and it
// stays out of date when the votes change but the members do not, as after `pvecm expected 1`.
func (c *Client) lacksQuorum(ctx context.Context, inventory *Inventory) bool {
	if inventory.hostsOnline() == len(inventory.Online) {
		return false
	}
	const anyVMID = 100
	ids := []int{anyVMID}
	for _, id := range slices.Sorted(maps.Keys(inventory.VMs)) {
		if inventory.VMs[id].Pool != "" { // The login may have its privileges only through a pool.
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		if err := c.get(ctx, fmt.Sprintf("/nodes/localhost/qemu/%d/migrate", id), nil, nil); !Forbidden(err) {
			return ReadOnly(err)
		}
	}
	var status []Config
	if err := c.get(ctx, "/cluster/status", nil, &status); err == nil {
		return slices.ContainsFunc(status, func(entry Config) bool { return entry["quorate"] == "0" })
	}
	return !inventory.hasMajority()
}

func (c *Client) requireQuorum(ctx context.Context) error {
	inventory, err := c.Inventory(ctx)
	if err == nil && inventory.ReadOnly {
		return ErrNoQuorum
	}
	return err
}
