package observe

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var someTokens = k3s.Credentials{ServerToken: "servers", AgentToken: "agents"}

func TestTheLatestRestoreCounts(t *testing.T) {
	t.Parallel()
	for name, statuses := range map[string]map[string]k3s.RestoreStatus{
		"over one that was given up": {
			"a": {RestoreGeneration: 1, Unfinished: true, Tokens: someTokens},
			"b": {RestoreGeneration: 2, Tokens: someTokens},
		},
		"unfinished": {
			"a": {RestoreGeneration: 1, Tokens: someTokens},
			"b": {RestoreGeneration: 2, Unfinished: true, Tokens: someTokens},
		},
		"on a server with its data": {
			"a": {RestoreGeneration: 2},
			"b": {RestoreGeneration: 2, Tokens: someTokens},
			"c": {RestoreGeneration: 2, Tokens: someTokens},
		},
	} {
		assert.Equal(t, "b", latest(statuses), name)
	}
}

func TestARunIsRefusedWhileTheRestoredServerDoesNotAnswer(t *testing.T) {
	t.Parallel()
	statuses := map[string]k3s.RestoreStatus{"b": {AwaitedGeneration: 2, RestoredServer: "a"}}
	require.ErrorContains(t, refuseWhileStopped(statuses, 1), "began on a, which does not answer")
	require.NoError(t, refuseWhileStopped(statuses, 2), "state knows of that restore")
	statuses["a"] = k3s.RestoreStatus{}
	require.NoError(t, refuseWhileStopped(statuses, 1), "it was canceled")
}

// withVM returns a cluster with one node in service on VM 100. The stack does not declare that node.
func withVM(pool string, vm plan.Machine) *Cluster {
	was := plan.NodeRecord{
		Drain: &state.NodeDrain{
			Pool: pool, Role: spec.RoleServer, Platform: spec.PlatformProxmox, DiskGeneration: 1,
		},
		Placement: &state.Placement{VMID: 100, DiskGeneration: 1}, Ready: &state.NodeReady{DiskGeneration: 1},
	}
	return &Cluster{Machines: &Machines{
		Facts: plan.Facts{
			Records:  map[string]plan.NodeRecord{"old": was},
			Observed: map[plan.MachineRef]plan.Machine{plan.RefTo("old", spec.PlatformProxmox, 100): vm},
		},
		stack: spec.Stack{Cluster: &spec.Cluster{Name: "home"}},
	}}
}

func TestARestoreWithoutServersWaitsInItsFolder(t *testing.T) {
	t.Parallel()
	source, folder := filepath.Join(t.TempDir(), "fetched"), filepath.Join(t.TempDir(), "restoring")
	require.NoError(t, os.WriteFile(source, []byte("etcd"), 0o600))
	begun := k3s.Reset{
		Cluster: "home", RestoreGeneration: 7, Credentials: someTokens, Snapshot: guest.Upload{Source: source},
	}
	require.NoError(t, SaveRestore(folder, begun))
	require.NoError(t, os.Remove(source))

	gone := withVM("server", plan.Machine{Presence: plan.Absent})
	gone.Logins, gone.Declared = map[string]ssh.Host{"old": {}}, []config.Node{{Name: "new"}}
	reset, err := gone.FindRestore(t.Context(), folder)
	require.NoError(t, err)
	assert.Equal(t, []string{"new"}, reset.Names, "the Node of the removed server is not kept")
	assert.Equal(t, []any{true, 7, someTokens}, []any{
		gone.MayBootstrapAgain, gone.RestoreGeneration, gone.Record.Credentials,
	})
	for _, path := range []string{reset.Snapshot.Source, filepath.Join(folder, restoreFile)} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	}

	back := withVM("server", plan.Machine{Presence: plan.Owned, Stopped: true})
	_, err = back.FindRestore(t.Context(), folder)
	require.ErrorContains(t, err, "there are servers now")
	require.NoError(t, os.Rename(folder, folder+"-away"))
	reset, err = back.FindRestore(t.Context(), folder)
	require.NoError(t, err)
	assert.Equal(t, []any{(*k3s.Reset)(nil), false, 0}, []any{reset, back.MayBootstrapAgain, back.RestoreGeneration})
}

func TestARestoreErasesOnlyWhatIsGoneOrEmpty(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		vm      plan.Machine
		refused bool
	}{
		"running":    {plan.Machine{Presence: plan.Owned}, true},
		"stopped":    {plan.Machine{Presence: plan.Owned, Stopped: true}, true},
		"gone":       {plan.Machine{Presence: plan.Absent}, false},
		"never used": {plan.Machine{Presence: plan.Owned, Record: &state.MachineRecord{DiskGeneration: 1}}, false},
	} {
		for pool, path := range map[string]string{"server": "cluster.pools.server", "": "machines.old"} {
			var removal, rebuild spec.Problems
			c := withVM(pool, test.vm)
			c.RefuseErasures(nil, &removal)

			c.Declared = []config.Node{{Name: "old", PoolName: pool}}
			node := &plan.Node{
				Node: c.Declared[0], Was: c.Records["old"], Machine: test.vm,
				Placement: state.Placement{DiskGeneration: 2}, Erasure: state.EraseAsked,
			}
			c.RefuseErasures([]*plan.Node{node}, &rebuild)
			if !test.refused {
				assert.Empty(t, append(removal, rebuild...), name)
				continue
			}
			assert.ErrorContains(t, removal.Err(), path+": its removal would erase old", name)
			assert.ErrorContains(t, rebuild.Err(), path+".rebuild: this rebuild would erase old", name)
		}
	}
}

func TestOnlyAServerThatIsBeingStoppedMayFallSilent(t *testing.T) {
	t.Parallel()
	for _, stopped := range []bool{true, false} {
		c := &Cluster{Machines: &Machines{}}
		c.stack.Cluster = &spec.Cluster{Name: "home"}
		c.Records = map[string]plan.NodeRecord{"a": {Drain: &state.NodeDrain{Role: spec.RoleServer, Stopped: stopped}}}
		c.Seen = map[string]*plan.NodeStatus{"a": {}}
		c.Logins = map[string]ssh.Host{"a": {Name: "a", Address: "127.0.0.1"}}
		ended, end := context.WithCancel(t.Context())
		end() // So nothing is dialed.
		_, err := c.FindRestore(ended, t.TempDir())
		assert.Equal(t, stopped, err == nil, err)
	}
}
