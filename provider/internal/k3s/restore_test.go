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

func newReset(restoreGeneration int, snapshot string, seed fakeServer, others ...fakeServer) Reset {
	r := Reset{Server: seed.Host, RestoreGeneration: restoreGeneration, Credentials: newTokens}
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
	return r.forget(t.Context())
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

func (f fakeServer) start(restoreGeneration int, renew bool) error {
	session := f.open()
	defer session.Close()
	_, err := session.Try(f.t.Context(), asideScript+startScript, ssh.Values{
		"unit": "k3s", "roll": "2", "epoch": strconv.Itoa(restoreGeneration), "force": "",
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
	require.Equal(f.t, RestoreStatus{Server: "-"}, f.restoreStatus())
}

// atEveryCut cuts the seed's power before each change that a restore makes to it, and then goes on as `pulumi up` does.
func atEveryCut(t *testing.T, snapshot string, check func(seed, other fakeServer, err error)) {
	for cut := 1; ; cut++ {
		seed, other := newFakeServer(t, "seed"), newFakeServer(t, "other")
		seed.write("/fuse", strconv.Itoa(cut))
		r := newReset(100, snapshot, seed, other)
		err := restore(t, r)
		if !seed.has("/off") {
			require.Greater(t, cut, 15)
			check(seed, other, err)
			return
		}
		t.Log("cut at change", cut)
		seed.remove("/fuse")
		seed.remove("/off")
		switch status := seed.restoreStatus(); {
		case status.Unfinished:
			require.Equal(t, []any{100, newTokens}, []any{status.RestoreGeneration, status.Tokens})
			r.Snapshot = guest.Upload{}
			check(seed, other, finish(t, r))
		case status.RestoreGeneration == 0:
			seed.requireUntouched()
			other.requireUntouched()
		default:
			check(seed, other, nil)
		}
	}
}

func TestARestoreIsFinishedWhereverItWasCutOff(t *testing.T) {
	t.Parallel()
	atEveryCut(t, "restored", func(seed, other fakeServer, err error) {
		require.NoError(t, err)
		require.Equal(t, RestoreStatus{RestoreGeneration: 100, Tokens: newTokens, Server: "-"}, seed.restoreStatus())
		require.Equal(t, "restored", seed.read(dataPath+databasePath))
		require.Equal(t, "present", seed.read(dataPath+"before-restore/100/"+databasePath))
		require.Equal(t, "old CA", seed.read(dataPath+"before-restore/100/server/tls/ca.crt"))
		require.Contains(t,
			seed.read(snapshotsPath+"before-restore-seed-100")+
				other.read(snapshotsPath+"before-restore-other-100"), "present")
		require.True(t, seed.has("/active"))
		require.Equal(t, RestoreStatus{Awaits: 100, Server: "seed"}, other.restoreStatus())
	})
}

func TestARefusedSnapshotLeavesAllAsItWasWhereverItWasCutOff(t *testing.T) {
	t.Parallel()
	atEveryCut(t, "refused", func(seed, other fakeServer, err error) {
		require.ErrorContains(t, err, "K3s refused the snapshot")
		seed.requireUntouched()
		other.requireUntouched()
		require.False(t, seed.has(restoreFolder))
		require.Empty(t, seed.list(dataPath+"before-restore"))
	})
}

func TestWithoutAQuorumEachServersDataBecomesASnapshot(t *testing.T) {
	t.Parallel()
	seed, other := newFakeServer(t, "seed"), newFakeServer(t, "other")
	seed.remove("/active")
	other.remove("/active")
	other.write(dataPath+databasePath, "later")
	require.NoError(t, restore(t, newReset(100, "restored", seed, other)))
	for server, data := range map[fakeServer]string{seed: "present", other: "later"} {
		sum := sha256.Sum256([]byte(data))
		assert.Equal(t, data+string(sum[:]), server.read(snapshotsPath+"before-restore-"+server.Name+"-100"))
	}
}

func TestRestoresInARowKeepWhatTheFirstDisplaced(t *testing.T) {
	t.Parallel()
	const day = 86400
	seed := newFakeServer(t, "seed")
	seed.write(dataPath+"before-restore/"+databasePath, "set aside by 0.1.0")
	for _, restoreGeneration := range []int{
		1 * day, 40 * day, 41 * day, 60 * day, 60*day + 1, 60*day + 2, 60*day + 3, 60*day + 4,
	} {
		require.NoError(t, restore(t, newReset(restoreGeneration, strconv.Itoa(restoreGeneration), seed)))
	}
	folders, snapshots := []string{"server"}, []string{"etcd-snapshot-1"}
	for _, restoreGeneration := range []int{40 * day, 60 * day, 60*day + 3, 60*day + 4} {
		folders, snapshots = append(folders, strconv.Itoa(restoreGeneration)),
			append(snapshots, fmt.Sprint("before-restore-seed-", restoreGeneration))
	}
	assert.ElementsMatch(t, folders, seed.list(dataPath+"before-restore"))
	assert.ElementsMatch(t, snapshots, seed.list(snapshotsPath))
	assert.Equal(t, strconv.Itoa(41*day), seed.read(fmt.Sprint(snapshotsPath, "before-restore-seed-", 60*day)))
}

func TestARestoreReplacesOneThatWasCutOffHalfway(t *testing.T) {
	t.Parallel()
	seed := newFakeServer(t, "seed")
	first := newReset(100, "refused", seed)
	require.NoError(t, first.Begin(t.Context(), quiet))
	seed.remove("/active")
	_, err := first.run(t.Context(), seed.Host, resetScript, ssh.Values{"join": ""})
	require.Error(t, err)
	require.ErrorContains(t, seed.start(100, false), "run a plain `pulumi up`")

	require.NoError(t, restore(t, newReset(101, "restored", seed)))
	assert.Equal(t, "present", seed.read(dataPath+"before-restore/101/"+databasePath))
	tokens, err := seed.ServerTokens(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []spec.Secret{"K10::server:new-server", "K10::server:old"}, tokens)
}

func TestCallingOffStartsNoServerThatAnEarlierRestoreLeftBehind(t *testing.T) {
	t.Parallel()
	seed, other := newFakeServer(t, "seed"), newFakeServer(t, "other")
	require.NoError(t, restore(t, newReset(100, "restored", seed, other)))
	require.ErrorContains(t, restore(t, newReset(101, "refused", seed, other)), "called off")
	assert.Equal(t, "restored", seed.read(dataPath+databasePath))
	assert.Equal(t, []bool{true, false}, []bool{seed.has("/active"), other.has("/active")})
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
