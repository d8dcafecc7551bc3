package proxmox

import (
	"context"
	"errors"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

// A donor is a temporary VM that supplies the new disks for a rebuild. It is created like a new node's VM, gives its
// disks to the VM that is rebuilt, and is deleted. It never runs. Unlike an import of the template's disk, this keeps a
// linked clone linked, and works across hosts.

const donorNotes = "Holds a new boot disk during a rebuild."

func donorOf(ref pve.OwnerRef) pve.OwnerRef { return helperOf(ref, 800_000_000) }

// helperOf returns the OwnerRef of a keeper or a donor.
// Its VMID is in a range that starts at first, far from the VMIDs that people choose.
func helperOf(ref pve.OwnerRef, first int) pve.OwnerRef {
	return pve.OwnerRef{Owner: ref.Owner, VMID: first + (ref.VMID+50_000_000)%100_000_000}
}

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

// clone creates VM id on the request's host, in the same way that the ProxmoxVE provider clones a node.
func (r Request) clone(ctx context.Context, source Source, id int, options pve.Params) error {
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
	case source.Shared && template.Host != r.Host:
		options["target"] = r.Host // Proxmox then refuses a storage that is not shared.
	case !source.Linked:
		options["storage"] = r.Datastore
	}
	clone, err := template.Clone(ctx, id, options)
	if err == nil && clone.Host != r.Host {
		_, err = clone.Migrate(ctx, r.Host, nil)
	}
	return err
}

// giveDisk moves a donor's disk to the same slot of a stopped VM. If the storage cannot move it, the disk is copied.
func giveDisk(ctx context.Context, donor pve.VMStatus, slot string, to pve.VM) error {
	err := donor.VM.ReassignDisk(ctx, slot, to, slot)
	if errors.Is(err, pve.ErrNoRename) {
		err = to.Configure(ctx, pve.Params{slot: copyOf(donor, slot, donor.Config.Options(slot, "file"))})
	}
	return err
}

// copyOf returns the value for a drive with these options, which Proxmox fills with a copy of a donor's disk.
func copyOf(donor pve.VMStatus, slot string, options pve.Options) string {
	disk, _ := donor.Config.Disk(slot)
	options["import-from"] = donor.Config.Volume(slot)
	return drive(disk.Datastore+":0", options)
}

// drive returns the value for a drive that has this volume and the options of another drive.
func drive(volume string, options pve.Options) string {
	options["file"], options["size"] = "", ""
	if options.String() == "" {
		return volume
	}
	return volume + "," + options.String()
}
