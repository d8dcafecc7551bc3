//go:build soak

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKilledRestores(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.server.count": 2, "cluster.pools.worker.count": 1})
	file := s.backUp()
	original, oldState := s.outputs(), s.file("old.json", []byte(s.exportedState()))
	divergeAgain := func(s stack) {
		if len(s.has("default", "configmap/before")) > 0 {
			s.diverge()
		}
	}

	for _, phrase := range []string{
		"saving the present data", "stopping K3s", "waiting for lab-server-1", "cluster-lab-server-2 updating",
	} {
		s.then("killed at "+phrase, func(s stack) {
			divergeAgain(s)
			s.killRestore(file, phrase)
			s.up()
			s.requireRestored()
		})
	}

	s.then("up refuses while the server with the snapshot is off, and erases nothing until the restore is finished",
		func(s stack) {
			divergeAgain(s)
			s.killRestore(file, "resetting lab-server-1")
			s.refuses(edits{"cluster.pools.worker.rebuild": 1}, "this rebuild would erase lab-worker-1")
			s.powerOff(151)
			s.fails(up, "stopped for a restore that began on lab-server-1")
			s.byHand("POST", 151, "/status/start", nil)
			s.eventually("it answers", func() bool { _, err := s.tryPulumi("preview"); return err == nil })
			s.up()
			s.requireRestored()
		})

	s.then("the data that a restore replaced without a quorum can be restored", func(s stack) {
		divergeAgain(s)
		s.powerOff(152)
		s.restores(file)
		s.proxk3s(0, "restore", "--yes", s.newest(0, "lab-server-1:before-restore-"))
		s.requireHealthy()
		require.Equal(s, []string{"configmap/after"}, s.has("default", "configmap/before", "configmap/after"))
	})

	s.then("a snapshot that K3s refuses leaves all as it was", func(s stack) {
		s.shell(151, `mv /usr/local/bin/k3s /usr/local/bin/k3s.real
			printf '#!/bin/sh\n[ "$2" != --cluster-reset ] || { echo no; exit 1; }\n`+
			`exec /usr/local/bin/k3s.real "$@"\n' >/usr/local/bin/k3s
			chmod +x /usr/local/bin/k3s`)
		s.says(s.proxk3s(2, "restore", "--yes", file), "K3s refused the snapshot", "called off")
		s.shell(151, "mv /usr/local/bin/k3s.real /usr/local/bin/k3s; test ! -e /var/lib/proxk3s/restore")
		s.eventually("the cluster is back", func() bool {
			_, err := s.Output(s.Context(), "kubectl", "get", "configmap/after")
			return err == nil
		})
		s.requireNoChanges()
	})

	s.then("a state from before the restores takes the restore generation from the servers", func(s stack) {
		s.pulumi("stack", "import", "--file", oldState)
		s.up()
		s.requireHealthy()
		require.Equal(s, []string{"configmap/after"}, s.has("default", "configmap/before", "configmap/after"))
		s.requireNoChanges()
	})

	for _, phrase := range []string{"cluster-state creat", "resetting lab-server-1"} {
		s.then("onto new VMs with a new state, killed at "+phrase, func(s stack) {
			s.loseAll()
			s.killRestore(file, phrase)
			s.says(s.up(), "finish the restore")
			s.requireRestored()
			require.Equal(s, original.ServerToken, s.outputs().ServerToken)
			left, err := filepath.Glob(filepath.Join(s.Dir, "backups", "[^.]*"))
			require.NoError(s, err)
			require.Equal(s, []string{file}, left)
		})
	}
}
