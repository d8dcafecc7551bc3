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
	removed, target := newFakeServer(t, "removed"), newFakeServer(t, "target")
	down, full := newFakeServer(t, "down"), newFakeServer(t, "full")
	large, taken := strings.Repeat("etcd\x00", 1<<18), time.Unix(1700000000, 0)
	removed.write(snapshotsPath+"proxk3s-removed-5", large)
	removed.write(snapshotsPath+"before-restore-removed-4.zip", "displaced")
	removed.write(snapshotsPath+"etcd-snapshot-removed-3", "scheduled")
	require.NoError(t, os.Chtimes(removed.root+snapshotsPath+"proxk3s-removed-5", taken, taken))
	down.remove("/active")
	full.write(snapshotsPath+"incoming.part/in-the-way", "")
	target.write("/etc/rancher/k3s/config.yaml", "etcd-snapshot-dir: "+target.root+"/own\n")

	require.ErrorContains(t, removed.handOverSnapshots(t.Context(), Servers{down.Host, full.Host}), "so it stays")
	for range 2 {
		require.NoError(t, removed.handOverSnapshots(t.Context(), Servers{down.Host, full.Host, target.Host}))
	}
	has, err := target.Snapshots(t.Context())
	require.NoError(t, err)
	assert.Contains(t, has, Snapshot{Name: "proxk3s-removed-5", Size: int64(len(large)), Time: taken})
	assert.Equal(t, []string{"before-restore-removed-4.zip", "proxk3s-removed-5"}, target.list("/own"))
	assert.True(t, large == target.read("/own/proxk3s-removed-5"))
}

func TestASilentServerLeavesWithoutItsSnapshots(t *testing.T) {
	t.Parallel()
	removed, target := newFakeServer(t, "removed"), newFakeServer(t, "target")
	removed.write(snapshotsPath+"proxk3s-removed-5", "safety")
	removed.write("/off", "")
	require.NoError(t, removed.handOverSnapshots(t.Context(), Servers{target.Host}))
}
