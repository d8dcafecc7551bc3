//go:build soak

package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

func TestAdoptingWhatTheFirstReleaseMade(t *testing.T) {
	s := newOldStack(t)
	before := s.outputs()
	former := s.loseState()
	require.NoError(t, s.Upgrade())
	s.requireEffects(effects{}, func() { s.adopt(0, "--key", s.file("key", []byte(before.SSHPrivateKey))) })
	s.requireUpgraded()
	require.Equal(t, before.AddonPasswords, s.outputs().AddonPasswords)
	require.ElementsMatch(t, []string{"lab-server-1", "lab-worker-1", "nuc"}, s.outdated())

	s.then("0.1.0 spares the machines, with the state that made them", func(s stack) {
		s.pulumi("stack", "import", "--file", former)
		require.NoError(s, s.Downgrade())
		s.requireEffects(effects{}, func() {
			s.fails(up)
			s.pulumi(destroy...)
		})
	})
}

func TestAdoptingWithoutAnyLogin(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1})
	s.create()
	s.loseState()

	s.also("a node that is down stops it", func(s stack) {
		s.shell(153, "systemctl stop k3s")
		s.adoptFails(nil, "lab-server-3: its API does not answer")
		s.shell(153, "systemctl start k3s")
		s.powerOff(161)
		s.adoptFails(nil, "lab-worker-1: VM 161 lab-worker-1 on pve1 is powered off; run `qm start 161`")
		s.byHand("POST", 161, "/status/start", nil)
		s.await(161, "systemctl is-active k3s-agent")
		s.kubectl("wait", "--for=condition=Ready", "--timeout=3m", "nodes", "--all")
		s.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
	})
	s.watchCluster(effects{151: rebooted, 152: rebooted, 153: rebooted, 161: rebooted}, func() {
		s.says(s.adopt(0), "lab-server-2: give it a new key, drain, reboot")
	})
	s.requireHealthy()
	s.requireNoChanges()
}

func TestAdoptingOnLibvirt(t *testing.T) {
	s, host := withAgentOnLibvirt(t)
	private, public := s.newKey()
	s.edit(edits{"cluster.ssh.authorizedKeys": list{public}})
	s.up()
	run := func() string { return s.command("ssh", "worker-1", "systemctl show k3s-agent --property InvocationID") }
	boot := func() string { return s.command("ssh", "worker-1", "cat /proc/sys/kernel/random/boot_id") }
	before, started := boot(), run()
	s.loseState()
	s.says(s.adopt(0, "--key", s.file("key", []byte(private))), "lab-worker-1: take back domain lab-worker-1 on kvm")
	s.requireNoChanges()
	require.Equal(t, started, run())
	s.changeUnwatched(edits{"cluster.pools.worker.restart": 1}, effects{})
	require.NotEqual(t, started, run())
	require.Equal(t, before, boot())

	s.changeUnwatched(edits{"cluster.pools.worker.memory": "1280MiB"}, effects{})
	require.NotEqual(t, before, boot())
	s.pulumi(destroy...)
	volumes, err := host.Virsh(t.Context(), "vol-list", "default")
	require.NoError(t, err)
	require.Empty(t, strings.TrimSpace(volumes))
}

func TestAdoptingWithRoot(t *testing.T) {
	const server, agent = 151, 81
	s := newStack(t, nil)
	private, public := s.newKey()
	s.makeVMs(public, map[int]pve.Params{server: {"name": "k3s", "ciuser": "root"}})
	_, err := s.Boot(t.Context(), lab.Machine{
		VMID: agent, Name: "pi", Address: "10.99.0.81", User: "root", AuthorizedKey: public,
	})
	require.NoError(t, err)
	s.installK3s(server, "server", "", "--cluster-init", "--token=sesame")
	s.installK3s(agent, "agent", "", "--server", "https://"+addressOf(server)+":6443", "--token", "sesame")
	s.useForeignCluster(server, 2)
	s.name = "home"
	s.adoptsQuietly(func() {
		s.says(s.with("PROXMOX_VE_API_TOKEN="+s.Token).adopt(0, "--server", "root@"+addressOf(server),
			"--key", s.file("key", []byte(private)), "--endpoint", "10.99.0.11", "--ca-cert", s.file("ca", s.PVE.CACert())),
			"it gets the user proxk3s, with sudo")
	})
	require.Equal(t, "proxk3s", s.command("ssh", "--stack=home", "k3s", "whoami"))
	s.proxk3s(0, "release", "--yes")
	require.Empty(t, s.shell(server, "getent passwd proxk3s || true; ls /etc/sudoers.d | grep proxk3s || true"))
}
