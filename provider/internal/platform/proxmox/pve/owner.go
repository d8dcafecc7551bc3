package pve

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// OwnerRef is a stack's title to one VMID. A VM is the stack's only while its notes hold the title's mark.
type OwnerRef struct {
	// Owner is random, so that a twin of the stack has no title to its VMs.
	Owner string `json:"owner"`
	VMID  int    `json:"vmId"`
}

// Mark names the VMID too, since a clone made by hand inherits its source's notes.
func (t OwnerRef) Mark() string { return fmt.Sprintf("proxk3s/%s/%d/", t.Owner, t.VMID) }

// ParseMark is the inverse of Mark.
func ParseMark(mark string) (ref OwnerRef) {
	if parts := strings.Split(mark, "/"); len(parts) > 2 {
		ref.Owner = parts[1]
		ref.VMID, _ = strconv.Atoi(parts[2])
	}
	return ref
}

// Notes is the description to create the VM with.
func (t OwnerRef) Notes() string { return "Managed by Pulumi. Keep this line: " + t.Mark() }

// VMStatus is a title's VMID as it was found.
type VMStatus struct {
	Presence plan.Presence

	VM     VM
	Config Config
}

// Marked says whether the VM bears the mark of any stack.
func (h VMStatus) Marked() bool {
	return regexp.MustCompile(fmt.Sprintf(`proxk3s/\w+/%d/`, h.VM.ID)).MatchString(h.Config["description"])
}

// Description names the VM that has the VMID.
func (h VMStatus) Description() string {
	if h.Presence == plan.Hidden || h.VM.Host == "" {
		return fmt.Sprintf("VM %d, which this login may not audit", h.VM.ID)
	}
	return strings.TrimSpace(fmt.Sprintf("VM %d %s", h.VM.ID, h.VM.Name)) + " on " + h.VM.Host
}

// Look finds what has become of a title's VMID.
func (c *Client) Look(ctx context.Context, inventory *Inventory, ref OwnerRef) (VMStatus, error) {
	vm, listed := inventory.VMs[ref.VMID]
	switch {
	case listed && vm.container:
		return VMStatus{Presence: plan.Foreign, VM: vm}, nil
	case listed && !inventory.Online[vm.Host]:
		return VMStatus{Presence: plan.HostOffline, VM: vm}, nil
	case listed:
		config, err := vm.Config(ctx)
		switch {
		case status(err) == 595: // The inventory lags behind a host's death.
			return VMStatus{Presence: plan.HostOffline, VM: vm}, nil
		case says(err, "does not exist"): // It was deleted or migrated just now.
			return VMStatus{Presence: plan.Locked, VM: vm}, nil
		case Forbidden(err):
			return VMStatus{Presence: plan.Hidden, VM: vm}, nil
		case err != nil:
			return VMStatus{}, err
		case strings.Contains(config["description"], ref.Mark()):
			return VMStatus{Presence: plan.Owned, VM: vm, Config: config}, nil
		case config["lock"] == "clone" || config["lock"] == "create" || config["lock"] == "destroyed":
			return VMStatus{Presence: plan.Locked, VM: vm, Config: config}, nil
		}
		return VMStatus{Presence: plan.Foreign, VM: vm, Config: config}, nil
	}
	free, err := c.free(ctx, ref.VMID)
	if free {
		return VMStatus{Presence: plan.Absent, VM: VM{ID: ref.VMID}}, nil
	}
	return VMStatus{Presence: plan.Hidden, VM: VM{ID: ref.VMID}}, err
}

const (
	busyTimeout = 5 * time.Minute
	lockTimeout = 30 * time.Minute
)

// LookAndWait is Look, but waits until a Busy VM shows whose it is.
func (c *Client) LookAndWait(ctx context.Context, inventory *Inventory, ref OwnerRef) (vm VMStatus, err error) {
	err = poll.Until(ctx, busyTimeout, func(ctx context.Context) error {
		if vm.Presence == plan.Locked {
			inventory, err = c.Inventory(ctx)
		}
		if err == nil {
			vm, err = c.Look(ctx, inventory, ref)
		}
		if err == nil && vm.Presence == plan.Locked {
			return vm.locked()
		}
		return poll.Final(err)
	})
	return vm, err
}

func (h VMStatus) locked() error {
	return fmt.Errorf("%s is locked (%s); wait for its task, or if none runs, run `qm unlock %d` there",
		h.Description(), h.Config["lock"], h.VM.ID)
}

// WaitUnlocked is Look once no task holds the VM's lock, be it a backup or a clone that an interrupted run left going.
func (c *Client) WaitUnlocked(ctx context.Context, ref OwnerRef) (vm VMStatus, err error) {
	err = poll.Until(ctx, lockTimeout, func(ctx context.Context) error {
		inventory, err := c.Inventory(ctx)
		if err == nil {
			vm, err = c.Look(ctx, inventory, ref)
		}
		if err == nil && (vm.Presence == plan.Locked || vm.Presence == plan.Owned && vm.Config["lock"] != "") {
			return vm.locked()
		}
		return poll.Final(err)
	})
	return vm, err
}

// RequireOwned returns the title's VM, or says why it cannot be worked on.
func (c *Client) RequireOwned(ctx context.Context, ref OwnerRef) (VMStatus, error) {
	vm, err := c.WaitUnlocked(ctx, ref)
	if err == nil && vm.Presence != plan.Owned {
		err = vm.Obstacle(ref)
	}
	return vm, err
}

// Obstacle says why a VM that is not Ours cannot be worked on.
func (h VMStatus) Obstacle(ref OwnerRef) error {
	switch {
	case h.Presence == plan.Absent:
		return fmt.Errorf("VM %d is gone; run `pulumi up` again to make it again", ref.VMID)
	case h.Presence == plan.HostOffline:
		return fmt.Errorf("VM %d is on %s, which is offline; bring that host back", ref.VMID, h.VM.Host)
	case h.Presence == plan.Hidden:
		return fmt.Errorf("VM %d exists, but this login may not see whose it is; "+
			"grant it VM.Audit on /vms/%[1]d, as in docs/proxmox.md", ref.VMID)
	}
	return fmt.Errorf("%s is not this stack's, and was not touched; run `pulumi up` again, which says what to do",
		h.Description())
}
