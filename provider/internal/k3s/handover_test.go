//go:build linux

package k3s

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSafetySnapshotsGoToTheFirstServerThatCanTakeThem(t *testing.T) {
	t.Parallel()
	removed, down, full, heir := newFakeServer(t, "leaver"), newFakeServer(t, "down"), newFakeServer(t, "full"),
		newFakeServer(t, "heir")
	large, taken := strings.Repeat("etcd\x00", 1<<18), time.Unix(1700000000, 0)
	removed.write(snapshotsPath+"proxk3s-leaver-5", large)
	removed.write(snapshotsPath+"before-restore-leaver-4.zip", "displaced")
	removed.write(snapshotsPath+"etcd-snapshot-leaver-3", "scheduled")
	require.NoError(t, os.Chtimes(removed.root+snapshotsPath+"proxk3s-leaver-5", taken, taken))
	down.remove("/active")
	full.write(snapshotsPath+"incoming.part/in-the-way", "")
	heir.write("/etc/rancher/k3s/config.yaml", "etcd-snapshot-dir: "+heir.root+"/own\n")

	require.ErrorContains(t, removed.handOverSnapshots(t.Context(), Servers{down.Host, full.Host}), "so it stays")
	for range 2 {
		require.NoError(t, removed.handOverSnapshots(t.Context(), Servers{down.Host, full.Host, heir.Host}))
	}
	has, err := heir.Snapshots(t.Context())
	require.NoError(t, err)
	assert.Contains(t, has, Snapshot{Name: "proxk3s-leaver-5", Size: int64(len(large)), Time: taken})
	assert.Equal(t, []string{"before-restore-leaver-4.zip", "proxk3s-leaver-5"}, heir.list("/own"))
	assert.True(t, large == heir.read("/own/proxk3s-leaver-5"))
}

func TestASilentServerLeavesWithoutItsSnapshots(t *testing.T) {
	t.Parallel()
	removed, heir := newFakeServer(t, "leaver"), newFakeServer(t, "heir")
	removed.write(snapshotsPath+"proxk3s-leaver-5", "safety")
	removed.write("/off", "")
	require.NoError(t, removed.handOverSnapshots(t.Context(), Servers{heir.Host}))
}
