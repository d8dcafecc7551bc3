package simulation

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// machineResources are the resources of each platform's machine, in order.
var machineResources = map[spec.Platform][]string{
	spec.PlatformProxmox:  {"ProxmoxClaim", "VirtualMachine", "ProxmoxBoot"},
	spec.PlatformLibvirt:  {"LibvirtClaim", "LibvirtDomain"},
	spec.PlatformExisting: {"HostClaim"},
}

// onEachPlatform runs a test on each platform. makeWorld returns a new world whose file has three servers and three
// agents. Two of the agents may be down at once.
func onEachPlatform(t *testing.T, test func(t *testing.T, makeWorld func() *world)) {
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

// waitingFor runs the file, and holds one resource back for as long as any other can go on. It returns the resources
// that waited for it.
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

// namesOf returns the names of the resources of one type.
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

func TestADrainWaitsUntilTheNodesBeforeItAreBack(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		w := makeWorld()
		w.waitingFor(t, id{"ClusterState", "state"})
		for _, name := range sorted(followers) {
			w.file.pools["s"].Restart++
			w.file.pools["w"].Restart++
			late := w.waitingFor(t, id{"NodeReady", name})
			assert.Equal(t, followers[name], namesOf("NodeDrain", late), "after %s", name)
			assert.Contains(t, late, id{"NodeRemoval", "removal"})
		}
	})
}

func TestASetupWaitsUntilTheNodesBeforeItAreReady(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		w := makeWorld()
		w.waitingFor(t, id{"ClusterState", "state"})
		for _, name := range sorted(followers) {
			w.file.pools["s"].Setup, w.file.pools["w"].Setup = "echo "+name, "echo "+name
			late := w.waitingFor(t, id{"NodeReady", name})
			assert.Equal(t, followers[name], namesOf("NodeSetup", late), "after %s", name)
		}
	})
}

func TestNewNodesAreMadeTogetherAndServersJoinInTurn(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		late := makeWorld().waitingFor(t, id{"NodeReady", "h-s-1"})
		assert.Equal(t, followers["h-s-1"], namesOf("NodeReady", late))
		assert.Empty(t, namesOf("Command", late))
		assert.Equal(t, []string{"h-s-3"}, namesOf("NodeReady", makeWorld().waitingFor(t, id{"NodeReady", "h-s-2"})))
	})
}

func TestEachResourceOfANodeWaitsForTheOneBefore(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		const node = "h-s-1"
		chain := []id{{"ClusterState", "state"}, {"NodeDrain", node}}
		for _, kind := range machineResources[makeWorld().file.pools["s"].Platform] {
			chain = append(chain, id{kind, node})
		}
		chain = append(chain, id{"NodeSetup", node}, id{"Command", node}, id{"NodeReady", node},
			id{"NodeRemoval", "removal"}, id{"Kubeconfig", "kubeconfig"})
		for i, held := range chain {
			w := makeWorld()
			w.file.pools["s"].numbers, w.file.pools["w"].numbers, w.file.pools["s"].Setup = []int{1}, []int{1}, "true"
			assert.Subset(t, w.waitingFor(t, held), append(slices.Clone(chain[i+1:]), id{"Addons", "addons"}),
				"after %s", held)
			// A destroy follows the recorded dependencies in reverse.
			assert.Subset(t, w.state.dependents(held), chain[i:], "after %s", held)
		}
	})
}

func TestOnlyAClaimDeletesAMachineAndProtectStopsADestroyAtBothEnds(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		w := makeWorld()
		w.file.protect = true
		w.waitingFor(t, id{"ClusterState", "state"})
		for i, r := range w.state {
			assert.Equal(t, i.kind == "VirtualMachine", r.retained, "%s", i)
		}
		assert.True(t, w.state[id{"ClusterState", "state"}].protected)
		assert.True(t, w.state[id{"Addons", "addons"}].protected)

		w.file.remove("h-w-3")
		w.waitingFor(t, id{"NodeRemoval", "removal"})
		assert.NotContains(t, w.machines, "h-w-3")
		assert.Len(t, w.machines, 5)
	})
}
