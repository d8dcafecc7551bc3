package proxmox

import (
	"context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Request says what a VM is made from, and where.
type Request struct {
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

func requestFor(n *plan.Node, imageDatastore string) Request {
	request := Request{
		Template: n.Template.ID(), Copies: n.Template.Copies, ISO: n.ISO,
		Host: n.Host, Datastore: n.Datastore, Disk: n.Disk, Clone: n.Pool.Clone,
	}
	if n.Template.OnlyImage() && n.ISO == "" {
		request.Image = new(config.SourceImage(n.Template))
		request.ImageStore = pve.Store{Host: n.Host, Datastore: imageDatastore}
	}
	return request
}

func (r Request) source(ctx context.Context) (Source, error) {
	if r.Template == 0 {
		return Source{Disk: firstSlot, Agent: true, ImageStore: r.ImageStore}, nil
	}
	inventory, err := pve.From(ctx).Inventory(ctx)
	if err != nil {
		return Source{}, err
	}
	return findSource(ctx, inventory, r)
}
