package plan

import (
	"testing"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
)

// AddDefault adds a K3s setting to the current NodeFormat until the test ends. The test must not be parallel.
func AddDefault(t *testing.T, key string, value any) {
	before := addedDefaults[NodeFormat]
	addedDefaults[NodeFormat] = func(n config.Node) { n.SetDefault(key, value) }
	t.Cleanup(func() { addedDefaults[NodeFormat] = before })
}
