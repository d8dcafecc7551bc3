//go:build linux

package k3s

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var newTokens = Credentials{ServerToken: "new-server", AgentToken: "new-agent"}

func quiet(string, ...any) {}

func newReset(generation int, snapshot string, first fakeServer, others ...fakeServer) Reset {
	r := Reset{Server: first.Host, RestoreGeneration: generation, Credentials: newTokens}
	r.Snapshot = guest.Upload{
		Content: snapshot, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(snapshot))), Mode: "600",
	}
	for _, other := range others {
		r.Others = append(r.Others, other.Host)
	}
	return r
}

// finish is Finish without its wait for a Node.
func finish(t *testing.T, r Reset) error {
	if _, err := r.reset(t.Context(), quiet); err != nil {
		return err
	}
	return r.deleteRecord(t.Context())
}

func restore(t *testing.T, r Reset) error {
	if err := r.Begin(t.Context(), quiet); err != nil {
		return err
	}
	return finish(t, r)
}

func (f fakeServer) restoreStatus() RestoreStatus {
	return Servers{f.Host}.RestoreStatuses(f.t.Context())[f.Name]
}

func (f fakeServer) start(generation int, renew bool) error {
	session := f.open()
	defer session.Close()
	_, err := session.Try(f.t.Context(), asideScript+startScript, ssh.Values{
		"unit": "k3s", "roll": "2", "epoch": strconv.Itoa(generation), "force": "",
		"join": "new join", "renew": flag(renew),
	})
	return err
}

func (f fakeServer) requireUntouched() {
	f.t.Helper()
	for path, content := range map[string]string{
		databasePath: "present", "server/tls/ca.crt": "old CA", "agent/client.crt": "old",
	} {
		require.Equal(f.t, content, f.read(dataPath+path))
	}
	require.Equal(f.t, "old join", f.read(joinPath))
	require.True(f.t, f.has("/active"), "K3s runs on %s", f.Name)
	require.Equal(f.t, RestoreStatus{RestoredServer: "-"}, f.restoreStatus())
}

// atEveryCut runs a restore once for each change that it makes to the restored server, and cuts the server's power
// before that change. It then goes on as `pulumi up` does.
func atEveryCut(t *testing.T, snapshot string, check func(first, other fakeServer, err error)) {
	for cut := 1; ; cut++ {
		first, other := newFakeServer(t, "first"), newFakeServer(t, "other")
		first.write("/fuse", strconv.Itoa(cut))
		r := newReset(100, snapshot, first, other)
		err := restore(t, r)
		if !first.has("/off") {
			require.Greater(t, cut, 15)
			check(first, other, err)
			return
		}
		t.Log("cut at change", cut)
		first.remove("/fuse")
		first.remove("/off")
		status := first.restoreStatus()
		switch {
		case status.Unfinished:
			require.Equal(t, []any{100, newTokens}, []any{status.RestoreGeneration, status.Tokens})
			r.Snapshot = guest.Upload{}
			check(first, other, finish(t, r))
		case status.RestoreGeneration == 0:
			first.requireUntouched()
			other.requireUntouched()
		default:
			check(first, other, nil)
		}
	}
}

func TestARestoreIsFinishedWhereverItWasCutOff(t *testing.T) {
	t.Parallel()
	atEveryCut(t, "restored", func(first, other fakeServer, err error) {
		require.NoError(t, err)
		require.Equal(t, RestoreStatus{RestoreGeneration: 100, Tokens: newTokens, RestoredServer: "-"},
			first.restoreStatus())
		require.Equal(t, "restored", first.read(dataPath+databasePath))
		require.Equal(t, "present", first.read(dataPath+"before-restore/100/"+databasePath))
		require.Equal(t, "old CA", first.read(dataPath+"before-restore/100/server/tls/ca.crt"))
		saved := first.read(snapshotsPath+"before-restore-first-100") +
			other.read(snapshotsPath+"before-restore-other-100")
		require.Contains(t, saved, "present")
		require.True(t, first.has("/active"))
		require.Equal(t, RestoreStatus{AwaitedGeneration: 100, RestoredServer: "first"}, other.restoreStatus())
	})
}

func TestARefusedSnapshotLeavesAllAsItWasWhereverItWasCutOff(t *testing.T) {
	t.Parallel()
	atEveryCut(t, "refused", func(first, other fakeServer, err error) {
		require.ErrorContains(t, err, "K3s refused the snapshot")
		first.requireUntouched()
		other.requireUntouched()
		require.False(t, first.has(restoreFolder))
		require.Empty(t, first.list(dataPath+"before-restore"))
	})
}

func TestWithoutAQuorumEachServersDataBecomesASnapshot(t *testing.T) {
	t.Parallel()
	first, other := newFakeServer(t, "first"), newFakeServer(t, "other")
	first.remove("/active")
	other.remove("/active")
	other.write(dataPath+databasePath, "later")
	require.NoError(t, restore(t, newReset(100, "restored", first, other)))
	for server, data := range map[fakeServer]string{first: "present", other: "later"} {
		sum := sha256.Sum256([]byte(data))
		assert.Equal(t, data+string(sum[:]), server.read(snapshotsPath+"before-restore-"+server.Name+"-100"))
	}
}

func TestRestoresInARowKeepWhatTheFirstDisplaced(t *testing.T) {
	t.Parallel()
	const day = 86400
	first := newFakeServer(t, "first")
	first.write(dataPath+"before-restore/"+databasePath, "set aside by 0.1.0")
	for _, generation := range []int{
		1 * day, 40 * day, 41 * day, 60 * day, 60*day + 1, 60*day + 2, 60*day + 3, 60*day + 4,
	} {
		require.NoError(t, restore(t, newReset(generation, strconv.Itoa(generation), first)))
	}
	folders, snapshots := []string{"server"}, []string{"etcd-snapshot-1"}
	for _, generation := range []int{40 * day, 60 * day, 60*day + 3, 60*day + 4} {
		folders = append(folders, strconv.Itoa(generation))
		snapshots = append(snapshots, fmt.Sprint("before-restore-first-", generation))
	}
	assert.ElementsMatch(t, folders, first.list(dataPath+"before-restore"))
	assert.ElementsMatch(t, snapshots, first.list(snapshotsPath))
	assert.Equal(t, strconv.Itoa(41*day), first.read(fmt.Sprint(snapshotsPath, "before-restore-first-", 60*day)))
}

func TestARestoreReplacesOneThatWasCutOffHalfway(t *testing.T) {
	t.Parallel()
	first := newFakeServer(t, "first")
	cutOff := newReset(100, "refused", first)
	require.NoError(t, cutOff.Begin(t.Context(), quiet))
	first.remove("/active")
	_, err := cutOff.run(t.Context(), first.Host, resetScript, ssh.Values{"join": ""})
	require.Error(t, err)
	require.ErrorContains(t, first.start(100, false), "run a plain `pulumi up`")

	require.NoError(t, restore(t, newReset(101, "restored", first)))
	assert.Equal(t, "present", first.read(dataPath+"before-restore/101/"+databasePath))
	tokens, err := first.ServerTokens(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []spec.Secret{"K10::server:new-server", "K10::server:old"}, tokens)
}

func TestACancelledRestoreStartsNoServerThatAnEarlierRestoreLeftBehind(t *testing.T) {
	t.Parallel()
	first, other := newFakeServer(t, "first"), newFakeServer(t, "other")
	require.NoError(t, restore(t, newReset(100, "restored", first, other)))
	require.ErrorContains(t, restore(t, newReset(101, "refused", first, other)), "called off")
	assert.Equal(t, "restored", first.read(dataPath+databasePath))
	assert.Equal(t, []bool{true, false}, []bool{first.has("/active"), other.has("/active")})
}

func TestAServerJoinsARestoredClusterThoughRestartWasRaised(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t, "server")
	require.NoError(t, server.start(0, true))
	require.True(t, server.has(dataPath+"server/tls/rotated"))

	require.NoError(t, server.start(100, true))
	assert.True(t, server.has("/active"))
	assert.False(t, server.has(dataPath+"server/db/etcd"))
	assert.Equal(t, "present", server.read(dataPath+"before-restore/100/"+databasePath))
}

func TestAnOldStateDoesNotSetRestoredDataAside(t *testing.T) {
	t.Parallel()
	server := newFakeServer(t, "server")
	server.write("/var/lib/proxk3s/epoch", "100\n")
	require.ErrorContains(t, server.start(0, false), "was not touched")
	assert.Equal(t, "present", server.read(dataPath+databasePath))
	assert.True(t, server.has("/active"))
}
