package template

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// shelf is where one template keeps its cloud image.
type shelf struct {
	Owner string    `json:"owner"`
	Store pve.Store `json:"store"`
}

// imageClaim is recorded before any download, and is what removes the image again.
var imageClaim = step.Kind[shelf, step.None, step.None]{
	Name: "ImageClaim",
	Delete: func(ctx context.Context, last step.Record[shelf, step.None]) error {
		client, store := pve.From(ctx), last.Want.Store
		inventory, err := client.Inventory(ctx)
		if err != nil {
			return err
		}
		if _, found := inventory.Storage(store.Host, store.Datastore); !found || !inventory.Online[store.Host] {
			step.Warn(ctx, "%s* is left behind on %s, which cannot be reached", last.Want.prefix(), store.Host)
			return nil
		}
		_, err = last.Want.keepOnly(ctx, client, "")
		return err
	},
}

func (s shelf) prefix() string {
	return fmt.Sprintf("%s:import/proxk3s-%s-", s.Store.Datastore, s.Owner)
}

// keepOnly deletes the shelf's other images, and says whether it has this one.
func (s shelf) keepOnly(ctx context.Context, client *pve.Client, keep string) (found bool, err error) {
	volumes, err := client.Volumes(ctx, s.Store, "import")
	for _, volume := range volumes {
		if volume.ID == keep {
			found = true
		} else if err == nil && strings.HasPrefix(volume.ID, s.prefix()) {
			err = client.DeleteVolume(ctx, s.Store, volume.ID)
		}
	}
	return found, err
}

// stock makes sure that the shelf holds the image as it is published now, and returns its volume.
func (s shelf) stock(ctx context.Context, client *pve.Client, image spec.Image) (string, error) {
	checksum, err := checksumOf(ctx, image)
	if err != nil {
		return "", err
	}
	// Proxmox goes by the ending, and Ubuntu's .img files are qcow2.
	volume := s.prefix() + checksum[:12] + ".qcow2"
	found, err := s.keepOnly(ctx, client, volume)
	if err == nil && !found {
		step.Status(ctx, "downloading %s", image.URL)
		err = client.Download(ctx, s.Store, path.Base(volume), image.URL, checksum)
	}
	return volume, err
}

var checksumLine = regexp.MustCompile(`(?m)^([0-9a-fA-F]{64}|[0-9a-fA-F]{128})\s+\*?(?:\./)?(\S+)\s*$`)

func checksumOf(ctx context.Context, image spec.Image) (string, error) {
	if image.Checksum != "" {
		return image.Checksum, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, image.ChecksumURL, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", fmt.Errorf("%w; give the image's checksum if this machine cannot reach it", err)
	}
	defer response.Body.Close()
	list, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil || response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("cannot read %s (%s); check the release or the URL", image.ChecksumURL, response.Status)
	}
	address, err := url.Parse(image.URL)
	if err != nil {
		return "", err
	}
	for _, line := range checksumLine.FindAllStringSubmatch(string(list), -1) {
		if line[2] == path.Base(address.Path) {
			return strings.ToLower(line[1]), nil
		}
	}
	return "", fmt.Errorf("%s does not list %s; check both URLs, or give the image's checksum", image.ChecksumURL, path.Base(address.Path))
}
