package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var codeNames = map[spec.Release]string{"22.04": "jammy", "24.04": "noble", "26.04": "resolute"}

func canonicalRelease(r spec.Release) spec.Release {
	text := strings.Trim(strings.TrimSuffix(strings.TrimPrefix(Lower(string(r)), "ubuntu"), "lts"), " -")
	for number, name := range codeNames {
		if text == name || text == string(number) {
			return number
		}
	}
	return r
}

// SourceImage is the image that a template is built from.
func SourceImage(t spec.Template) spec.Image {
	if t.Image != nil {
		return *t.Image
	}
	folder := fmt.Sprintf("%s/releases/%s/release/", t.Mirror, codeNames[t.Release])
	return spec.Image{
		URL:         fmt.Sprintf("%subuntu-%s-server-cloudimg-amd64.img", folder, t.Release),
		ChecksumURL: folder + "SHA256SUMS",
	}
}

var versionPattern = regexp.MustCompile(`^[vV]?1\.(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})(-rc\d+)?` +
	`(?:(?:[+-]|%2[bB])[kK]3[sS]([1-9]\d?|-[0-9a-f]{7,40}(?:-dirty)?))?$`)

func validVersion(v spec.Version) bool { return versionPattern.MatchString(string(v)) }

func canonicalVersion(v spec.Version) spec.Version {
	match := versionPattern.FindStringSubmatch(string(Trim(v)))
	if match == nil {
		return v
	}
	return spec.Version(fmt.Sprintf("v1.%s.%s%s+k3s%s", match[1], match[2], match[3], cmp.Or(match[4], "1")))
}

// ReleaseURL is the folder of a release's files on a mirror.
func ReleaseURL(v spec.Version, mirror string) string {
	return mirror + "/" + strings.ReplaceAll(string(v), "+", "%2B")
}

// LocalChart says whether the chart is a file or a folder on the machine that runs Pulumi.
func LocalChart(a spec.Addon) bool {
	isPath := strings.HasSuffix(a.Chart, ".tgz") || strings.HasPrefix(a.Chart, ".") || filepath.IsAbs(a.Chart)
	return isPath && !strings.Contains(a.Chart, "://")
}

// LocalMirror says whether the mirror is a folder on the machine that runs Pulumi.
func LocalMirror(c *spec.Cluster) bool {
	return !strings.Contains(c.Mirror, "://") && c.Mirror != spec.Unknown
}
