// Package vm makes machines on Proxmox VE. Each is three resources:
//
//   - a claim, which keeps the VMID for this stack and is all that ever deletes the VM;
//   - a ProxmoxVE VirtualMachine, which clones the template, or else a creation;
//   - a guest, which sets the hardware, boots the VM and pins its host key.
//
// It is the only package that imports the ProxmoxVE SDK.
package vm

import (
	"context"
	"errors"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{claim, creation, guestStep}

type claimWant struct {
	Owner string    `json:"owner"`
	Slot  plan.Slot `json:"slot"`
	// Keeps says that the VM has data disks, and so may have a keeper.
	Keeps bool `json:"keeps,omitempty"`
}

func (w claimWant) title() pve.Title { return pve.Title{Owner: w.Owner, VMID: w.Slot.VMID} }

// claim is recorded before its VM exists, so that no interruption can leave a VM that state does not know of.
var claim = step.Kind[claimWant, Order, Source]{
	Name: "Claim",
	Run: func(ctx context.Context, last *step.Record[claimWant, Source], want claimWant, order Order) (Source, error) {
		if last != nil && last.Want.Slot.Incarnation == want.Slot.Incarnation {
			return last.Got, nil
		}
		source, err := order.source(ctx)
		if err == nil && last != nil {
			err = park(ctx, last.Want.title())
		}
		if err == nil && last != nil {
			step.Status(ctx, "deleting VM %d", last.Want.Slot.VMID)
			_, err = pve.From(ctx).Delete(ctx, last.Want.title(), false)
			err = errors.Join(err, dropImage(ctx, last.Got.ImageStore, last.Want.title()))
		}
		if err == nil {
			err = pve.From(ctx).RequireFree(ctx, want.title())
		}
		return source, err
	},
	Delete: func(ctx context.Context, last step.Record[claimWant, Source]) error {
		title := last.Want.title()
		if last.Want.Keeps {
			if _, err := pve.From(ctx).Delete(ctx, keeperOf(title), true); err != nil {
				return err
			}
		}
		return errors.Join(Release(ctx, title), dropImage(ctx, last.Got.ImageStore, title))
	},
}

// Release deletes a title's VM. One that is gone, out of reach or somebody else's holds nothing up.
func Release(ctx context.Context, title pve.Title) error {
	left, err := pve.From(ctx).Delete(ctx, title, true)
	switch {
	case err != nil:
		return fmt.Errorf("deleting VM %d: %w", title.VMID, err)
	case left.Standing == pve.Offline:
		step.Warn(ctx, "%s is left behind, as that host is offline; when it is back, run `qm stop %d; qm destroy %d` there, "+
			"or a node may start with it and rejoin its cluster", left.Occupant(), title.VMID, title.VMID)
	case left.Standing == pve.Foreign:
		step.Warn(ctx, "%s is not this stack's, and was spared", left.Occupant())
	}
	return nil
}

// Order says what a VM is made from, and where.
type Order struct {
	Template  int            `json:"template"`
	Copies    map[string]int `json:"copies,omitempty"`
	Host      string         `json:"host"`
	Datastore string         `json:"datastore"`
	Disk      spec.GiB       `json:"diskGiB"`
	Clone     spec.Clone     `json:"clone,omitempty"`
	// Image or ISO is set in place of a template.
	Image      *spec.Image `json:"image,omitempty"`
	ImageStore pve.Store   `json:"imageStore,omitzero"`
	ISO        string      `json:"iso,omitempty"`
}

func orderFor(n *plan.Node, imageDatastore string) Order {
	order := Order{
		Template: n.Template.ID(), Copies: n.Template.Copies, ISO: n.ISO,
		Host: n.Host, Datastore: n.Datastore, Disk: n.Disk, Clone: n.Pool.Clone,
	}
	if n.Template.OnlyImage() && n.ISO == "" {
		order.Image, order.ImageStore = new(resolve.SourceImage(n.Template)), pve.Store{Host: n.Host, Datastore: imageDatastore}
	}
	return order
}

func (o Order) source(ctx context.Context) (Source, error) {
	if o.Template == 0 {
		return Source{Agent: true, ImageStore: o.ImageStore}, nil
	}
	inventory, err := pve.From(ctx).Inventory(ctx)
	if err != nil {
		return Source{}, err
	}
	return findSource(ctx, inventory, o)
}
