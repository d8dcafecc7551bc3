package proxmoxve

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// options parses "first,a=1,b=2". A value that has no name gets the given one.
func options(list, unnamed string) params {
	parsed := params{}
	for option := range strings.SplitSeq(list, ",") {
		if name, value, named := strings.Cut(option, "="); named {
			parsed[name] = value
		} else if option != "" {
			parsed[unnamed] = option
		}
	}
	return parsed
}

// number reads a numeric value, which is fallback when unset.
func (p params) number(name, fallback string) float64 {
	n, _ := strconv.ParseFloat(cmp.Or(p[name], fallback), 64)
	return n
}

// drive is a volume that is attached to a VM.
type drive struct {
	slot, volume, store string
	bytes               int
	options             params
}

func (d drive) gibibytes() int    { return d.bytes >> 30 }
func (d drive) isCloudInit() bool { return strings.Contains(d.volume, "-cloudinit") }

var driveSlot = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)

// drivesOf returns the drives by slot, except the empty and the physical CD-ROM.
func drivesOf(config params) map[string]drive {
	drives := map[string]drive{}
	for slot, value := range config {
		o := options(value, "file")
		if store, _, stored := strings.Cut(o["file"], ":"); stored && driveSlot.MatchString(slot) {
			drives[slot] = drive{slot: slot, volume: o["file"], store: store, bytes: parseSize(o["size"]), options: o}
		}
	}
	return drives
}

// cloudInitDrive returns the zero drive if there is none.
func cloudInitDrive(config params) drive {
	for _, d := range drivesOf(config) {
		if d.isCloudInit() {
			return d
		}
	}
	return drive{}
}

func parseSize(size string) int {
	digits := strings.TrimRight(size, "KMGT")
	n, _ := strconv.ParseFloat(digits, 64)
	return int(n * math.Pow(1024, float64(strings.Index(" KMGT", size[len(digits):]))))
}
