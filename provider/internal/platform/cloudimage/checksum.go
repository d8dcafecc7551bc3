// Package cloudimage finds the checksum that a cloud image must have.
package cloudimage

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

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var checksumLine = regexp.MustCompile(`(?m)^([0-9a-fA-F]{64}|[0-9a-fA-F]{128})\s+\*?(?:\./)?(\S+)\s*$`)

// Checksum returns the image's declared checksum, or else the one that is published at its checksum URL now.
func Checksum(ctx context.Context, image spec.Image) (string, error) {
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
	return "", fmt.Errorf("%s does not list %s; check both URLs, or give the image's checksum", image.ChecksumURL,
		path.Base(address.Path))
}
