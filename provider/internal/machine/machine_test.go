package machine

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestAMachineKeepsItsKeyAndItsName(t *testing.T) {
	t.Parallel()
	const urn, group, alone = "urn:pulumi:s::p::", "proxk3s:index:Machines", "proxk3s:index:Machine"
	state := step.State{
		urn + group + "$" + alone + "::failed":          {},
		urn + group + "$" + alone + "::web":             {Outputs: map[string]any{"sshPrivateKey": "the group's"}},
		urn + alone + "::store":                         {Outputs: map[string]any{"sshPrivateKey": "its own"}},
		urn + alone + "$proxk3s:index:Intent::store-db": {Outputs: map[string]any{"want": map[string]any{}}},
	}
	assert.Equal(t, spec.Secret("the group's"), Key(state.Of(group, "machines")), "though state has no seed")
	assert.Equal(t, spec.Secret("its own"), Key(state.Of(alone, "store")))
	assert.Empty(t, Key(state.Of(alone, "new")))
	assert.Equal(t, "db", FirstName(state.Of(alone, "store")))
	assert.Empty(t, FirstName(state.Of(alone, "new")))
}
