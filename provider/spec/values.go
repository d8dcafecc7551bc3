package spec

import (
	"fmt"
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

// MiB is an amount of memory. In a stack file, a number without a unit means MiB.
type MiB int

// GiB is the size of a disk. In a stack file, a number without a unit means GiB.
type GiB int

// Duration is a length of time. In a stack file it has a unit, as in 90s or 10m.
type Duration time.Duration

// String writes the duration with its units, as in 10m0s.
func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText writes the unit, so that a stack's JSON reads as a stack file.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText accepts the same text as [time.ParseDuration].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// Release is an Ubuntu release, by number or code name.
type Release string

// Version is a K3s release, such as v1.36.4+k3s1. The v and the +k3s1 may be left out. One that was
// built from a commit ends like +k3s-1a2b3c4d.
type Version string

// Minor is the 36 of v1.36.4. It is 0 if v is not a version.
func (v Version) Minor() int { return v.numbers()[1] }

// Patch is the 4 of v1.36.4. It is 0 if v is not a version.
func (v Version) Patch() int { return v.numbers()[2] }

func (v Version) numbers() (n [3]int) {
	// What is missing counts as 0.
	_, _ = fmt.Sscanf(strings.TrimLeft(string(v), "vV"), "%d.%d.%d", &n[0], &n[1], &n[2])
	return n
}
