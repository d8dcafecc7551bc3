package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestAMachineKeepsItsKeyAndItsName(t *testing.T) {
	t.Parallel()
	const urn, group, alone = "urn:pulumi:s::p::", "proxk3s:index:Machines", "proxk3s:index:Machine"
	stack := state.Stack{
		urn + group + "$" + alone + "::failed":          {},
		urn + group + "$" + alone + "::web":             {Outputs: map[string]any{"sshPrivateKey": "the group's"}},
		urn + alone + "::store":                         {Outputs: map[string]any{"sshPrivateKey": "its own"}},
		urn + alone + "$proxk3s:index:Intent::store-db": {Outputs: map[string]any{"want": map[string]any{}}},
	}
	assert.Equal(t, spec.Secret("the group's"), MachineKey(stack.Of(group, "machines")), "though state has no seed")
	assert.Equal(t, spec.Secret("its own"), MachineKey(stack.Of(alone, "store")))
	assert.Empty(t, MachineKey(stack.Of(alone, "new")))
	assert.Equal(t, "db", FirstMachineName(stack.Of(alone, "store")))
	assert.Empty(t, FirstMachineName(stack.Of(alone, "new")))
}
