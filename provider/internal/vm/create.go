package vm

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/luthermonson/go-proxmox"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cloudimage"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

func bareVM() pve.Params {
	return pve.Params{"ostype": "l26", "serial0": "socket", "scsihw": "virtio-scsi-single", "agent": "1"}
}

// FromImage is the configuration of a VM that boots a downloaded cloud image, and lets a login in.
func FromImage(volume, datastore string, login shell.Host) pve.Params {
	config := bareVM()
	maps.Copy(config, pve.Params{
		"boot":  "order=scsi0",
		"scsi0": fmt.Sprintf("%s:0,import-from=%s,discard=on,iothread=1", datastore, volume),
		"ide2":  datastore + ":cloudinit",
		// Clones inherit this, and so upgrade nothing on their first boot.
		"ciupgrade": 0,
	})
	maps.Copy(config, admitting(login))
	return config
}

// admitting is the configuration by which cloud-init lets a login in.
func admitting(login shell.Host) pve.Params {
	return pve.Params{"ciuser": login.User, "sshkeys": proxmox.EncodeSSHKeys(shell.PublicKey(login.PrivateKey))}
}

type creationWant struct {
	Title       pve.Title `json:"title"`
	Incarnation int       `json:"incarnation"`
}

type creationUsing struct {
	Order   Order        `json:"order"`
	Login   shell.Host   `json:"login"`
	Listing plan.Listing `json:"listing"`
	// Notes are empty unless the VM is to be made in this run.
	Notes string `json:"notes,omitempty"`
}

// creation makes a VM that has no template to be cloned from. The guest step gives it the rest of its hardware.
var creation = step.Kind[creationWant, creationUsing, step.None]{
	Name: "Creation",
	Run: func(ctx context.Context, _ *step.Record[creationWant, step.None], want creationWant, using creationUsing) (step.None, error) {
		if using.Notes == "" {
			return step.None{}, nil
		}
		config := pve.Params{"name": using.Login.Name, "description": using.Notes, "onboot": pve.Bit(using.Listing.OnBoot)}
		for key, value := range map[string]string{"tags": strings.Join(using.Listing.Tags, ";"), "pool": using.Listing.ResourcePool} {
			if value != "" {
				config[key] = value
			}
		}
		if err := using.Order.create(ctx, want.Title, want.Title.VMID, using.Login, config); err != nil {
			return step.None{}, fmt.Errorf("%s: creating VM %d: %w", using.Login.Name, want.Title.VMID, err)
		}
		return step.None{}, nil
	},
}

// installerSlot has the ISO of a VM that boots one.
const installerSlot = "ide2"

// create makes VM id from an image or an installer, with more in its configuration. The download is named after the title.
func (o Order) create(ctx context.Context, title pve.Title, id int, login shell.Host, more pve.Params) error {
	client, config := pve.From(ctx), bareVM()
	if o.Image == nil {
		config[firstSlot], config[installerSlot] = fmt.Sprintf("%s:%d,discard=on,iothread=1", o.Datastore, o.Disk), o.ISO+",media=cdrom"
		// The disk comes first, and so boots once something is installed on it.
		config["boot"] = "order=" + firstSlot + ";" + installerSlot
		delete(config, "agent") // Proxmox would ask it in vain to shut the VM down.
	} else {
		checksum, err := cloudimage.Checksum(ctx, *o.Image)
		if err != nil {
			return err
		}
		// An interrupted run may have left another image under that name.
		if err := dropImage(ctx, o.ImageStore, title); err != nil {
			return err
		}
		step.Status(ctx, "downloading %s", o.Image.URL)
		if err := client.Download(ctx, o.ImageStore, imageName(title), o.Image.URL, checksum); err != nil {
			return err
		}
		config = FromImage(imageVolume(o.ImageStore, title), o.Datastore, login)
	}
	maps.Copy(config, more)
	if _, err := client.Create(ctx, o.Host, id, config); err != nil {
		return err
	}
	return dropImage(ctx, o.ImageStore, title)
}

func imageName(title pve.Title) string {
	return fmt.Sprintf("proxk3s-%s-vm%d.qcow2", title.Owner, title.VMID)
}

func imageVolume(store pve.Store, title pve.Title) string {
	return store.Datastore + ":import/" + imageName(title)
}

// dropImage deletes the image that a VM was made from, if that is still there.
func dropImage(ctx context.Context, store pve.Store, title pve.Title) error {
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
		if volume.ID == imageVolume(store, title) {
			return client.DeleteVolume(ctx, store, volume.ID)
		}
	}
	return err
}
