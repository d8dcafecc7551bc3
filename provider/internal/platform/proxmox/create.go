package proxmox

import (
	"context"
	"fmt"
	"maps"

	"github.com/luthermonson/go-proxmox"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/cloudimage"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

func bareVM() pve.Params {
	return pve.Params{"ostype": "l26", "serial0": "socket", "scsihw": "virtio-scsi-single", "agent": "1"}
}

// FromImage returns the configuration of a VM that boots a downloaded cloud image, and accepts this login.
func FromImage(volume, datastore string, login ssh.Host) pve.Params {
	config := bareVM()
	maps.Copy(config, pve.Params{
		"boot":  "order=scsi0",
		"scsi0": fmt.Sprintf("%s:0,import-from=%s,discard=on,iothread=1", datastore, volume),
		"ide2":  datastore + ":cloudinit",
		// Clones inherit this, and so upgrade nothing on their first boot.
		"ciupgrade": 0,
	})
	maps.Copy(config, loginSettings(login))
	return config
}

// loginSettings returns the cloud-init settings that allow this login.
func loginSettings(login ssh.Host) pve.Params {
	return pve.Params{"ciuser": login.User, "sshkeys": proxmox.EncodeSSHKeys(ssh.PublicKey(login.PrivateKey))}
}

type createSpec struct {
	OwnerRef       pve.OwnerRef `json:"title"`
	DiskGeneration int          `json:"incarnation"`
}

type createParams struct {
	Request  Request        `json:"request"`
	Login    ssh.Host       `json:"login"`
	Metadata state.Metadata `json:"listing"`
	// Notes are empty unless the VM is to be made in this run.
	Notes string `json:"notes,omitempty"`
}

// createVM is the ProxmoxVm resource, which creates a VM that has no template to clone.
// ProxmoxBoot gives the VM the rest of its hardware.
var createVM = resource.Type[createSpec, createParams, resource.None]{
	Name: "ProxmoxVm",
	Run: func(
		ctx context.Context, _ *resource.Record[createSpec, resource.None], want createSpec, params createParams,
	) (resource.None, error) {
		if params.Notes == "" {
			return resource.None{}, nil
		}
		config := pve.Params{
			"name": params.Login.Name, "description": params.Notes, "onboot": pve.Bit(params.Metadata.OnBoot),
		}
		// ProxmoxBoot adds the tags. Proxmox may check those before the VM has the privileges of its pool.
		if params.Metadata.ResourcePool != "" {
			config["pool"] = params.Metadata.ResourcePool
		}
		if err := params.Request.create(ctx, want.OwnerRef, want.OwnerRef.VMID, params.Login, config); err != nil {
			return resource.None{}, fmt.Errorf("%s: creating VM %d: %w", params.Login.Name, want.OwnerRef.VMID, err)
		}
		return resource.None{}, nil
	},
}

// installerSlot has the ISO of a VM that boots one.
const installerSlot = "ide2"

// create creates VM id from a cloud image or an installer ISO, and adds more to its configuration.
// The downloaded image is named after ref.
func (r Request) create(ctx context.Context, ref pve.OwnerRef, id int, login ssh.Host, more pve.Params) error {
	client, config := pve.From(ctx), bareVM()
	if r.Image == nil {
		config[firstSlot] = fmt.Sprintf("%s:%d,discard=on,iothread=1", r.Datastore, r.Disk)
		config[installerSlot] = r.ISO + ",media=cdrom"
		// The disk comes first, and so boots once something is installed on it.
		config["boot"] = "order=" + firstSlot + ";" + installerSlot
		delete(config, "agent") // Proxmox would ask an agent that is not there to shut the VM down.
	} else {
		checksum, err := cloudimage.Checksum(ctx, *r.Image)
		if err != nil {
			return err
		}
		// An interrupted run may have left another image under that name.
		if err := dropImage(ctx, r.ImageStore, ref); err != nil {
			return err
		}
		resource.Progress(ctx, "downloading its image")
		if err := client.Download(ctx, r.ImageStore, imageName(ref), r.Image.URL, checksum); err != nil {
			return err
		}
		config = FromImage(imageVolume(r.ImageStore, ref), r.Datastore, login)
	}
	maps.Copy(config, more)
	if _, err := client.Create(ctx, r.Host, id, config); err != nil {
		return err
	}
	return dropImage(ctx, r.ImageStore, ref)
}

func imageName(ref pve.OwnerRef) string {
	return fmt.Sprintf("proxk3s-%s-vm%d.qcow2", ref.Owner, ref.VMID)
}

func imageVolume(store pve.Store, ref pve.OwnerRef) string {
	return store.Datastore + ":import/" + imageName(ref)
}

// dropImage deletes the image that a VM was made from, if that is still there.
func dropImage(ctx context.Context, store pve.Store, ref pve.OwnerRef) error {
	if store == (pve.Store{}) {
		return nil
	}
	client := pve.From(ctx)
	inventory, err := client.Inventory(ctx)
	if err != nil || !inventory.Online[store.Host] {
		return err
	}
	volumes, err := client.Volumes(ctx, store, "import")
	for _, volume := range volumes {
		if volume.ID == imageVolume(store, ref) {
			return client.DeleteVolume(ctx, store, volume.ID)
		}
	}
	return err
}
