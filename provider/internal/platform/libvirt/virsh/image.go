package virsh

import (
	"context"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

var (
	//go:embed scripts/cache_image.sh
	cacheImageScript ssh.Script
	//go:embed scripts/sweep.sh
	sweepScript ssh.Script
)

const imageTimeout = time.Hour

func imagePrefix(owner string) string { return "proxk3s-image_" + state.Lineage(owner) + "_" }

// CacheImage makes sure that a pool holds the qcow2 image with a SHA-256 or SHA-512 checksum, and returns its volume.
func (h Host) CacheImage(ctx context.Context, owner, pool, address, checksum string) (volume string, err error) {
	if err := checkWord("the owner", owner); err != nil {
		return "", err
	}
	sum, err := hex.DecodeString(checksum)
	if err != nil || len(sum) != 32 && len(sum) != 64 {
		return "", fmt.Errorf("the image's checksum %q is neither SHA-256 nor SHA-512, in hexadecimal", checksum)
	}
	source, err := url.Parse(address)
	if err != nil || source.Scheme != "http" && source.Scheme != "https" {
		return "", errors.New("the image's URL must be a valid http or https URL")
	}
	volume = fmt.Sprintf("%s%x.qcow2", imagePrefix(owner), sum[:8])
	_, err = h.runWithin(ctx, imageTimeout, cacheImageScript, ssh.Values{
		"owner": owner, "pool": pool, "volume": volume,
		"url":      strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(address),
		"hasher":   fmt.Sprintf("sha%dsum", 8*len(sum)),
		"checksum": hex.EncodeToString(sum),
	})
	if err != nil {
		// The URL's query may be a signature, so the message leaves it out.
		return "", fmt.Errorf("putting %s://%s%s into pool %s: %w", source.Scheme, source.Host, source.Path, pool, err)
	}
	return volume, nil
}

// DeleteUnusedImages deletes the owner's base images that back no volume.
// It must not run between CacheImage and the Ensure that uses the image.
func (h Host) DeleteUnusedImages(ctx context.Context, owner, pool string) error {
	if err := checkWord("the owner", owner); err != nil {
		return err
	}
	_, err := h.runWithin(ctx, imageTimeout, sweepScript, ssh.Values{
		"owner": owner, "pool": pool, "prefix": imagePrefix(owner),
	})
	if err != nil {
		return fmt.Errorf("deleting unused images in pool %s: %w", pool, err)
	}
	return nil
}
