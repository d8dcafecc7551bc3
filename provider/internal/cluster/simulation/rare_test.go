package simulation

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This file has the mishaps that too few random histories come upon.

func (w *world) deleteByHand(name string) {
	w.machines[name].powerOff()
	delete(w.machines, name)
	w.disturbed = true
}

func TestAStoppedClusterStartsThoughAMachineIsGone(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		for _, gone := range []string{"h-s-1", "h-s-3", "h-w-1"} {
			w := makeWorld()
			require.True(t, w.converge())
			w.file.stopped = true
			_, err := w.up(finishes)
			require.NoError(t, err)

			w.deleteByHand(gone)
			w.file.stopped = false
			r, err := w.up(finishes)
			require.NoError(t, err, gone)
			w.expectSettled(r)
			w.report(t)
		}
	})
}

func TestAStoppedClusterWithoutMostServersNeedsARestore(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		w := makeWorld()
		require.True(t, w.converge())
		w.file.stopped = true
		_, err := w.up(finishes)
		require.NoError(t, err)

		w.deleteByHand("h-s-2")
		w.deleteByHand("h-s-3")
		w.file.stopped = false
		_, err = w.preview()
		assert.ErrorContains(t, err, "proxk3s restore")
	})
}

// A seed keeps its meaning only while the histories have the same events to choose from. After adding one, look for
// these again among the seeds of `make soak`.
func TestRareHistories(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	for name, seed := range map[string]uint64{
		"state is older than the only server's address":            521,
		"a server is lost while the others get new tokens":         861,
		"a dead server is repaired before a working one restarts":  1576,
		"a rebuild is killed on a domain that state never saw run": 2039,
		"state is older than a stop":                               3548,
		"etcd has a member that state has forgotten":               5524,
		"a rebuild that undoes an upgrade is interrupted":          6208,
		"state is older than a reinstall":                          6869,
		"the first server gets a new address before it is Ready":   7610,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(e, seed)
				assert.True(t, w.runHistory())
				w.report(t)
			})
		})
	}
}
