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
	seeds     = flag.Uint64("seeds", 500, "how many histories to run")
	firstSeed = flag.Uint64("first", 0, "the seed of the first history")
	changes   = flag.Bool("deeds", false, "show each deed of each step in a history that fails")
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // The SDK makes much garbage, and keeps little.
	m.Run()
}

// live runs the history of a seed, and says whether it converged.
func (w *world) live() (converged bool) {
	w.begin()
	_, err := w.up(pick(w.random, finishes, finishes, finishes, killed))
	events := []func(){w.edit, w.edit, w.byHand, w.damageState}
	switch kind := w.random.IntN(4); {
	case kind == 0: // More is promised of a history that has only edits and interruptions.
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
		if *changes || !strings.HasPrefix(line, "    ") {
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
				if w.live() {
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

// 0.1.0 took a disk for unused if state had not seen it boot, and a cluster for new if state had no member of it.
func TestHistoriesCatchAPlannerThatBelievesState(t *testing.T) {
	t.Parallel()
	e, found := newEngine(t), ""
	caught := func() bool {
		return strings.Contains(found, "erased unasked") && strings.Contains(found, "second cluster")
	}
	for seed := uint64(0); seed < 500 && !caught(); seed++ {
		synctest.Test(t, func(*testing.T) {
			w := newWorld(e, seed)
			w.believesState = true
			w.live()
			found += fmt.Sprintln(w.violations)
		})
	}
	assert.True(t, caught(), found)
}

// Chance seldom ends a run between two particular deeds, so a rebuild is ended at each in turn.
func TestARebuildThatIsKilledAnywhereIsFinished(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, needsDisk func() *world) {
		w := needsDisk()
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
