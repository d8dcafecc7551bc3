package step

import (
	"maps"
	"slices"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const (
	stackURN = "urn:pulumi:s::p::"
	cluster  = module + "K3sCluster"
	site     = "my:index:Site$"
)

type object = map[string]any

var testTurn = Kind[object, None, None]{Name: "Turn"}

func (s State) add(chain, name string, outputs object) State {
	s[resource.URN(stackURN+chain+"::"+name)] = struct{ Outputs any }{outputs}
	return s
}

// addCluster adds what 0.1.0 stored of a cluster with one node. Its owner and token are id.
func (s State) addCluster(chain, name, node, id string, vmID float64) State {
	s.add(chain, name, object{"kubeconfig": id})
	s.add(chain+"$"+pluginType, name, object{settingsKey: `{"proxmox": {"endpoints": ["pve1"]}}`})
	s.add(chain+"$"+ownerType, name+"-owner", object{"hex": id})
	s.add(chain+"$"+passwordType, name+"-server-token", object{"result": id})
	s.add(chain+"$"+module+"Turn", name+"-"+node, object{"want": object{"pool": id}})
	return s.add(chain+"$"+module+"Claim", name+"-"+node, object{"want": object{"owner": id, "slot": object{"vmId": vmID}}})
}

func assertPast(t *testing.T, past *Past, node, id string) {
	t.Helper()
	assert.Equal(t, map[string]*Record[object, None]{node: {Want: object{"pool": id}}}, testTurn.All(past))
	assert.Equal(t, id, LastOwner(past))
	assert.Equal(t, spec.Secret(id), LastPassword(past, "server-token"))
	assert.NoError(t, past.Err())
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
	state := State{}
	for _, c := range clusters {
		state.addCluster(c.chain, c.name, c.node, c.chain+c.name, 151)
	}
	for _, c := range clusters {
		assertPast(t, state.At(component{c.chain, c.name}.urn()), c.node, c.chain+c.name)
	}
	assertPast(t, state.Of(cluster, "prod"), "eu-server-1", cluster+"prod")
	assert.Empty(t, testTurn.All(state.Of(cluster, "pro")))

	// A step that has no claim beside it says its own name.
	state.add(cluster+"$"+module+"Turn", "prod-eu-server-2", object{nameKey: "eu-server-2"})
	assert.Equal(t, []string{"eu-server-1", "eu-server-2"}, slices.Sorted(maps.Keys(testTurn.All(state.Of(cluster, "prod")))))
	assert.Len(t, testTurn.All(state.Of(cluster, "prod-eu")), 1)
}

func TestTheOwnerThatClaimsHoldWins(t *testing.T) {
	t.Parallel()
	const group = module + "Machines"
	for kind, want := range map[string]object{
		"Claim": {"owner": "first"}, "Tenancy": {"owner": "first"}, "TemplateClaim": {"owner": "first"},
		"DomainClaim": {"title": object{"owner": "first"}},
	} {
		state := State{}.add(groupMember+"$"+module+kind, "machines-web", object{"want": want})
		assert.Equal(t, "first", LastOwner(state.Of(group, "machines")), "%s, without a generated owner", kind)

		state.add(group+"$"+ownerType, "machines-owner", object{"hex": "another"})
		state.add(groupMember+"$"+module+kind, "machines-db", object{"want": object{"owner": "another"}})
		assert.Equal(t, "first", LastOwner(state.Of(group, "machines")), "%s, with one generated anew", kind)
	}
	assert.Equal(t, spec.Unknown, LastOwner(State{}.Of(group, "machines")))
}

func TestAStateOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	state := State{}.addCluster(cluster, "home", "a", "id", 151)
	state.add(cluster+"$"+module+"Turn", "home-"+formatName, object{"want": float64(Format)})
	assertPast(t, state.Of(cluster, "home"), "a", "id")

	state.add(groupMember+"$"+module+"Intent", "machines-web"+formatSuffix, object{"want": float64(Format + 1)})
	const refusal = "a newer proxk3s wrote this stack's state, in format 3"
	assert.ErrorContains(t, state.Of(cluster, "home").Err(), refusal)
	assert.ErrorContains(t, (&engine{state: state}).run(readState), refusal)
}

func TestARecordThatCannotBeReadIsAnError(t *testing.T) {
	t.Parallel()
	past := State{}.add(cluster+"$"+module+"Turn", "home-a", object{"want": "text"}).Of(cluster, "home")
	testTurn.All(past)
	assert.ErrorContains(t, past.Err(), "was it written by a newer proxk3s?")
}
