package pve

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Store is one storage on one host.
type Store struct {
	Host      string `json:"host"`
	Datastore string `json:"datastore"`
}

func (s Store) path(rest string) string {
	return fmt.Sprintf("/nodes/%s/storage/%s%s", s.Host, s.Datastore, rest)
}

// Volume is a file or disk on a storage.
type Volume struct {
	ID   string
	VMID int
}

// Volumes lists what a storage holds of one type of content.
func (c *Client) Volumes(ctx context.Context, store Store, content string) (volumes []Volume, err error) {
	var list []Config
	err = c.get(ctx, store.path("/content"), Params{"content": content}, &list)
	for _, each := range list {
		volumes = append(volumes, Volume{ID: each["volid"], VMID: int(each.number("vmid"))})
	}
	return volumes, err
}

// DeleteVolume deletes a volume by its ID.
func (c *Client) DeleteVolume(ctx context.Context, store Store, id string) error {
	return c.do(ctx, http.MethodDelete, store.path("/content/"+url.PathEscape(id)), nil)
}

// Download makes the host fetch a disk image, and keep it only if its SHA-256 or SHA-512 checksum matches.
func (c *Client) Download(ctx context.Context, store Store, name, from, checksum string) error {
	return c.do(ctx, http.MethodPost, store.path("/download-url"), Params{
		"content": "import", "filename": name, "url": from,
		"checksum": checksum, "checksum-algorithm": fmt.Sprint("sha", len(checksum)*4),
	})
}

// LinkedClones lists the VMs that keep a template from being deleted. Their volumes are named after
// the template's, on every kind of storage where that matters.
func (c *Client) LinkedClones(ctx context.Context, template VMStatus) ([]int, error) {
	disk, found := template.Config.BootDisk()
	if !found {
		return nil, nil
	}
	volumes, err := c.Volumes(ctx, Store{Host: template.VM.Host, Datastore: disk.Datastore}, "images")
	var clones []int
	for _, volume := range volumes {
		if strings.HasPrefix(volume.ID, disk.Datastore+":"+disk.Volume+"/") {
			clones = append(clones, volume.VMID)
		}
	}
	slices.Sort(clones)
	return slices.Compact(clones), err
}
