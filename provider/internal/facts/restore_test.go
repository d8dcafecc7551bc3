package facts

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var someTokens = k3s.Credentials{ServerToken: "servers", AgentToken: "agents"}

func TestTheLatestRestoreCounts(t *testing.T) {
	t.Parallel()
	for name, traces := range map[string]map[string]k3s.Trace{
		"over one that was given up": {"a": {Epoch: 1, Unfinished: true, Tokens: someTokens}, "b": {Epoch: 2, Tokens: someTokens}},
		"unfinished":                 {"a": {Epoch: 1, Tokens: someTokens}, "b": {Epoch: 2, Unfinished: true, Tokens: someTokens}},
		"on a server with its data":  {"a": {Epoch: 2}, "b": {Epoch: 2, Tokens: someTokens}, "c": {Epoch: 2, Tokens: someTokens}},
	} {
		assert.Equal(t, "b", latest(traces), name)
	}
}

func TestServersStoppedForASilentOneHoldARunUp(t *testing.T) {
	t.Parallel()
	traces := map[string]k3s.Trace{"b": {Awaits: 2, Seed: "a"}}
	require.ErrorContains(t, awaited(traces, 1), "began on a, which does not answer")
	require.NoError(t, awaited(traces, 2), "state knows of that restore")
	traces["a"] = k3s.Trace{}
	require.NoError(t, awaited(traces, 1), "it was called off")
}

// withVM has one node in service on VM 100, which the stack does not declare.
func withVM(pool string, vm plan.VM) *Cluster {
	was := plan.Applied{
		Turn: &plan.Turn{Pool: pool, Role: spec.RoleServer, Platform: spec.PlatformProxmox, Incarnation: 1},
		Slot: &plan.Slot{VMID: 100, Incarnation: 1}, Member: &plan.Member{Incarnation: 1},
	}
	return &Cluster{Fleet: &Fleet{
		Facts: plan.Facts{Applied: map[string]plan.Applied{"old": was}, VMs: map[int]plan.VM{100: vm}},
		stack: spec.Stack{Cluster: &spec.Cluster{Name: "home"}},
	}}
}

func TestARestoreWithoutServersWaitsInItsFolder(t *testing.T) {
	t.Parallel()
	source, folder := filepath.Join(t.TempDir(), "fetched"), filepath.Join(t.TempDir(), "restoring")
	require.NoError(t, os.WriteFile(source, []byte("etcd"), 0o600))
	begun := k3s.Reset{Cluster: "home", Epoch: 7, Credentials: someTokens, Snapshot: guest.Upload{Source: source}}
	require.NoError(t, KeepRestore(folder, begun))
	require.NoError(t, os.Remove(source))

	gone := withVM("server", plan.VM{Standing: plan.Free})
	reset, err := gone.NoteRestore(t.Context(), folder)
	require.NoError(t, err)
	assert.Equal(t, []any{true, 7, someTokens}, []any{gone.Refound, gone.Epoch, gone.Memory.Credentials})
	for _, path := range []string{reset.Snapshot.Source, filepath.Join(folder, intentFile)} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	}

	back := withVM("server", plan.VM{Standing: plan.Ours, Stopped: true})
	_, err = back.NoteRestore(t.Context(), folder)
	require.ErrorContains(t, err, "there are servers now")
	require.NoError(t, os.Rename(folder, folder+"-away"))
	reset, err = back.NoteRestore(t.Context(), folder)
	require.NoError(t, err)
	assert.Equal(t, []any{(*k3s.Reset)(nil), false, 0}, []any{reset, back.Refound, back.Epoch})
}

func TestARestoreErasesOnlyWhatIsGoneOrEmpty(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		vm      plan.VM
		refused bool
	}{
		"running":    {plan.VM{Standing: plan.Ours}, true},
		"stopped":    {plan.VM{Standing: plan.Ours, Stopped: true}, true},
		"gone":       {plan.VM{Standing: plan.Free}, false},
		"never used": {plan.VM{Standing: plan.Ours, Record: &plan.Record{Incarnation: 1}}, false},
	} {
		for pool, path := range map[string]string{"server": "cluster.pools.server", "": "machines.old"} {
			var removal, rebuild spec.Problems
			c := withVM(pool, test.vm)
			c.RefuseErasures(nil, &removal)

			c.Declared = []resolve.Node{{Name: "old", PoolName: pool}}
			node := &plan.Node{Node: c.Declared[0], Was: c.Applied["old"], VM: test.vm, Slot: plan.Slot{Incarnation: 2}, Erasure: plan.Asked}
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
