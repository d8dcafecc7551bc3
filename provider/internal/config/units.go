package config

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)[\s\p{Zs}]*(?:([mgt])i?b?)?$`)

// parseSize reads a size as a whole number of the given unit. G, GB and GiB are all binary, as in Proxmox.
func parseSize[T spec.MiB | spec.GiB](target *T, text, unit string) error {
	match := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return fmt.Errorf("%q is not a size; write it like 4GiB or 512MiB", text)
	}
	mebibytes := map[string]float64{"m": 1, "g": 1 << 10, "t": 1 << 20}
	number, _ := strconv.ParseFloat(match[1], 64)
	targetUnit := strings.ToLower(unit[:1])
	size := number * mebibytes[cmp.Or(match[2], targetUnit)] / mebibytes[targetUnit]
	switch {
	case size == 0 || size > math.MaxInt32:
		return fmt.Errorf("%q is not a possible size; write it like 4GiB", text)
	case size != math.Trunc(size):
		return fmt.Errorf("%q is not a whole number of %s; write %.0f%s", text, unit, math.Ceil(size), unit)
	}
	*target = T(size)
	return nil
}

var longUnits = strings.NewReplacer(
	"hours", "h", "hour", "h", "minutes", "m", "minute", "m", "mins", "m", "min", "m", "seconds", "s", "second", "s",
	"secs", "s", "sec", "s")

func parseDuration(target *spec.Duration, text string) error {
	parsed, err := time.ParseDuration(longUnits.Replace(strings.Join(strings.Fields(Lower(text)), "")))
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a length of time; write it with a unit, like 90s or 10m", text)
	}
	*target = spec.Duration(parsed)
	return nil
}
