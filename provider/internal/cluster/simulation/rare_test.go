package simulation

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// This file has the mishaps that too few random histories come upon.

func (w *world) deleteByHand(name string) {
	w.machines[name].powerOff()
	delete(w.machines, name)
	w.disturbed = true
}

func TestAStoppedClusterStartsThoughAMachineIsGone(t *testing.T) {
	onEachPlatform(t, func(t *testing.T, makeWorld func() *world) {
		for _, test := range []struct{ added, gone []string }{
			{gone: []string{"h-s-1"}},
			{gone: []string{"h-s-3"}},
			{gone: []string{"h-w-1"}},
			{added: []string{"h-s-4", "h-s-5"}, gone: []string{"h-s-2", "h-s-4"}},
		} {
			w := makeWorld()
			for _, name := range test.added {
				w.file.add(name)
			}
			require.True(t, w.converge())
			w.file.stopped = true
			_, err := w.up(finishes)
			require.NoError(t, err)

			for _, name := range test.gone {
				w.deleteByHand(name)
			}
			w.file.stopped = false
			r, err := w.up(finishes)
			require.NoError(t, err, test.gone)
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

// restoreFrom puts a copy of a machine in its place, as a restore in Proxmox does.
func (w *world) restoreFrom(backup machine) {
	m := w.machines[backup.name]
	m.record, m.hardware, m.diskGeneration, m.disk = backup.record, backup.hardware, backup.diskGeneration, backup.disk
	w.disturbed = true
}

func (w *world) backUp(name string) machine {
	backup := *w.machines[name]
	backup.record, backup.disk = new(*backup.record), new(*backup.disk)
	return backup
}

func TestAVMThatWasRestoredInProxmox(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	begin := func(t *testing.T) (*world, machine) {
		t.Helper()
		w := newWorld(e, 0)
		w.file = newFile(1, 2, spec.PlatformProxmox, spec.PlatformProxmox)
		require.True(t, w.converge())
		return w, w.backUp("h-w-1")
	}
	synctest.Test(t, func(t *testing.T) {
		w, backup := begin(t)
		w.file.nodes["h-w-1"].Rebuild = 1
		require.True(t, w.converge())
		w.restoreFrom(backup)
		delete(w.state, id{"ProxmoxBoot", "h-w-1"})
		delete(w.state, id{"NodeReady", "h-w-1"})
		o, err := w.preview()
		require.NoError(t, err)
		assert.NotContains(t, fmt.Sprint(o.plan.Describe()), "erased", "its rebuild is not repeated")
	})
	synctest.Test(t, func(t *testing.T) {
		w, backup := begin(t)
		w.file.nodes["h-w-1"].Address = "192.0.2.221"
		require.True(t, w.converge())
		w.file.nodes["h-w-2"].Address = addressOf("h-w-1")
		require.True(t, w.converge())
		w.restoreFrom(backup)
		o, err := w.preview()
		require.NoError(t, err, "another node has its old address")
		assert.Contains(t, fmt.Sprint(o.plan.Describe()), "change its address to 192.0.2.221")
	})
}

func TestARestoredDomainIsNotRebuiltOnAGuess(t *testing.T) {
	t.Parallel()
	e := newEngine(t)
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(e, 0)
		w.file = newFile(1, 1, spec.PlatformLibvirt, spec.PlatformLibvirt)
		require.True(t, w.converge())
		backup := w.backUp("h-w-1")
		w.file.nodes["h-w-1"].Rebuild = 1
		require.True(t, w.converge())
		w.restoreFrom(backup)
		delete(w.state, id{"LibvirtDomain", "h-w-1"})
		delete(w.state, id{"NodeReady", "h-w-1"})
		_, err := w.preview()
		require.ErrorContains(t, err, "lower rebuild again to keep its disk")

		for rebuild, erases := range map[int]bool{0: false, 2: true} {
			w.file.nodes["h-w-1"].Rebuild = rebuild
			o, err := w.preview()
			require.NoError(t, err)
			assert.Equal(t, erases, strings.Contains(fmt.Sprint(o.plan.Describe()), "erased"), rebuild)
		}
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
