package proxmox

import (
	"context"
	"errors"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

// A donor is a VM that is made as a new node's would be, gives its disks to a VM that is rebuilt, and is deleted.
// It never runs. Unlike an import of the template's disk, this keeps a linked clone linked, and works across hosts.

const donorNotes = "Holds a new boot disk during a rebuild."

func donorOf(ref pve.OwnerRef) pve.OwnerRef { return helperOf(ref, 800_000_000) }

func (r rebuild) makeDonor(ctx context.Context, source Source) (pve.VMStatus, error) {
	client, ref := pve.From(ctx), donorOf(r.ref)
	options := pve.Params{
		"name": fmt.Sprint("new-disk-of-", r.ref.VMID), "description": donorNotes + "\n\n" + ref.Notes(),
	}
	var err error
	if source.VMID == 0 {
		err = r.Request.create(ctx, r.ref, ref.VMID, r.Login, options)
	} else {
		resource.Progress(ctx, "cloning template %d for its new boot disk", source.VMID)
		err = r.Request.clone(ctx, source, ref.VMID, options)
	}
	if err != nil {
		return pve.VMStatus{}, err
	}
	donor, err := client.RequireOwned(ctx, ref)
	if disk, _ := donor.Config.Disk(source.Disk); err != nil || disk.Datastore == r.Request.Datastore {
		return donor, err
	}
	if err := donor.VM.MoveDisk(ctx, source.Disk, r.Request.Datastore); err != nil {
		return donor, err
	}
	return client.RequireOwned(ctx, ref)
}

// clone makes VM id on the order's host, the way that the ProxmoxVE provider makes a node.
func (o Request) clone(ctx context.Context, source Source, id int, options pve.Params) error {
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
func give(ctx context.Context, donor pve.VMStatus, slot string, to pve.VM) error {
	err := donor.VM.GiveDisk(ctx, slot, to, slot)
	if errors.Is(err, pve.ErrNoRename) {
		err = to.Configure(ctx, pve.Params{slot: copyOf(donor, slot, donor.Config.Options(slot, "file"))})
	}
	return err
}

// copyOf is a drive with these options that Proxmox fills from a donor's disk.
func copyOf(donor pve.VMStatus, slot string, options pve.Options) string {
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
