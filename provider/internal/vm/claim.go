// Package vm makes machines on Proxmox VE. Each is three resources:
//
//   - a claim, which keeps the VMID for this stack and is all that ever deletes the VM;
//   - a ProxmoxVE VirtualMachine, which clones the template and boots the clone;
//   - a guest, which pins the host key and later changes the hardware.
//
// It is the only package that imports the ProxmoxVE SDK.
package vm

import (
	"context"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{claim, guest}

type claimWant struct {
	Owner string    `json:"owner"`
	Slot  plan.Slot `json:"slot"`
}

func (w claimWant) title() pve.Title { return pve.Title{Owner: w.Owner, VMID: w.Slot.VMID} }

// claim is recorded before its VM exists, so that no interruption can leave a VM that state does not know of.
var claim = step.Kind[claimWant, Order, Source]{
	Name: "Claim",
	Run: func(ctx context.Context, last *step.Record[claimWant, Source], want claimWant, order Order) (Source, error) {
		if last != nil && last.Want.Slot.Incarnation == want.Slot.Incarnation {
			return last.Got, nil
		}
		client := pve.From(ctx)
		inventory, err := client.Inventory(ctx)
		if err != nil {
			return Source{}, err
		}
		source, err := findSource(ctx, inventory, order)
		if err == nil && last != nil {
			step.Status(ctx, "deleting VM %d", last.Want.Slot.VMID)
			_, err = client.Delete(ctx, last.Want.title(), false)
		}
		if err == nil {
			err = client.RequireFree(ctx, want.title())
		}
		return source, err
	},
	Delete: func(ctx context.Context, last step.Record[claimWant, Source]) error {
		return Release(ctx, last.Want.title())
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

// Order says what to clone, and to where.
type Order struct {
	Template  int            `json:"template"`
	Copies    map[string]int `json:"copies,omitempty"`
	Host      string         `json:"host"`
	Datastore string         `json:"datastore"`
	Disk      spec.GiB       `json:"diskGiB"`
	Linked    bool           `json:"linked,omitempty"`
}

// OrderFor is what a node is cloned from.
func OrderFor(n *plan.Node, template spec.Template) Order {
	return Order{
		Template: template.ID(), Copies: template.Copies,
		Host: n.Host, Datastore: n.Datastore, Disk: n.Disk, Linked: n.Pool.Clone == spec.LinkedClone,
	}
}
