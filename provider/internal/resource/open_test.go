package resource

import (
	"errors"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// open runs a program with one cluster named core, whose node a wants a VMID at an endpoint. The engine gives the
// cluster these outputs, as it does with the outputs of the old component when an alias matches.
func open(stored fixture, outputs object, endpoint string, vmID int) (e *engine, scope *Scope, err error) {
	e = &engine{
		state: state.Stack(stored), outputs: map[string]object{"core": outputs, "core-owner": {"hex": "generated"}},
	}
	err = e.run(func(ctx *pulumi.Context) (err error) {
		var wants state.Footprint
		wants.AddSites(endpoint)
		wants.AddVMID(vmID)
		scope, err = Open(ctx, e.state, cluster, "core", &pulumi.ResourceState{}, wants)
		if err != nil {
			return err
		}
		scope.MarkFormat(cluster)
		scope.UsePlugin(nil)
		testDrain.Register(scope, "a", object{"owner": scope.Owner()}, pulumix.Val(None{}), scope.Prerequisites)
		return scope.Err()
	})
	return e, scope, err
}

func (e *engine) aliases(name string) (names []string) {
	for _, alias := range e.registered[name].RegisterRPC.GetAliases() {
		names = append(names, alias.GetSpec().GetName())
	}
	return names
}

func TestAComponentWithAnAliasFindsItsRecords(t *testing.T) {
	t.Parallel()
	for _, chain := range []string{cluster, site + cluster} {
		stored := fixture{}.addCluster(chain, "main", "a", "id", 151).addCluster(cluster, "other", "a", "other", 251)
		// The engine's match wins, even if the same edit asks for other machines.
		for _, vmID := range []int{151, 351} {
			e, scope, err := open(stored, object{"kubeconfig": "id"}, "pve1", vmID)
			require.NoError(t, err)
			assertPrior(t, scope.Prior(), "a", "id")
			assert.Equal(t, "id", e.registered["core-a"].Inputs["want"].ObjectValue()["owner"].StringValue())
		}
	}
}

func TestAComponentThatNeverFinishedIsKnownByItsMachines(t *testing.T) {
	t.Parallel()
	stored := fixture{}.addCluster(cluster, "main", "a", "id", 151).add(cluster, "main", nil)
	_, scope, err := open(stored, nil, "pve1", 151)
	require.NoError(t, err)
	assertPrior(t, scope.Prior(), "a", "id")
}

func TestARenameWithoutAnAliasIsRefused(t *testing.T) {
	t.Parallel()
	stored := fixture{}.addCluster(site+cluster, "main", "a", "id", 151)
	const alias = `aliases: ["` + stackURN + site + cluster + `::main"]`
	e, _, err := open(stored, nil, "pve1", 151)
	assert.ErrorContains(t, err, "core wants VM 151")
	assert.ErrorContains(t, err, alias)
	assert.Len(t, e.registered, 1, "no child")
	assert.NotEmpty(t, e.registered["core"].RegisterRPC.GetHooks().GetBeforeCreate(),
		"the real engine would not create the component")

	// 0.1.0 did not refuse such a rename, and left both components in state.
	e, _, err = open(stored.add(cluster, "core", nil), nil, "pve1", 151)
	assert.ErrorContains(t, err, alias)
	assert.ErrorContains(t, err, "pulumi state delete --target-dependents '"+stackURN+cluster+"::core'")
	assert.Empty(t, e.registered)
}

func TestASecondClusterIsNew(t *testing.T) {
	t.Parallel()
	stored := fixture{}.addCluster(cluster, "main", "a", "id", 151)
	for endpoint, vmID := range map[string]int{"pve1": 251, "elsewhere": 151} {
		e, scope, err := open(stored, nil, endpoint, vmID)
		require.NoError(t, err)
		assert.Empty(t, testDrain.All(scope.Prior()))
		assert.Empty(t, e.aliases("core-a"))
		assert.ElementsMatch(t, []string{"core-owner", "core-" + state.FormatName}, e.dependencies("core-a"),
			"a destroy that fails keeps both")
	}
}

func TestAnInterruptedRenameIsFinished(t *testing.T) {
	t.Parallel()
	halfway := func() fixture {
		stored := fixture{}.addCluster(cluster, "main", "a", "id", 151).add(cluster, "core", nil)
		delete(stored, stackURN+cluster+"::main")
		return stored
	}
	later := halfway().add(cluster+"$"+state.Package+"Turn", "core-"+state.FormatName, object{
		"want": float64(state.Format), "formerly": []any{"main"},
	})
	for _, child := range []struct{ token, name string }{{state.OwnerType, "-owner"}, {state.Package + "Claim", "-a"}} {
		old := resource.URN(stackURN + cluster + "$" + child.token + "::main" + child.name)
		later.add(cluster+"$"+child.token, "core"+child.name, later[old].Outputs.(object))
		delete(later, old)
	}
	early := halfway().add(cluster+"$"+state.Package+"Turn", "main-"+state.FormatName,
		object{"want": float64(state.Format)})
	e, _, err := open(early, nil, "pve1", 151)
	require.NoError(t, err)
	assert.Equal(t, []string{"main-" + state.FormatName}, e.aliases("core-"+state.FormatName))

	_, scope, err := open(later, nil, "pve1", 351)
	require.NoError(t, err)
	assertPrior(t, scope.Prior(), "a", "id")

	for name, stored := range map[string]fixture{
		"only the component is renamed": halfway(), "some children are": later,
	} {
		e, scope, err := open(stored, nil, "pve1", 151)
		require.NoError(t, err, name)
		assertPrior(t, scope.Prior(), "a", "id")
		assert.Equal(t, []string{"main-a", "core-a"}, e.aliases("core-a"), name)
	}
}

func TestOnlyWhatNoMachineDependsOnCanBeReplaced(t *testing.T) {
	t.Parallel()
	const command = "command:remote:Command"
	stored := fixture{}.addCluster(cluster, "core", "a", "id", 151).add(cluster+"$"+command, "core-a", nil)
	e, scope, err := open(stored, nil, "pve1", 151)
	require.NoError(t, err)
	for _, name := range []string{"core", "core-a", "core-owner"} {
		assert.NotEmpty(t, e.registered[name].RegisterRPC.GetHooks().GetBeforeCreate(), name)
	}
	create := func(token, name string) error {
		return scope.refuseReplacement(&pulumi.ResourceHookArgs{Type: tokens.Type(token), Name: name})
	}
	for token, name := range map[string]string{
		state.Package + "ProxmoxClaim": "core-a", state.OwnerType: "core-owner",
		state.PasswordType: "core-server-token", state.PluginType: "core",
	} {
		assert.ErrorContains(t, create(token, name), name+" cannot be replaced")
	}
	assert.NoError(t, create(command, "core-a"))
	assert.NoError(t, create(state.Package+"ProxmoxClaim", "core-b"), "it is new")
}

func TestAComponentThatCannotBeRegisteredIsAnError(t *testing.T) {
	t.Parallel()
	failure := errors.New("its template failed")
	require.Error(t, (&engine{failure: failure}).run(func(ctx *pulumi.Context) error {
		scope, err := NewScope(ctx, cluster, "core", &pulumi.ResourceState{})
		require.NoError(t, err)
		scope.SetPrior(&state.Prior{})
		assert.ErrorContains(t, scope.Err(), failure.Error())
		return scope.Err()
	}))
}

func TestARecordOfAnOlderTypeGetsAnAlias(t *testing.T) {
	t.Parallel()
	stored := fixture{}.addCluster(cluster, "core", "a", "id", 151)
	e, _, err := open(stored, nil, "pve1", 151)
	require.NoError(t, err)
	drain := e.registered["core-a"]
	assert.Equal(t, state.Package+"NodeDrain", drain.TypeToken)
	require.Len(t, drain.RegisterRPC.GetAliases(), 1)
	assert.Equal(t, state.Package+"Turn", drain.RegisterRPC.GetAliases()[0].GetSpec().GetType())
	assert.Equal(t, state.Package+"Turn", e.registered["core-"+state.FormatName].TypeToken,
		"0.1.0 must still find the marker")

	prior := stored.add(cluster+"$"+state.Package+"Charter", "core-charter", nil).Of(cluster, "core")
	assert.Equal(t, []state.Alias{{Type: state.Package + "Charter", Name: "core-charter"}},
		prior.Aliases(state.Package+"ClusterState", "core-state", "core"))
	assert.Empty(t, prior.Aliases(state.OwnerType, "core-owner", "core"))
}
