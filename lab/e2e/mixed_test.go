//go:build soak

package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

func TestMixedCluster(t *testing.T) {
	const pi = 72
	s := newStack(t, edits{
		"cluster.pools.server.count": 2, "cluster.pools.worker.count": 1, "cluster.pools.worker.firstAddress": "dhcp",
	})
	private, public := s.newKey()
	_, err := s.Boot(s.Context(), lab.Machine{
		VMID: pi, Name: "pi", Address: "10.99.0.72", User: "pi", AuthorizedKey: public, RaspberryPi: true,
	})
	require.NoError(s, err)
	s.edit(edits{
		"cluster.pools.witness": object{
			"role": "server", "readyTimeout": "3m", "machines": object{
				"a-pi": object{"address": "10.99.0.72", "user": "pi"},
			},
		},
	})
	s.setSecret("cluster.pools.witness.login.privateKey", private)
	var file string

	s.then("a Pi is the third member of etcd, and an agent has a leased address", func(s stack) {
		file = s.backUp()
		require.Regexp(s, `^10\.99\.0\.2\d\d$`, s.outputs().NodeIPs["lab-worker-1"])
		s.requireNoChanges()
	})

	s.then("it is restored from a server's snapshot", func(s stack) {
		s.kubectl("delete", "configmap/after")
		s.apply(configMap("before", "kept"))
		s.shell(152, "k3s etcd-snapshot save")
		s.diverge()
		s.says(s.restores(s.newest(0, "lab-server-2:on-demand")), "a-pi: reset to the snapshot")
	})

	s.then("and from a backup when every server is lost, but the state and an agent are not", func(s stack) {
		s.deleteVM(151)
		s.deleteVM(152)
		s.shell(pi, "systemctl mask --now ssh.service ssh.socket; systemctl stop k3s")
		s.says(s.proxk3s(2, "restore", "--yes", file), "a-pi cannot be logged in to")
		s.edit(edits{"cluster.pools.witness": nil, "cluster.pools.server.count": 1})
		boot := s.bootID(161)
		s.says(s.restores(file), "the first new one starts from the snapshot")
		require.Equal(s, boot, s.bootID(161))
	})
}
