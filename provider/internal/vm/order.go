package vm

import (
	"context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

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
		return Source{Disk: firstSlot, Agent: true, ImageStore: o.ImageStore}, nil
	}
	inventory, err := pve.From(ctx).Inventory(ctx)
	if err != nil {
		return Source{}, err
	}
	return findSource(ctx, inventory, o)
}
