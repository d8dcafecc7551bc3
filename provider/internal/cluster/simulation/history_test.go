package simulation

import (
	"flag"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	seeds       = flag.Uint64("seeds", 500, "how many histories to run")
	firstSeed   = flag.Uint64("first", 0, "the seed of the first history")
	showActions = flag.Bool("actions", false, "show each action of each resource in a history that fails")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // The SDK makes much garbage, and keeps little.
	m.Run()
}

// runHistory runs the random history of the world's seed, and says whether it converged.
func (w *world) runHistory() (converged bool) {
	w.begin()
	_, err := w.up(pick(w.random, finishes, finishes, finishes, killed))
	events := []func(){w.edit, w.edit, w.byHand, w.damageState}
	kind := w.random.IntN(4)
	switch {
	case kind == 0: // The checks are stricter for a history that has only edits and interruptions.
		events = []func(){w.edit}
	case kind == 1 && err == nil:
		w.asFirstRelease()
	}
	for range 1 + w.random.IntN(3) {
		for range 1 + w.random.IntN(3) {
			pick(w.random, events...)()
		}
		_, _ = w.up(pick(w.random, finishes, finishes, killed, killed, fails, continues))
		if len(w.violations) > 0 {
			return false
		}
	}
	pick(w.random, append(events, func() {})...)()
	return w.converge()
}

func (w *world) report(t *testing.T) {
	t.Helper()
	var lines []string
	for _, line := range w.history {
		if *showActions || !strings.HasPrefix(line, "    ") {
			lines = append(lines, line)
		}
	}
	if len(w.violations) > 0 {
		t.Errorf("%s\n%s", w.violations[0], strings.Join(lines, "\n"))
	}
}

func TestHistories(t *testing.T) {
	t.Parallel()
	e, ran, converged := newEngine(t), 0, 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(e, seed)
				ran++
				if w.runHistory() {
					converged++
				}
				w.report(t)
			})
		})
	}
	t.Logf("%d of %d histories converged", converged, ran)
	if ran >= 100 {
		assert.Greater(t, converged, ran*3/4, "too many histories lost their cluster")
	}
}

// Release 0.1.0 trusted state. It treated a disk as unused if state had no record of its boot, and a cluster as new if
// state had no Ready node. The histories must catch such a planner.
func TestHistoriesCatchAPlannerThatTrustsState(t *testing.T) {
	t.Parallel()
	e, found := newEngine(t), ""
	caught := func() bool {
		return strings.Contains(found, "erased unasked") && strings.Contains(found, "second cluster")
	}
	for seed := uint64(0); seed < 500 && !caught(); seed++ {
		synctest.Test(t, func(*testing.T) {
			w := newWorld(e, seed)
			w.trustsState = true
			w.runHistory()
			found += fmt.Sprintln(w.violations)
		})
	}
	assert.True(t, caught(), found)
}

// A random history seldom ends a run between two particular actions, so this test kills a rebuild at each action in
// turn.
func TestARebuildThatIsKilledAnywhereIsFinished(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		w := makeWorld()
		w.file.pools["s"].numbers, w.file.pools["w"].numbers = []int{1}, []int{1}
		require.True(t, w.converge())
		for actions := 0; !t.Failed(); actions++ {
			w.history = nil
			w.file.pools["w"].Rebuild++
			if _, err := w.upTo(killed, func(int) int { return actions }); err == nil {
				return
			}
			assert.True(t, w.converge())
			w.report(t)
		}
	})
}
