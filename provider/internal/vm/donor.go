package vm

import (
	"context"
	"errors"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// A donor is a VM that is made as a new node's would be, gives its disks to a VM that is rebuilt, and is deleted.
// It never runs. Unlike an import of the template's disk, this keeps a linked clone linked, and works across hosts.

const donorNotes = "Holds a new boot disk during a rebuild."

func donorOf(title pve.Title) pve.Title { return helperOf(title, 800_000_000) }

func (r rebuild) makeDonor(ctx context.Context, source Source) (pve.Holding, error) {
	client, title := pve.From(ctx), donorOf(r.title)
	options := pve.Params{"name": fmt.Sprint("new-disk-of-", r.title.VMID), "description": donorNotes + "\n\n" + title.Notes()}
	var err error
	if source.VMID == 0 {
		err = r.Order.create(ctx, r.title, title.VMID, r.Login, options)
	} else {
		step.Status(ctx, "cloning template %d for its new boot disk", source.VMID)
		err = r.Order.clone(ctx, source, title.VMID, options)
	}
	if err != nil {
		return pve.Holding{}, err
	}
	donor, err := client.Own(ctx, title)
	if disk, _ := donor.Config.Disk(source.Disk); err != nil || disk.Datastore == r.Order.Datastore {
		return donor, err
	}
	if err := donor.VM.MoveDisk(ctx, source.Disk, r.Order.Datastore); err != nil {
		return donor, err
	}
	return client.Own(ctx, title)
}

// clone makes VM id on the order's host, the way that the ProxmoxVE provider makes a node.
func (o Order) clone(ctx context.Context, source Source, id int, options pve.Params) error {
	inventory, err := pve.From(ctx).Inventory(ctx)
	if err != nil {
		return err
	}
	template, listed := inventory.VMs[source.VMID]
	if !listed {
		return fmt.Errorf("template %d is gone; run `pulumi up` again", source.VMID)
	}
	options["full"] = pve.Bit(!source.Linked)
	switch {
	case source.Shared && template.Host != o.Host:
		options["target"] = o.Host // Proxmox then refuses a storage that is not shared.
	case !source.Linked:
		options["storage"] = o.Datastore
	}
	clone, err := template.Clone(ctx, id, options)
	if err == nil && clone.Host != o.Host {
		_, err = clone.Migrate(ctx, o.Host)
	}
	return err
}

// give makes a donor's disk that of a stopped VM, in the same slot.
func give(ctx context.Context, donor pve.Holding, slot string, to pve.VM) error {
	err := donor.VM.GiveDisk(ctx, slot, to, slot)
	if errors.Is(err, pve.ErrNoRename) {
		err = to.Configure(ctx, pve.Params{slot: copyOf(donor, slot, donor.Config.Options(slot, "file"))})
	}
	return err
}

// copyOf is a drive with these options that Proxmox fills from a donor's disk.
func copyOf(donor pve.Holding, slot string, options pve.Options) string {
	disk, _ := donor.Config.Disk(slot)
	options["import-from"] = donor.Config.Volume(slot)
	return drive(disk.Datastore+":0", options)
}

// drive is a volume with the options of another.
func drive(volume string, options pve.Options) string {
	options["file"], options["size"] = "", ""
	if options.String() == "" {
		return volume
	}
	return volume + "," + options.String()
}
