package step

import (
	"sync"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// engine stands in for Pulumi's. It serves a state, and keeps what is registered.
type engine struct {
	state map[string]any
	// outputs are what a resource gets back, by name.
	outputs map[string]map[string]any

	mutex      sync.Mutex
	registered map[string]pulumi.MockResourceArgs
}

func (e *engine) Call(pulumi.MockCallArgs) (resource.PropertyMap, error) {
	resources := map[string]any{}
	for urn, outputs := range e.state {
		resources[urn] = map[string]any{"outputs": outputs}
	}
	return resource.NewPropertyMapFromMap(map[string]any{"outputs": resources}), nil
}

func (e *engine) NewResource(args pulumi.MockResourceArgs) (string, resource.PropertyMap, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.registered[args.Name] = args
	return args.Name, resource.NewPropertyMapFromMap(e.outputs[args.Name]), nil
}

func (e *engine) run(program pulumi.RunFunc) error {
	e.registered = map[string]pulumi.MockResourceArgs{}
	return pulumi.RunErr(program, pulumi.WithMocks("p", "s", e))
}

func TestStateIsReadWithItsSecrets(t *testing.T) {
	t.Parallel()
	const urn = "urn:pulumi:s::p::proxk3s:index:K3sCluster::home"
	e := &engine{state: map[string]any{urn: map[string]any{"serverToken": &resource.Secret{Element: resource.NewProperty("token")}}}}
	require.NoError(t, e.run(func(ctx *pulumi.Context) error {
		state, err := ReadState(ctx)
		assert.Equal(t, State{urn: {map[string]any{"serverToken": "token"}}}, state)
		return err
	}))
}
