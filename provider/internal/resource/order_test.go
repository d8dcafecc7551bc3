package resource

import (
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

var (
	testType = Type[object, object, object]{Name: "Step"}
	nothing  = pulumix.Val(object{})
)

// inScope runs a program with one component, named c.
func (e *engine) inScope(t *testing.T, program func(*Scope)) {
	t.Helper()
	require.NoError(t, e.run(func(ctx *pulumi.Context) error {
		scope, err := NewScope(ctx, cluster, "c", &pulumi.ResourceState{})
		require.NoError(t, err)
		scope.SetPrior(e.state.Of(cluster, "c"))
		scope.UsePlugin(nil)
		program(scope)
		return scope.Err()
	}))
}

func TestWaitForWaitsAndRecordsNoDependency(t *testing.T) {
	t.Parallel()
	arrivals := make(chan string, 10)
	e := &engine{outputs: map[string]object{"c-first": {"got": object{"key": "value"}}}, hold: func(name string) {
		if name == "c-first" {
			time.Sleep(100 * time.Millisecond)
		}
		arrivals <- name
	}}
	e.inScope(t, func(scope *Scope) {
		first := testType.Register(scope, "first", object{}, nothing)
		second := testType.Register(scope, "second", object{}, nothing, scope.WaitFor(first.Resource))
		testType.Register(scope, "third", object{}, Detach(first.Status), scope.WaitFor(second.Resource))
	})
	for _, name := range []string{"c", "c", "c-first", "c-second", "c-third"} {
		assert.Equal(t, name, <-arrivals)
	}
	assert.Empty(t, e.dependencies("c-second"))
	assert.Empty(t, e.dependencies("c-third"))
	assert.Equal(t, "value",
		e.registered["c-third"].Inputs["using"].SecretValue().Element.ObjectValue()["key"].StringValue())
}

func TestWaitForDependsOnAResourceThatFailed(t *testing.T) {
	t.Parallel()
	e := &engine{}
	e.inScope(t, func(scope *Scope) {
		failed := testType.Register(scope, "failed", object{}, nothing).Resource.(*resourceState)
		// The mocks cannot fail a resource and continue, as the engine does under --continue-on-error.
		failed.Finished = pulumi.UnsafeUnknownOutput(nil).(pulumi.AnyOutput)
		testType.Register(scope, "next", object{}, nothing, scope.WaitFor(failed))

		result, err := internals.UnsafeAwaitOutput(t.Context(),
			Detach(pulumix.Apply(failed.Finished, func(any) string { return "" })))
		require.NoError(t, err)
		assert.False(t, result.Known)
	})
	assert.Equal(t, []string{"c-failed"}, e.dependencies("c-next"))
}

func TestAProtectionDependsOnAllThatItGuards(t *testing.T) {
	t.Parallel()
	run := func(stored state.Stack, on bool) *engine {
		e := &engine{state: stored}
		e.inScope(t, func(scope *Scope) {
			for name, on := range map[string]bool{"db": on, "web": false} {
				own := scope.Child(state.Package+"Machine", name, &pulumi.ResourceState{})
				testType.Register(own, name+"-step", object{}, nothing)
				own.Protect(name, on)
			}
			require.NoError(t, ProtectStack(scope.Ctx, stored, on, []*Scope{scope}))
		})
		return e
	}
	e := run(state.Stack{}, true)
	assert.ElementsMatch(t, []string{"c-db-step"}, e.dependencies("c-db"))
	assert.ElementsMatch(t, []string{"c", "c-db", "c-db-step", "c-web-step"}, e.dependencies(state.ProtectionName))
	assert.NotContains(t, e.registered, "c-web")
	assert.NotContains(t, run(state.Stack{}, false).registered, state.ProtectionName)

	stored := fixture{}.add(state.ProtectionType, state.ProtectionName, nil).add(cluster+"$"+state.ProtectionType,
		"c-db", object{"protect": true})
	assert.Equal(t, []string{"db"}, state.Protected(stored.Of(cluster, "c")))
	lifted := run(state.Stack(stored), false)
	for _, name := range []string{"c-db", state.ProtectionName} {
		assert.True(t, e.registered[name].RegisterRPC.GetProtect(), name)
		require.Contains(t, lifted.registered, name, "Pulumi would refuse to delete it")
		assert.False(t, lifted.registered[name].RegisterRPC.GetProtect(), name)
	}
}
