//go:build soak

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

func TestUpgradeKilled(t *testing.T) {
	s := newOldStack(t)
	scripts := s.installScripts()
	require.NoError(t, s.Upgrade())
	s.requireEffects(effects{}, func() {
		// Each run gets a little further than the one before it.
		for i, at := range []string{
			`(proxk3s):`, `:ClusterState (\S+) updating`, `:ProxmoxClaim (cluster-\S+) updating`,
			`:HostClaim (\S+) updating`,
		} {
			reached := nth(1, at)
			method := []stopMethod{powerCut, kill}[i%2]
			run := s.runInterrupted(interruption{at: reached, last: reached, method: method}, up...)
			if !run.reached && i > 0 {
				s.Log("an earlier run got past", at)
				require.NoError(s, run.err, run.output)
				continue
			}
			require.True(s, run.reached, run.output)
			require.Error(s, run.err, run.output)
		}
		s.up()
	})
	s.requireUpgraded()
	require.Equal(t, scripts, s.installScripts())

	s.then("an old VM is rebuilt with the privileges that 0.1.0 asked for, and keeps its data disk", func(s stack) {
		s.edit(edits{"cluster.pools.worker.rebuild": 2})
		s.requireEffects(effects{oldAgent: rebuilt}, func() { s.says(s.up(), "erased") })
		s.requireHealthy()
		s.requireNoChanges()
	})
}

// destroysOld destroys the stack. It requires that nothing is left on Proxmox, and that the existing host
// keeps only its volumes.
func (s stack) destroysOld() {
	s.Helper()
	s.pulumi(destroy...)
	require.Equal(s, pve.Snapshot(""), s.PVE.Snapshot())
	require.Equal(s, "precious",
		s.shell(oldHost, "test ! -e /usr/local/bin/k3s; test ! -e /var/lib/proxk3s; cat "+oldData[oldHost]))
}

func TestUpgradeBeginsWithDestroy(t *testing.T) {
	s := newOldStack(t)
	require.NoError(t, s.Upgrade())
	s.destroysOld()
}

// After the failed destroy, the machines have only their marks, and state no longer says that they have booted.
func TestUpgradeAfterFailedDestroy(t *testing.T) {
	s := newOldStack(t)
	cluster := s.clusterUID()
	s.shell(oldServer, "touch /precious")
	// A host that does not answer is dropped from state, and keeps its K3s.
	s.shell(oldHost, "systemctl mask --now ssh.service ssh.socket")
	privileges := func(verb string) {
		_, err := s.PVE.Pveum("acl", verb, "/vms", "--users", "proxk3s@pve", "--roles", "Proxk3sVMs")
		require.NoError(s, err)
	}
	_, err := s.PVE.Pveum("acl", "modify", "/vms", "--users", "proxk3s@pve", "--roles", "PVEAuditor")
	require.NoError(s, err)
	privileges("delete")
	s.fails(slices.Concat(destroy, []string{"--continue-on-error"}), "Permission check failed")
	privileges("modify")
	s.shell(oldHost, "systemctl unmask ssh.service ssh.socket; systemctl start ssh")

	require.NoError(t, s.Upgrade())
	s.up()
	s.requireHealthy()
	s.requireNoChanges()
	s.requireOldData()
	s.shell(oldServer, "test -e /precious")
	require.Equal(t, cluster, s.clusterUID())
}
