package spec

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Secret is text that is stored only encrypted, and never printed.
type Secret string

// String keeps a secret out of anything formatted by mistake.
func (Secret) String() string { return "[secret]" }

// GoString does the same for %#v.
func (s Secret) GoString() string { return s.String() }

// Unknown stands for text that cannot be read yet: an encrypted value offline, or another
// resource's output during a preview. Checks of free text let it pass.
const Unknown = "[unknown]"

// MiB is an amount of memory. In a stack file, a bare number counts MiB.
type MiB int

// GiB is the size of a disk. In a stack file, a bare number counts GiB.
type GiB int

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)[\s\p{Zs}]*(?:([mgt])i?b?)?$`)

// parseSize counts text in whole units. G, GB and GiB are all binary, as in Proxmox.
func parseSize(text, unit string) (int, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; write it like 4GiB or 512MiB", text)
	}
	mebibytes := map[string]float64{"m": 1, "g": 1 << 10, "t": 1 << 20}
	number, _ := strconv.ParseFloat(match[1], 64)
	own := strings.ToLower(unit[:1])
	size := number * mebibytes[cmp.Or(match[2], own)] / mebibytes[own]
	switch {
	case size == 0 || size > math.MaxInt32:
		return 0, fmt.Errorf("%q is not a possible size; write it like 4GiB", text)
	case size != math.Trunc(size):
		return 0, fmt.Errorf("%q is not a whole number of %s; write %.0f%s", text, unit, math.Ceil(size), unit)
	}
	return int(size), nil
}

func (m *MiB) parse(text string) error {
	size, err := parseSize(text, "MiB")
	*m = MiB(size)
	return err
}

func (g *GiB) parse(text string) error {
	size, err := parseSize(text, "GiB")
	*g = GiB(size)
	return err
}

// Duration is a length of time. In a stack file it has a unit, as in 90s or 10m.
type Duration time.Duration

var longUnits = strings.NewReplacer(
	"hours", "h", "hour", "h", "minutes", "m", "minute", "m", "mins", "m", "min", "m", "seconds", "s", "second", "s", "secs", "s", "sec", "s")

func (d *Duration) parse(text string) error {
	parsed, err := time.ParseDuration(longUnits.Replace(strings.Join(strings.Fields(lower(text)), "")))
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a length of time; write it with a unit, like 90s or 10m", text)
	}
	*d = Duration(parsed)
	return nil
}

func (d Duration) String() string { return time.Duration(d).String() }

// Release is an Ubuntu release, by number or code name.
type Release string

var codeNames = map[Release]string{"22.04": "jammy", "24.04": "noble", "26.04": "resolute"}

// parse takes the number that YAML makes of an unquoted 24.04.
func (r *Release) parse(text string) error {
	*r = Release(text)
	return nil
}

func (r Release) canonical() Release {
	text := strings.Trim(strings.TrimSuffix(strings.TrimPrefix(lower(string(r)), "ubuntu"), "lts"), " -")
	for number, name := range codeNames {
		if text == name || text == string(number) {
			return number
		}
	}
	return r
}

// Source is the image that the template is built from.
func (t Template) Source() Image {
	if t.Image != nil {
		return *t.Image
	}
	folder := fmt.Sprintf("%s/releases/%s/release/", t.Mirror, codeNames[t.Release])
	return Image{
		URL:         fmt.Sprintf("%subuntu-%s-server-cloudimg-amd64.img", folder, t.Release),
		ChecksumURL: folder + "SHA256SUMS",
	}
}

// Version is a K3s release, such as v1.36.4+k3s1. The v and the +k3s1 may be left out. One that was
// built from a commit ends like +k3s-1a2b3c4d.
type Version string

var versionPattern = regexp.MustCompile(`^[vV]?1\.(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})(-rc\d+)?(?:(?:[+-]|%2[bB])[kK]3[sS]([1-9]\d?|-[0-9a-f]{7,40}(?:-dirty)?))?$`)

// parse takes any scalar, so that an unquoted 1.36 is told what a version looks like.
func (v *Version) parse(text string) error {
	*v = Version(text)
	return nil
}

func (v Version) valid() bool { return versionPattern.MatchString(string(v)) }

func (v Version) canonical() Version {
	match := versionPattern.FindStringSubmatch(string(trim(v)))
	if match == nil {
		return v
	}
	return Version(fmt.Sprintf("v1.%s.%s%s+k3s%s", match[1], match[2], match[3], cmp.Or(match[4], "1")))
}

// Minor is the 36 of v1.36.4.
func (v Version) Minor() int { return v.part(1) }

// Patch is the 4 of v1.36.4.
func (v Version) Patch() int { return v.part(2) }

func (v Version) part(index int) int {
	match := versionPattern.FindStringSubmatch(string(v))
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[index])
	return number
}

// URL is the folder of this release's files on a mirror.
func (v Version) URL(mirror string) string {
	return mirror + "/" + strings.ReplaceAll(string(v), "+", "%2B")
}

// Taint is a Kubernetes taint.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// ParseTaint splits key=value:Effect. It checks nothing.
func ParseTaint(text string) Taint {
	rest, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(rest, "=")
	return Taint{Key: key, Value: value, Effect: effect}
}

// ID is what a node can have only one taint of.
func (t Taint) ID() string { return t.Key + ":" + t.Effect }
