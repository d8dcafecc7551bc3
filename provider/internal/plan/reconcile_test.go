package plan_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// failDestroy drops the records that a destroy deletes before it gets to the first VM.
func failDestroy(w *world) {
	for name, was := range w.records {
		w.records[name] = plan.NodeRecord{Drain: was.Drain, Placement: was.Placement}
	}
	w.removal = 0
}

// saveState returns a function that puts the current state back, like `pulumi stack import`.
func (w *world) saveState() (restore func()) {
	clusterState, records, removal := w.clusterState, maps.Clone(w.records), w.removal
	return func() { w.clusterState, w.records, w.removal = clusterState, records, removal }
}

// asRelease010 changes the records to those that release 0.1.0 would have left.
func asRelease010(w *world) {
	for name, was := range w.records {
		drain, placement := *was.Drain, *was.Placement
		drain.Format, placement.Highest = 0, state.Rebuild{}
		was.Drain, was.Placement = &drain, &placement
		w.records[name], w.vm(name).noRecord = was, true
	}
}

func (w *world) refusal(stack spec.Stack) string {
	w.t.Helper()
	_, err := w.plan(stack)
	require.Error(w.t, err)
	return err.Error()
}

var small = all(count("s", 1), count("w", 1))

func TestAfterAFailedDestroyTheClusterIsTakenBack(t *testing.T) {
	t.Parallel()
	for _, age := range []func(*world){func(*world) {}, asRelease010} {
		w := newWorld(t, 0)
		w.up(stack(small))
		age(w)
		failDestroy(w)
		assert.Equal(t, []string{
			"h-s-1: check that it is in service, no restart", "h-w-1: check that it is in service, no restart",
		}, w.mustPlan(stack(small)).Describe())
		w.up(stack(small))
		assert.Empty(t, w.erased)
	}
}

func TestNoBootstrapWhileAServerDoesNotAnswer(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.up(stack())
	failDestroy(w)
	w.deleteVM("h-s-1")
	w.silence("h-s-2", "h-s-3")
	assert.Contains(t, w.refusal(stack()), "h-s-2 does not answer over SSH and may hold this cluster's data")

	w.vm("h-s-2").silent, w.vm("h-s-3").silent = false, false
	delete(w.voters, "h-s-1")
	assert.Contains(t, w.mustPlan(stack()).Describe(), "h-s-1: create VM 101 on pve1, join as server")
	w.up(stack())
	assert.Empty(t, w.erased)
}

func TestAnOlderStateTakesNewerNodesBack(t *testing.T) {
	t.Parallel()
	w, grown := newWorld(t, 0), stack(count("w", 1), node("h-w-1", spec.NodeOverride{Rebuild: 1}))
	w.up(stack(small))
	older := w.saveState()
	w.up(grown)
	older()
	w.erased = nil

	assert.Contains(t, strings.Join(w.mustPlan(stack(small)).Warnings(), "\n"),
		"VM 102 on pve2 has this stack's mark, but is neither declared nor in its state")
	assert.Contains(t, w.mustPlan(grown).Describe(),
		"h-s-2: take it back, drain, reboot if its hardware differs, restart K3s")
	w.up(grown)
	assert.Empty(t, w.erased)
}

func TestNoBootstrapWhileAStrayServerExists(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.up(stack())
	w.deleteVM("h-s-1")
	clear(w.records)
	assert.Contains(t, w.refusal(stack(small)), "VM 102 on pve2 has this stack's mark and may hold this cluster's data")
}

func TestNoBootstrapWhileRemovingAServerThatBeganToBootstrap(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.upUntil(stack(), "h-s-1 started")
	assert.Contains(t, w.refusal(stack(skip("s", 1))),
		"h-s-1 has begun to bootstrap it and may hold this cluster's data")
	w.up(stack())
	w.up(stack(skip("s", 1)))
}

func TestRebuildActsOnlyAboveTheHighest(t *testing.T) {
	t.Parallel()
	at := func(n int) spec.Stack { return stack(small, pool("w", func(p *spec.Pool) { p.Rebuild = n })) }
	for name, test := range map[string]struct {
		// The cluster is run with each rebuild value in from. Then event happens, and then it is planned with to.
		from   []int
		event  func(*world)
		to     int
		erases bool
		warns  string
	}{
		"raised":                {from: []int{1}, to: 2, erases: true},
		"lowered, and put back": {from: []int{1, 0}, to: 1, warns: "1 counts as applied; 2 would erase"},
		"below the highest":     {from: []int{5}, to: 3, warns: "6 would erase"},
		"its VM was made again": {
			from: []int{3, 0},
			event: func(w *world) {
				w.deleteVM("h-w-1")
				w.up(at(0))
			},
			to: 3, warns: "4 would erase",
		},
		"state is lost": {
			from: []int{1}, event: func(w *world) { delete(w.records, "h-w-1") }, to: 2, erases: true,
		},
		"0.1.0 never rebuilt": {from: []int{0}, event: asRelease010, to: 1, erases: true},
		"0.1.0 rebuilt":       {from: []int{1}, event: asRelease010, to: 2, warns: "3 would erase"},
		"0.1.0 lowered it": {
			from: []int{1, 0}, event: func(w *world) { asRelease010(w); w.up(at(0)) }, to: 1, warns: "2 would erase",
		},
		"0.1.0, and state is lost": {
			from: []int{1}, event: func(w *world) { asRelease010(w); delete(w.records, "h-w-1") }, to: 1,
		},
		"0.1.0, and not seen": {
			from: []int{0},
			event: func(w *world) {
				asRelease010(w)
				w.silence("h-w-1")
			},
			to: 1, warns: "2 would erase",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 0)
			for _, n := range test.from {
				w.up(at(n))
			}
			if test.event != nil {
				test.event(w)
			}
			p := w.mustPlan(at(test.to))
			assert.Equal(t, test.erases, strings.Contains(strings.Join(p.Describe(), "\n"), "erased"))
			if warnings := strings.Join(p.Warnings(), "\n"); test.warns == "" {
				assert.Empty(t, warnings)
			} else {
				assert.Contains(t, warnings, test.warns)
			}
		})
	}
}

func TestVersionsAreThoseThatTheNodesHave(t *testing.T) {
	t.Parallel()
	byHand := func(name string, v spec.Version) *world {
		w := newWorld(t, 0)
		w.up(stack())
		w.vm(name).binary, w.vm(name).version = v, v
		return w
	}
	w := byHand("h-s-2", "v1.36.4+k3s1")
	assert.Contains(t, w.refusal(stack()), "declare v1.36.4+k3s1")
	w.up(stack(version("v1.36.4+k3s1")))

	assert.Contains(t, byHand("h-w-1", "v1.35.9+k3s1").refusal(stack()),
		"h-w-1 has v1.35.9+k3s1, which this stack has no record of installing")
	assert.Contains(t, byHand("h-s-1", "v1.34.3+k3s1").refusal(stack(version("v1.36.4+k3s1"))),
		"cannot skip a minor version")
	assert.Equal(t, []string{"h-w-1: drain, change K3s from v1.35.1+k3s1 to v1.35.7+k3s1"},
		byHand("h-w-1", "v1.35.1+k3s1").mustPlan(stack()).Describe())

	w = newWorld(t, 0)
	w.up(stack(version("v1.35.9+k3s1")))
	w.up(stack()) // A patch that the stack installed itself can be reverted.
}

func TestAFailedMinorUpgradeIsUndoneByErasingThatServer(t *testing.T) {
	t.Parallel()
	for _, undo := range []edit{node("h-s-1", spec.NodeOverride{Rebuild: 1}), all(count("s", 4), skip("s", 1))} {
		w := newWorld(t, 0)
		w.up(stack())
		w.upUntil(stack(version("v1.36.4+k3s1")), "h-s-1 stopped")
		assert.Contains(t, w.refusal(stack()), "rebuild or remove that one")
		w.up(stack(undo))
		assert.Equal(t, []string{"h-s-1"}, w.erased)
	}
	w := newWorld(t, 0)
	w.up(stack(version("v1.36.4+k3s1")))
	assert.Contains(t, w.refusal(stack(rebuild("s"))), "cannot go back a minor version")
}

func TestAServerInAnotherClusterStopsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.up(stack())
	w.vm("h-s-1").cluster = "another"
	assert.Contains(t, w.refusal(stack()), "h-s-2 is in another cluster than h-s-1")
	assert.Equal(t, []string{"h-s-1"}, w.mustPlan(stack(skip("s", 1))).Evicted())
}

func TestARemovalWaitsForAnOfflineHost(t *testing.T) {
	t.Parallel()
	removed := stack(skip("w", 1), skip("s", 1))
	offline := func() *world {
		w := newWorld(t, 0)
		w.up(stack())
		w.loseHost("pve1")
		w.up(removed)
		assert.Equal(t, map[string]string{"h-s-1": "10.0.1.1", "h-w-1": ""}, w.clusterState.Removed)
		assert.Contains(t, w.mustPlan(removed).Warnings()[1],
			"h-s-1 has left the cluster, but its machine is out of reach")
		return w
	}
	w := offline()
	clear(w.offline)
	w.up(removed)
	assert.ElementsMatch(t, []string{"h-s-1", "h-w-1"}, w.erased)

	w = offline()
	clear(w.offline)
	w.up(stack())
	assert.Empty(t, w.erased)
	assert.Empty(t, w.clusterState.Removed)

	w = offline()
	w.forget = "all"
	w.up(removed)
	assert.NotContains(t, w.records, "h-s-1")
}

func TestSetupsGoNodeByNode(t *testing.T) {
	t.Parallel()
	w, script := newWorld(t, 0), func(p *spec.Pool) { p.Setup = "true" }
	w.up(stack(agentsAtOnce(2)))
	w.vm("h-s-3").active = false
	var order []string
	for _, n := range w.mustPlan(stack(agentsAtOnce(2), pool("s", script), pool("w", script))).Nodes {
		order = append(order, strings.ReplaceAll(n.Name+" < "+strings.Join(n.After, " "), "h-", ""))
	}
	assert.Equal(t, []string{"s-3 < ", "s-1 < s-3", "s-2 < s-1", "w-1 < s-2", "w-2 < s-2", "w-3 < w-1 w-2"}, order)
}

func TestANodeGetsNewDefaultsAtItsNextRoll(t *testing.T) {
	w := newWorld(t, 0)
	w.up(stack())
	asRelease010(w)
	plan.AddDefault(t, "debug", true)
	require.False(t, w.mustPlan(stack()).HasWork())

	rolled := stack(node("h-w-2", spec.NodeOverride{Restart: 1}))
	w.up(rolled)
	for _, n := range w.mustPlan(rolled).Nodes {
		assert.Equal(t, n.Name == "h-w-2", n.Config["debug"] == true, n.Name)
		assert.Equal(t, n.Name != "h-w-2", n.HasOldFormat(), n.Name)
	}
}
