package resource

import (
	"maps"
	"slices"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const (
	stackURN = "urn:pulumi:s::p::"
	cluster  = state.Package + "K3sCluster"
	site     = "my:index:Site$"
)

type object = map[string]any

// fixture is a state that a test builds.
type fixture state.Stack

func (s fixture) Of(token, name string) *state.Prior { return state.Stack(s).Of(token, name) }

var testDrain = Type[object, None, None]{Name: "NodeDrain"}

func (s fixture) add(chain, name string, outputs object) fixture {
	s[resource.URN(stackURN+chain+"::"+name)] = struct{ Outputs any }{outputs}
	return s
}

// addCluster adds what 0.1.0 stored for a cluster with one node. id is used as both its owner and its token.
func (s fixture) addCluster(chain, name, node, id string, vmID float64) fixture {
	s.add(chain, name, object{"kubeconfig": id})
	s.add(chain+"$"+state.PluginType, name, object{state.SettingsKey: `{"proxmox": {"endpoints": ["pve1"]}}`})
	s.add(chain+"$"+state.OwnerType, name+"-owner", object{"hex": id})
	s.add(chain+"$"+state.PasswordType, name+"-server-token", object{"result": id})
	s.add(chain+"$"+state.Package+"Turn", name+"-"+node, object{"want": object{"pool": id}})
	return s.add(chain+"$"+state.Package+"Claim", name+"-"+node, object{
		"want": object{"owner": id, "slot": object{"vmId": vmID}},
	})
}

func assertPrior(t *testing.T, prior *state.Prior, node, id string) {
	t.Helper()
	assert.Equal(t, map[string]*Record[object, None]{node: {Spec: object{"pool": id}}}, testDrain.All(prior))
	assert.Equal(t, id, state.LastOwner(prior))
	assert.Equal(t, spec.Secret(id), state.LastPassword(prior, "server-token"))
	assert.NoError(t, prior.Err())
}

func TestClustersNeverReadEachOthersRecords(t *testing.T) {
	t.Parallel()
	clusters := []struct{ chain, name, node string }{
		{cluster, "prod", "eu-server-1"},
		{cluster, "prod-eu", "us-server-1"},
		{cluster, "prod-server", "a"},
		{site + cluster, "prod", "eu-server-1"},
		{"my:index:Other$" + cluster, "prod", "eu-server-1"},
		{cluster + "$" + cluster, "prod", "b"},
	}
	stored := fixture{}
	for _, c := range clusters {
		stored.addCluster(c.chain, c.name, c.node, c.chain+c.name, 151)
	}
	for _, c := range clusters {
		assertPrior(t, state.Stack(stored).At(resource.URN(stackURN+c.chain+"::"+c.name)), c.node, c.chain+c.name)
	}
	assertPrior(t, stored.Of(cluster, "prod"), "eu-server-1", cluster+"prod")
	assert.Empty(t, testDrain.All(stored.Of(cluster, "pro")))

	// A resource without a claim of the same name is recognized by the name in its outputs.
	stored.add(cluster+"$"+state.Package+"Turn", "prod-eu-server-2", object{state.NameKey: "eu-server-2"})
	assert.Equal(t, []string{"eu-server-1", "eu-server-2"},
		slices.Sorted(maps.Keys(testDrain.All(stored.Of(cluster, "prod")))))
	assert.Len(t, testDrain.All(stored.Of(cluster, "prod-eu")), 1)
}

func TestTheOwnerThatClaimsHoldWins(t *testing.T) {
	t.Parallel()
	const group = state.Package + "Machines"
	for typ, want := range map[string]object{
		"Claim": {"owner": "first"}, "Tenancy": {"owner": "first"}, "TemplateClaim": {"owner": "first"},
		"DomainClaim": {"title": object{"owner": "first"}},
	} {
		stored := fixture{}.add(state.MachinesToken+"$"+state.MachineToken+"$"+state.Package+typ,
			"machines-web", object{"want": want})
		assert.Equal(t, "first", state.LastOwner(stored.Of(group, "machines")), "%s, without a generated owner", typ)

		stored.add(group+"$"+state.OwnerType, "machines-owner", object{"hex": "another"})
		stored.add(state.MachinesToken+"$"+state.MachineToken+"$"+state.Package+typ, "machines-db",
			object{"want": object{"owner": "another"}})
		assert.Equal(t, "first", state.LastOwner(stored.Of(group, "machines")), "%s, with one generated again", typ)
	}
	assert.Equal(t, spec.Unknown, state.LastOwner(fixture{}.Of(group, "machines")))
}

func TestAStateOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	stored := fixture{}.addCluster(cluster, "home", "a", "id", 151)
	stored.add(cluster+"$"+state.Package+"Turn", "home-"+state.FormatName, object{"want": float64(state.Format)})
	assertPrior(t, stored.Of(cluster, "home"), "a", "id")

	stored.add(state.MachinesToken+"$"+state.MachineToken+"$"+state.Package+"Intent",
		"machines-web"+state.FormatSuffix, object{"want": float64(state.Format + 1)})
	const refusal = "a newer proxk3s wrote this stack's state, in format 3"
	assert.ErrorContains(t, stored.Of(cluster, "home").Err(), refusal)
	assert.ErrorContains(t, (&engine{state: state.Stack(stored)}).run(readState), refusal)
}

func TestARecordThatCannotBeReadIsAnError(t *testing.T) {
	t.Parallel()
	prior := fixture{}.add(cluster+"$"+state.Package+"Turn", "home-a", object{"want": "text"}).Of(cluster, "home")
	testDrain.All(prior)
	assert.ErrorContains(t, prior.Err(), "was it written by a newer proxk3s?")
}
