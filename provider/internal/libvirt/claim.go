package libvirt

import (
	"context"
	"fmt"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type claimWant struct {
	Title virsh.Title `json:"title"`
	Slot  plan.Slot   `json:"slot"`
	// Host is kept for the day that it is no longer in the stack file, and so are the Serials of the data disks.
	Host    spec.Libvirt `json:"host"`
	Serials []string     `json:"serials,omitempty"`
	Record  *plan.Record `json:"record,omitempty"`
}

type claimUsing struct {
	guest.Belief
	// Former is where the node's domain is, if it is to be made on another host.
	Former *claimWant `json:"former,omitempty"`
}

// claim is recorded before its domain exists, so that no interruption can leave one that state does not know of.
// It keeps the record of a domain whose boot disk stays.
var claim = step.Kind[claimWant, claimUsing, step.None]{
	Name:   "DomainClaim",
	Sealed: []string{"host"},
	Run: func(ctx context.Context, _ *step.Record[claimWant, step.None], want claimWant, using claimUsing) (step.None, error) {
		var err error
		if using.Former != nil {
			want, err = *using.Former, using.Former.abandon(ctx, using.Belief)
		} else if using.Seen && !using.Fresh {
			err = want.note(ctx, using.Belief)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", occupant(want.Title.Name, want.Slot.Host), err)
		}
		return step.None{}, err
	},
	Delete: func(ctx context.Context, last step.Record[claimWant, step.None]) error {
		c := last.Want
		err := c.release(ctx)
		if offline(ctx, err) {
			step.Warn(ctx, "domain %s is left behind on %s: %v; when that is back, %s", c.Title.Name, c.Slot.Host, err, c.Title.Remedy())
			return nil
		}
		return err
	},
}

func (c claimWant) note(ctx context.Context, belief guest.Belief) error {
	host, hangUp := connect(c.Slot.Host, c.Host)
	defer hangUp()
	found, err := host.Find(ctx, c.Title)
	if err != nil {
		return err
	}
	record, _, err := decide(belief, found)
	if err != nil {
		return err
	}
	return host.Note(ctx, c.Title, guest.EncodeRecord(record))
}

// abandon deletes a domain that never got as far as being used. Any other would take its data disks with it.
func (c claimWant) abandon(ctx context.Context, belief guest.Belief) error {
	host, hangUp := connect(c.Slot.Host, c.Host)
	defer hangUp()
	found, err := host.Find(ctx, c.Title)
	if err != nil {
		return err
	}
	if found.Standing == virsh.Ours {
		record := guest.DecodeRecord(found.Record)
		if erase, _ := belief.Erasure.Confirm(record, belief.Record); !erase || !record.NeverUsed() {
			return fmt.Errorf("it has been in use, and stays where it is; set its host to %s", c.Slot.Host)
		}
	}
	return c.release(ctx)
}

func (c claimWant) release(ctx context.Context) error {
	host, hangUp := connect(c.Slot.Host, c.Host)
	defer hangUp()
	found, err := host.Find(ctx, c.Title)
	if err != nil {
		return err
	}
	if record := guest.DecodeRecord(found.Record); found.Standing == virsh.Foreign || record != nil && record.Node != c.Title.Name {
		step.Warn(ctx, "domain %s on %s is not this stack's node of that name, and was spared", c.Title.Name, c.Slot.Host)
		return nil
	}
	spared, err := host.Delete(ctx, c.Title, c.Serials)
	if err != nil {
		return err
	}
	if len(spared) > 0 {
		step.Warn(ctx, "of domain %s on %s, these disks were kept: %s", c.Title.Name, c.Slot.Host, strings.Join(spared, ", "))
	}
	if c.Slot.Datastore == "" { // It was abandoned before it had a disk.
		return nil
	}
	// Pulumi deletes last, so by then no new domain is about to use an image.
	return host.Sweep(ctx, c.Title.Owner, c.Slot.Datastore)
}
