package pve

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// Title is a stack's title to one VMID. A VM is the stack's only while its notes hold the title's mark.
type Title struct {
	// Owner is random, so that a twin of the stack has no title to its VMs.
	Owner string `json:"owner"`
	VMID  int    `json:"vmId"`
}

// Mark names the VMID too, since a clone made by hand inherits its source's notes.
func (t Title) Mark() string { return fmt.Sprintf("proxk3s/%s/%d/", t.Owner, t.VMID) }

// ParseMark is the inverse of Mark.
func ParseMark(mark string) (title Title) {
	if parts := strings.Split(mark, "/"); len(parts) > 2 {
		title.Owner = parts[1]
		title.VMID, _ = strconv.Atoi(parts[2])
	}
	return title
}

// Notes is the description to create the VM with.
func (t Title) Notes() string { return "Managed by Pulumi. Keep this line: " + t.Mark() }

// Standing is what has become of a title's VMID.
type Standing int

// The standings.
const (
	// Free means that no VM has the VMID.
	Free Standing = iota
	// Ours means that the VM bears the mark.
	Ours
	// Foreign means that it does not, or that the login may not look.
	Foreign
	// Busy means that it is being created or cloned, and has no notes yet.
	Busy
	// Offline means that its host is, so nothing more is known.
	Offline
)

// Holding is a title's VMID as it was found.
type Holding struct {
	Standing Standing
	// Hidden says of a Foreign one that the login may not look, so that it may well be ours.
	Hidden bool
	VM     VM
	Config Config
}

// Marked says whether the VM bears the mark of any stack.
func (h Holding) Marked() bool {
	return regexp.MustCompile(fmt.Sprintf(`proxk3s/\w+/%d/`, h.VM.ID)).MatchString(h.Config["description"])
}

// Occupant names the VM that has the VMID.
func (h Holding) Occupant() string {
	if h.Hidden || h.VM.Host == "" {
		return fmt.Sprintf("VM %d, which this login may not audit", h.VM.ID)
	}
	return strings.TrimSpace(fmt.Sprintf("VM %d %s", h.VM.ID, h.VM.Name)) + " on " + h.VM.Host
}

// Look finds what has become of a title's VMID.
func (c *Client) Look(ctx context.Context, inventory *Inventory, title Title) (Holding, error) {
	vm, listed := inventory.VMs[title.VMID]
	switch {
	case listed && vm.container:
		return Holding{Standing: Foreign, VM: vm}, nil
	case listed && !inventory.Online[vm.Host]:
		return Holding{Standing: Offline, VM: vm}, nil
	case listed:
		config, err := vm.Config(ctx)
		switch {
		case status(err) == 595: // The inventory lags behind a host's death.
			return Holding{Standing: Offline, VM: vm}, nil
		case says(err, "does not exist"): // It was deleted or migrated just now.
			return Holding{Standing: Busy, VM: vm}, nil
		case Forbidden(err):
			return Holding{Standing: Foreign, Hidden: true, VM: vm}, nil
		case err != nil:
			return Holding{}, err
		case strings.Contains(config["description"], title.Mark()):
			return Holding{Standing: Ours, VM: vm, Config: config}, nil
		case config["lock"] == "clone" || config["lock"] == "create" || config["lock"] == "destroyed":
			return Holding{Standing: Busy, VM: vm, Config: config}, nil
		}
		return Holding{Standing: Foreign, VM: vm, Config: config}, nil
	}
	free, err := c.free(ctx, title.VMID)
	if free {
		return Holding{Standing: Free, VM: VM{ID: title.VMID}}, nil
	}
	return Holding{Standing: Foreign, Hidden: true, VM: VM{ID: title.VMID}}, err
}

const (
	busyTimeout = 5 * time.Minute
	lockTimeout = 30 * time.Minute
)

// LookPatiently is Look, but waits until a Busy VM shows whose it is.
func (c *Client) LookPatiently(ctx context.Context, inventory *Inventory, title Title) (holding Holding, err error) {
	err = poll.Until(ctx, busyTimeout, func(ctx context.Context) error {
		if holding.Standing == Busy {
			inventory, err = c.Inventory(ctx)
		}
		if err == nil {
			holding, err = c.Look(ctx, inventory, title)
		}
		if err == nil && holding.Standing == Busy {
			return holding.locked()
		}
		return poll.Final(err)
	})
	return holding, err
}

func (h Holding) locked() error {
	return fmt.Errorf("%s is locked (%s); wait for its task, or if none runs, run `qm unlock %d` there",
		h.Occupant(), h.Config["lock"], h.VM.ID)
}

// Settle is Look once no task holds the VM's lock, be it a backup or a clone that an interrupted run left going.
func (c *Client) Settle(ctx context.Context, title Title) (holding Holding, err error) {
	err = poll.Until(ctx, lockTimeout, func(ctx context.Context) error {
		inventory, err := c.Inventory(ctx)
		if err == nil {
			holding, err = c.Look(ctx, inventory, title)
		}
		if err == nil && (holding.Standing == Busy || holding.Standing == Ours && holding.Config["lock"] != "") {
			return holding.locked()
		}
		return poll.Final(err)
	})
	return holding, err
}

// Own returns the title's VM, or says why it cannot be worked on.
func (c *Client) Own(ctx context.Context, title Title) (Holding, error) {
	holding, err := c.Settle(ctx, title)
	if err == nil && holding.Standing != Ours {
		err = holding.Obstacle(title)
	}
	return holding, err
}

// Obstacle says why a VM that is not Ours cannot be worked on.
func (h Holding) Obstacle(title Title) error {
	switch {
	case h.Standing == Free:
		return fmt.Errorf("VM %d is gone; run `pulumi up` again to make it anew", title.VMID)
	case h.Standing == Offline:
		return fmt.Errorf("VM %d is on %s, which is offline; bring that host back", title.VMID, h.VM.Host)
	case h.Hidden:
		return fmt.Errorf("VM %d exists, but this login may not see whose it is; "+
			"grant it VM.Audit on /vms/%[1]d, as in docs/proxmox.md", title.VMID)
	}
	return fmt.Errorf("%s is not this stack's, and was not touched; run `pulumi up` again, which says what to do", h.Occupant())
}
