package k3s

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestAnInstallRunsAgainOnlyForWhatTheUserChanged(t *testing.T) {
	t.Parallel()
	input := func(sudo spec.Secret, script ssh.Script, changes ssh.Values) string {
		values := ssh.Values{
			"roll": "1", "config": "a: b", "keys": "key", "password": "", "service": "old", "version": "",
		}
		maps.Copy(values, changes)
		_, input := ssh.Host{SudoPassword: sudo}.CommandFor(script, values)
		return input
	}
	for _, sudo := range []spec.Secret{"", "secret"} {
		old := input(sudo, "old", nil)
		assert.True(t, sameInstall(old, input(sudo, "new", ssh.Values{"service": "new", "added": "yes"})))
		for _, key := range []string{"roll", "config", "keys", "password"} {
			assert.False(t, sameInstall(old, input(sudo, "old", ssh.Values{key: "other"})), key)
		}
		assert.False(t, sameInstall(old, input("another", "old", nil)))
		assert.False(t, sameInstall("", old))
	}
}

// A node keeps these scripts until its next rollout. Only plan.NodeFormat tells `proxk3s status` that there are newer
// ones.
func TestScriptsChangeOnlyWithTheFormat(t *testing.T) {
	t.Parallel()
	digest := state.Digest([]string{(Download + stagedScript + installScript).Input(nil), serviceFile})
	assert.Equal(t, map[int]string{2: "53c2a55d0f8c6b1d"}[plan.NodeFormat], digest,
		"after a release, raise plan.NodeFormat with such a change")
}

func TestANodeStatusIsReadWhateverElseTheShellPrints(t *testing.T) {
	t.Parallel()
	assert.Equal(t,
		plan.NodeStatus{
			Etcd: true, Working: true, Rollout: 3, RestoreGeneration: 7, Binary: "v1.35.1+k3s1", Cluster: "id",
			Mounts: []string{"/a", "/b"},
		},
		parseStatus("Welcome\nmount /a\nmount /b\nroll 3\nbinary v1.35.1+k3s1\nrunning \ncluster id\n"+
			"epoch 7\nregistered\netcd\nworking"))
}
