//go:build soak

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// TestLimitedRuns covers --target, --exclude, --replace and --continue-on-error on a cluster.
func TestLimitedRuns(t *testing.T) {
	const agent = 161
	s := newStack(t, edits{"cluster.pools.worker.count": 1, "cluster.protect": true})
	s.up()
	started := func(s stack) string { return s.shell(agent, "systemctl show --property=InvocationID 'k3s*.service'") }

	s.then("--target and --exclude work after a roll", func(s stack) {
		s.edit(edits{"cluster.pools.worker.restart": 1})
		s.up()
		s.up("--target", s.urnEnding("::cluster-state"))
		s.up("--exclude", s.urnEnding(":NodeDrain::cluster-lab-worker-1"))
	})

	s.then("the server's token is not replaced", func(s stack) {
		before := s.outputs().ServerToken
		s.fails(append(slices.Clip(up), "--replace", s.urnEnding("::cluster-server-token")), "cannot be replaced")
		s.requireNoChanges()
		require.Equal(s, before, s.outputs().ServerToken)
	})

	s.then("no node leaves for a template whose build is excluded", func(s stack) {
		before := started(s)
		revert := s.edit(edits{
			"templates.second": object{
				"vmId": 9100, "buildAddress": "10.99.0.48", "mirror": lab.MirrorURL + "/ubuntu",
			},
			"cluster.pools.server.template": "ubuntu", "cluster.pools.worker.template": "ubuntu",
		})
		s.up()
		_, err := s.PVE.Do("DELETE", "/nodes/pve1/qemu/9100", nil)
		require.NoError(s, err)
		revertRebuild := s.edit(edits{"cluster.pools.worker.template": "second", "cluster.pools.worker.rebuild": 1})
		exclude := slices.Clip(up)
		for _, urn := range s.urns() {
			if strings.HasSuffix(urn, "-9100") {
				exclude = append(exclude, "--exclude", urn)
			}
		}
		s.fails(exclude, "lab-worker-1 was not touched: there is no template 9100")
		require.Equal(s, before, started(s))
		revertRebuild()
		revert()
	})

	s.then("--continue-on-error stops a roll at the node that fails", func(s stack) {
		before := started(s)
		require.Regexp(s, `InvocationID=\w+`, before)
		s.edit(edits{"cluster.pools.server.restart": 1, "cluster.pools.worker.restart": 2})
		revert := s.edit(edits{"cluster.pools.server.waitFor": "false", "cluster.pools.server.readyTimeout": "20s"})
		s.fails(append(slices.Clip(up), "--continue-on-error"), "lab-server-1")
		require.Equal(s, before, started(s))

		// Nor is a node deleted that has not left the cluster.
		keep := s.edit(edits{"cluster.pools.worker": nil})
		s.fails(append(slices.Clip(up), "--continue-on-error"), "no machine is deleted")
		require.Equal(s, before, started(s))
		keep()

		revert()
		s.up()
		require.NotEqual(s, before, started(s))
	})

	s.then("the cluster's protect holds for its template", func(s stack) {
		before := s.urns()
		s.fails(append(slices.Clip(destroy), "--continue-on-error"), "protect")
		require.Equal(s, before, s.urns())
	})
}
