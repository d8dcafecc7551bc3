package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestMishaps makes state disagree with the machines, and requires that the same cluster is there afterwards.
func TestMishaps(t *testing.T) {
	s := newStack(t, edits{"proxmox.hosts": list{"pve1"}, "cluster.pools.worker.count": 1})
	s.up()
	s.requireHealthy()
	cluster, older := s.clusterUID(), filepath.Join(t.TempDir(), "state.json")
	s.shell(161, "echo kept >/srv/data")
	same := func(s stack) {
		s.requireHealthy()
		require.Equal(s, cluster+" kept", s.clusterUID()+" "+s.shell(161, "cat /srv/data"))
	}
	destroyOnly := func(s stack, kind, name string) {
		s.pulumi(slices.Concat(destroy, []string{
			"--target-dependents", "--target", "**" + kind + "::cluster-" + name,
		})...)
	}

	s.then("a destroy that only dropped resources from state is undone with no restart", func(s stack) {
		destroyOnly(s, "ProxmoxBoot", "*")
		s.says(s.changeUnwatched(nil, effects{}), "lab-server-1: check that it is in service, no restart")
		same(s)
	})

	s.then("no cluster is bootstrapped while a server cannot be seen", func(s stack) {
		destroyOnly(s, "NodeReady", "*")
		s.powerOff(151)
		s.refuses(nil,
			"lab-server-1 does not answer over SSH and may hold this cluster's data, "+
				"so no new cluster is bootstrapped; start it")
		s.byHand("POST", 151, "/status/start", nil)
		s.await(151, "systemctl is-active k3s")
		s.changeUnwatched(nil, effects{})
		same(s)
	})

	s.then("an older state names the newer nodes, and takes them back once they are declared", func(s stack) {
		s.pulumi("stack", "export", "--file", older)
		shrink := s.edit(edits{"cluster.pools.server.count": 3, "cluster.pools.worker.restart": 1})
		s.up()
		s.pulumi("stack", "import", "--file", older)
		grow := s.edit(nil)
		shrink()
		s.says(s.pulumi("preview"),
			"VM 152 lab-server-2 on pve1 has this stack's mark, but is neither declared nor in its state")
		grow()
		output := s.changeUnwatched(nil, effects{161: restarted})
		s.says(output, "lab-server-2: take it back")
		same(s)
	})

	s.then("a server that was destroyed by itself joins the others again", func(s stack) {
		destroyOnly(s, "NodeReady", "*")
		destroyOnly(s, "ProxmoxClaim", "lab-server-1")
		s.says(s.changeUnwatched(nil, effects{151: added}), "lab-server-1: create VM 151 on pve1, join as server")
		same(s)
	})

	s.then("a server in another cluster stops the run, until it is taken out", func(s stack) {
		s.shell(153, `systemctl stop k3s; cd /var/lib/rancher/k3s; rm -rf server agent/*.crt
			echo 'cluster-init: true' >/etc/rancher/k3s/config.yaml.d/proxk3s-join.yaml
			timeout 180 systemctl start k3s`)
		s.refuses(nil, "lab-server-3 is in another cluster than lab-server-1")
		s.changeUnwatched(edits{"cluster.pools.server.count": 2}, effects{153: removed})
		same(s)
	})
}

func (s stack) clusterUID() string {
	return s.kubectl("get", "namespace/kube-system", "--output=jsonpath={.metadata.uid}")
}
