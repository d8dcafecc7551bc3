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

// A list has the form of GNU's sha256sum, as for Ubuntu and Debian, or that of BSD, as for Fedora and Rocky.
const sum = `(?P<sum>[0-9a-fA-F]{64}|[0-9a-fA-F]{128})`

var checksumLines = []*regexp.Regexp{
	regexp.MustCompile(`(?m)^` + sum + `\s+\*?(?:\./)?(?P<name>\S+)\s*$`),
	regexp.MustCompile(`(?m)^SHA2?-?(?:256|512) ?\((?:\./)?(?P<name>\S+)\) ?= ` + sum + `\s*$`),
}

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
	for _, form := range checksumLines {
		for _, line := range form.FindAllStringSubmatch(string(list), -1) {
			if line[form.SubexpIndex("name")] == path.Base(address.Path) {
				return strings.ToLower(line[form.SubexpIndex("sum")]), nil
			}
		}
	}
	return "", fmt.Errorf("%s does not list %s; check both URLs, or give the image's checksum", image.ChecksumURL,
		path.Base(address.Path))
}
