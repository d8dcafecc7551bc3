package template

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/cloudimage"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// imageCache is where one template keeps its cloud image.
type imageCache struct {
	Owner string    `json:"owner"`
	Store pve.Store `json:"store"`
}

// imageClaim is the ImageClaim resource. It is recorded before any download, and deleting it deletes the image.
var imageClaim = resource.Type[imageCache, resource.None, resource.None]{
	Name: "ImageClaim",
	Delete: func(ctx context.Context, last resource.Record[imageCache, resource.None]) error {
		client, store := pve.From(ctx), last.Spec.Store
		inventory, err := client.Inventory(ctx)
		if err != nil {
			return err
		}
		if _, found := inventory.Storage(store.Host, store.Datastore); !found || !inventory.Online[store.Host] {
			resource.Warn(ctx, "%s* is left behind on %s, which cannot be reached", last.Spec.prefix(), store.Host)
			return nil
		}
		_, err = last.Spec.keepOnly(ctx, client, "")
		return err
	},
}

func (c imageCache) prefix() string {
	return fmt.Sprintf("%s:import/proxk3s-%s-", c.Store.Datastore, state.Lineage(c.Owner))
}

// keepOnly deletes all images in the cache except keep, and says whether the cache has that image.
func (c imageCache) keepOnly(ctx context.Context, client *pve.Client, keep string) (found bool, err error) {
	volumes, err := client.Volumes(ctx, c.Store, "import")
	for _, volume := range volumes {
		if volume.ID == keep {
			found = true
		} else if err == nil && strings.HasPrefix(volume.ID, c.prefix()) {
			err = client.DeleteVolume(ctx, c.Store, volume.ID)
		}
	}
	return found, err
}

// download makes sure that the cache holds the image as it is published now, and returns its volume.
func (c imageCache) download(ctx context.Context, client *pve.Client, image spec.Image) (string, error) {
	checksum, err := cloudimage.Checksum(ctx, image)
	if err != nil {
		return "", err
	}
	// Proxmox takes the format from the file extension, and Ubuntu's .img files are qcow2.
	volume := c.prefix() + checksum[:12] + ".qcow2"
	found, err := c.keepOnly(ctx, client, volume)
	if err == nil && !found {
		resource.Progress(ctx, "downloading its image")
		err = client.Download(ctx, c.Store, path.Base(volume), image.URL, checksum)
	}
	return volume, err
}
