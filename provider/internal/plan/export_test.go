package plan

import (
	"testing"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
)

// AddDefault has today's format bring a K3s setting, for the length of a test that is not parallel.
func AddDefault(t *testing.T, key string, value any) {
	addedDefaults[NodeFormat] = func(n config.Node) { n.SetDefault(key, value) }
	t.Cleanup(func() { delete(addedDefaults, NodeFormat) })
}
