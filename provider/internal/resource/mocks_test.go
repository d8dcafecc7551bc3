package resource

import (
	"errors"
	"sync"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// engine is a mock of Pulumi's engine. It serves a state, and remembers what is registered.
type engine struct {
	state state.Stack
	// outputs are what a resource gets back, by name.
	outputs map[string]object
	// hold, if set, runs before a resource is registered.
	hold func(name string)
	// failure, if set, is the error of every registration.
	failure error
	// readErrors are the errors of the first reads of the state.
	readErrors []error

	mutex      sync.Mutex
	registered map[string]pulumi.MockResourceArgs
}

func (e *engine) Call(pulumi.MockCallArgs) (resource.PropertyMap, error) {
	if len(e.readErrors) > 0 {
		err := e.readErrors[0]
		e.readErrors = e.readErrors[1:]
		return nil, err
	}
	resources := map[string]any{}
	for urn, each := range e.state {
		resources[string(urn)] = object{"outputs": each.Outputs}
	}
	return resource.NewPropertyMapFromMap(map[string]any{"outputs": resources}), nil
}

func (e *engine) NewResource(args pulumi.MockResourceArgs) (string, resource.PropertyMap, error) {
	if e.hold != nil {
		e.hold(args.Name)
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.registered[args.Name] = args
	outputs := resource.NewPropertyMapFromMap(e.outputs[args.Name])
	if args.Custom && len(outputs) == 0 {
		outputs["got"] = resource.NewProperty(resource.PropertyMap{})
	}
	return args.Name, outputs, e.failure
}

func (e *engine) run(program pulumi.RunFunc) error {
	e.registered = map[string]pulumi.MockResourceArgs{}
	return pulumi.RunErr(program, pulumi.WithMocks("p", "s", e))
}

func (e *engine) dependencies(name string) (names []string) {
	for _, urn := range e.registered[name].RegisterRPC.GetDependencies() {
		names = append(names, resource.URN(urn).Name())
	}
	return names
}

func readState(ctx *pulumi.Context) error {
	_, err := ReadState(ctx)
	return err
}

func TestStateIsReadWithItsSecrets(t *testing.T) {
	t.Parallel()
	const urn = "urn:pulumi:s::p::proxk3s:index:K3sCluster::home"
	e := &engine{
		state: state.Stack{urn: {object{"serverToken": &resource.Secret{Element: resource.NewProperty("token")}}}},
	}
	require.NoError(t, e.run(func(ctx *pulumi.Context) error {
		stored, err := ReadState(ctx)
		assert.Equal(t, state.Stack{urn: {map[string]any{"serverToken": "token"}}}, stored)
		return err
	}))
}

func TestStateIsReadAgainWhileACheckpointIsBeingSaved(t *testing.T) {
	t.Parallel()
	saving := errors.New("failed to load checkpoint: EOF")
	require.NoError(t, (&engine{readErrors: []error{saving, saving}}).run(readState))
	require.ErrorContains(t, (&engine{readErrors: []error{errors.New("unknown stack")}}).run(readState), "unknown stack")
}
