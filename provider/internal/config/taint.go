package config

import (
	"maps"
	"slices"
	"strings"
)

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

// ID identifies a taint by its key and effect. A node can have only one taint with each ID.
func (t Taint) ID() string { return t.Key + ":" + t.Effect }

// mergeTaints lets a later taint replace an earlier one of the same key and effect.
func mergeTaints(lists ...[]string) []string {
	merged := map[string]string{}
	for _, text := range slices.Concat(lists...) {
		taint := ParseTaint(text)
		merged[taint.ID()] = text
	}
	return slices.Sorted(maps.Values(merged))
}
