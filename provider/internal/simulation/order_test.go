package simulation

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// machineSteps are the resources of each platform's machine, in order.
var machineSteps = map[spec.Platform][]string{
	spec.PlatformProxmox:  {"Claim", "VirtualMachine", "Guest"},
	spec.PlatformLibvirt:  {"DomainClaim", "Domain"},
	spec.PlatformExisting: {"Tenancy"},
}

// onEachPlatform gives a test the file of three servers and three agents, two of which may be down at once.
func onEachPlatform(t *testing.T, test func(t *testing.T, fresh func() *world)) {
	t.Parallel()
	e := newEngine(t)
	for _, platform := range platforms {
		t.Run(string(platform), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, func() *world {
					w := newWorld(e, 0)
					w.file = newFile(3, 3, platform, platform)
					w.file.pools["w"].MaxUnavailable = 2
					return w
				})
			})
		})
	}
}

// waitingFor runs the file, and holds one step back for as long as any other can go on. It gives those that waited for it.
func (w *world) waitingFor(t *testing.T, held id) []id {
	t.Helper()
	o, err := w.preview()
	require.NoError(t, err)
	r := w.newRun(o)
	r.held = held
	require.NoError(t, r.up())
	require.Contains(t, r.ran, held)
	assert.Empty(t, w.violations)
	return r.late
}

// namesOf picks the steps of one kind.
func namesOf(kind string, ids []id) (names []string) {
	for _, i := range ids {
		if i.kind == kind {
			names = append(names, i.name)
		}
	}
	slices.Sort(names)
	return names
}

// followers has, for a node of a roll, the nodes that wait for it. The first two agents go together.
var followers = map[string][]string{
	"h-s-1": {"h-s-2", "h-s-3", "h-w-1", "h-w-2", "h-w-3"},
	"h-s-2": {"h-s-3", "h-w-1", "h-w-2", "h-w-3"},
	"h-s-3": {"h-w-1", "h-w-2", "h-w-3"},
	"h-w-1": {"h-w-3"},
	"h-w-2": {"h-w-3"},
	"h-w-3": nil,
}

func TestATurnWaitsUntilTheNodesBeforeItAreBack(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, fresh func() *world) {
		w := fresh()
		w.waitingFor(t, id{"Charter", "charter"})
		for _, name := range sorted(followers) {
			w.file.pools["s"].Restart++
			w.file.pools["w"].Restart++
			late := w.waitingFor(t, id{"Member", name})
			assert.Equal(t, followers[name], namesOf("Turn", late), "after %s", name)
			assert.Contains(t, late, id{"Roster", "roster"})
		}
	})
}

func TestASetupWaitsUntilTheNodesBeforeItAreReady(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, fresh func() *world) {
		w := fresh()
		w.waitingFor(t, id{"Charter", "charter"})
		for _, name := range sorted(followers) {
			w.file.pools["s"].Setup, w.file.pools["w"].Setup = "echo "+name, "echo "+name
			assert.Equal(t, followers[name], namesOf("Setup", w.waitingFor(t, id{"Member", name})), "after %s", name)
		}
	})
}

func TestNewNodesAreMadeTogetherAndServersJoinInTurn(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, fresh func() *world) {
		late := fresh().waitingFor(t, id{"Member", "h-s-1"})
		assert.Equal(t, followers["h-s-1"], namesOf("Member", late))
		assert.Empty(t, namesOf("Command", late))
		assert.Equal(t, []string{"h-s-3"}, namesOf("Member", fresh().waitingFor(t, id{"Member", "h-s-2"})))
	})
}

func TestEachStepOfANodeWaitsForTheOneBefore(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, fresh func() *world) {
		const node = "h-s-1"
		chain := []id{{"Charter", "charter"}, {"Turn", node}}
		for _, kind := range machineSteps[fresh().file.pools["s"].Platform] {
			chain = append(chain, id{kind, node})
		}
		chain = append(chain, id{"Setup", node}, id{"Command", node}, id{"Member", node}, id{"Roster", "roster"}, id{"Kubeconfig", "kubeconfig"})
		for i, held := range chain {
			w := fresh()
			w.file.pools["s"].numbers, w.file.pools["w"].numbers, w.file.pools["s"].Setup = []int{1}, []int{1}, "true"
			assert.Subset(t, w.waitingFor(t, held), append(slices.Clone(chain[i+1:]), id{"Addons", "addons"}), "after %s", held)
			// A destroy goes by what is recorded, in reverse.
			assert.Subset(t, w.state.dependents(held), chain[i:], "after %s", held)
		}
	})
}

func TestOnlyAClaimDeletesAMachineAndProtectStopsADestroyAtBothEnds(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, fresh func() *world) {
		w := fresh()
		w.file.protect = true
		w.waitingFor(t, id{"Charter", "charter"})
		for i, r := range w.state {
			assert.Equal(t, i.kind == "VirtualMachine", r.retained, "%s", i)
		}
		assert.True(t, w.state[id{"Charter", "charter"}].protected)
		assert.True(t, w.state[id{"Addons", "addons"}].protected)

		w.file.remove("h-w-3")
		w.waitingFor(t, id{"Roster", "roster"})
		assert.NotContains(t, w.machines, "h-w-3")
		assert.Len(t, w.machines, 5)
	})
}
