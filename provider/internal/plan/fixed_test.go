package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestASettingIsFixedOnlyByNodesThatUseIt(t *testing.T) {
	t.Parallel()
	only := func(servers spec.Pool) edit {
		return func(s *spec.Stack) {
			servers.Role = spec.RoleServer
			s.Libvirt, s.Cluster.Pools = map[string]spec.Libvirt{"box": {}}, map[string]spec.Pool{"s": servers}
		}
	}
	onProxmox := only(spec.Pool{Count: 1, FirstAddress: "10.0.1.1", FirstVMID: 101})
	onLibvirt := only(spec.Pool{Platform: spec.PlatformLibvirt, Count: 1, FirstAddress: "10.0.1.1"})
	onAHost := only(spec.Pool{Machines: map[string]spec.ExistingMachine{"a": {Address: "a.test", NodeIP: "10.0.5.1"}}})
	for name, test := range map[string]struct {
		from, to edit
		refused  []string
	}{
		"on Proxmox":            {from: onProxmox, refused: []string{"cluster.ssh.user", "proxmox.region"}},
		"on libvirt":            {from: onLibvirt, refused: []string{"cluster.ssh.user"}},
		"without VMs":           {from: onAHost},
		"as the first VM comes": {from: onAHost, to: addPool("w", spec.RoleAgent, 1, "10.0.2.1", 201)},
		"as the last VM goes": {
			from: onProxmox, to: onAHost, refused: []string{"cluster.ssh.user", "proxmox.region"},
		},
	} {
		first, err := plan.New(config.WithDefaults(stack(test.from)), emptyFacts())
		require.NoError(t, err, name)
		facts := factsAfterRun(first.Nodes)
		facts.Cluster = &first.Cluster

		next, err := plan.New(config.WithDefaults(stack(test.from, test.to, func(s *spec.Stack) {
			s.Proxmox.Region, s.Cluster.SSH.User = "attic", "ops"
		})), facts)
		var problems spec.Problems
		require.NoError(t, config.CollectProblems(&problems, err), name)
		var refused []string
		for _, problem := range problems {
			refused = append(refused, problem.Path)
		}
		assert.Equal(t, test.refused, refused, name)
		assert.False(t, test.to == nil && refused == nil && next.HasWork(),
			"%s: a setting without effect disturbs a node", name)
	}
}
