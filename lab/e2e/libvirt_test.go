//go:build soak

package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

func TestLibvirt(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.worker": nil})
	host, err := s.StartLibvirt(t.Context())
	require.NoError(t, err)
	image := object{"image": object{"url": host.ImageURL, "checksum": host.ImageChecksum}}
	virsh := func(s stack, args ...string) string {
		output, err := host.Virsh(s.Context(), args...)
		require.NoError(s, err)
		return strings.TrimSpace(output)
	}
	empty := func(s stack) {
		s.Helper()
		require.Empty(s, virsh(s, "list", "--all", "--name"))
		require.Empty(s, virsh(s, "vol-list", "default"))
	}

	s.then("an agent over SSH", func(s stack) {
		initial, login := s.PVE.Snapshot(), host.SSH
		s.edit(edits{
			"libvirt.kvm": object{
				"ssh": object{
					"address": login.Host, "user": login.User, "privateKey": login.PrivateKey, "hostKey": login.HostKey,
				},
			},
			"networks.private": object{"libvirtNetwork": "default"},
			"templates.image":  image, "templates.ubuntu.network": "lan",
			"cluster.pools.server.network": "lan", "cluster.pools.server.template": "ubuntu",
			"cluster.pools.virt": object{
				"role": "agent", "platform": "libvirt", "count": 1, "template": "image", "cores": 1, "memory": "1GiB",
				"network": "lan", "firstAddress": "10.99.0.70", "nics": list{object{"network": "private"}},
			},
		})
		s.says(s.up(), "lab-virt-1: create its VM on kvm, join as agent")
		addresses := s.requireHealthy().Nodes["lab-virt-1"].Addresses
		require.Regexp(s, `^10\.99\.0\.70 192\.168\.122\.\d+$`, strings.Join(addresses, " "))
		s.says(virsh(s, "net-dhcp-leases", "default"), addresses[1]+"/24")
		s.says(s.kubectl("get", "node", "lab-virt-1", "--output=wide"), addresses[0])
		s.requireNoChanges()
		server, agent := []string{"lab-server-1"}, []string{"lab-virt-1"}
		s.requireGroups(groups{
			"k3s_lab": {server[0], agent[0]}, "role_server": server, "pool_server": server,
			"role_agent": agent, "pool_virt": agent,
		})
		require.Equal(s, groups{"k3s_lab": server, "role_server": server, "pool_server": server}, s.groupsByTags())

		s.edit(edits{"cluster.pools.virt": nil, "libvirt": nil})
		s.says(s.up(), "lab-virt-1: drain, remove from the cluster, disk erased")
		require.Len(s, s.requireHealthy().Nodes, 1)
		empty(s)
		s.pulumi(destroy...)
		require.Equal(s, initial, s.PVE.Snapshot())
	})

	s.name = "laptop"
	s.then("a machine on the laptop", func(s stack) {
		_, err := s.Output(s.Context(), "pulumi", "stack", "init", s.name)
		require.NoError(s, err)
		s.edit(edits{
			"libvirt.local.uri": host.URI, "templates.ubuntu": image, "cluster.mirror": lab.MirrorURL + "/k3s",
		})
		s.command("doctor")
		s.says(s.pulumi("preview"), "laptop-server-1: create its VM on local, bootstrap the cluster")

		s.edit(edits{"cluster": nil, "machines.box": object{
			"cores": 1, "memory": "512MiB", "user": "deploy", "commands": list{"printf + >>/srv/data/boots"},
			"disks": object{"data": object{"size": "1GiB", "mount": "/srv/data"}},
		}})
		s.up()
		s.says(virsh(s, "net-dhcp-leases", "default"), s.machines()["box"].Addresses[0]+"/24")
		require.Equal(s, "deploy@box\n+",
			s.command("ssh", "box", "mountpoint -q /srv/data && echo $USER@$(hostname) && cat /srv/data/boots"))
		s.requireNoChanges()

		const space, bootID = "https://github.com/proxk3s/pulumi-proxk3s/record", "cat /proc/sys/kernel/random/boot_id"
		s.says(virsh(s, "metadata", "box", space, "--config"), `"incarnation":1`, `"used":1`)
		boot := s.command("ssh", "box", bootID)
		virsh(s, "metadata", "box", space, "--config", "--remove")
		s.dropFromSpecs("LibvirtClaim", "record", "serials")
		s.up()
		s.says(virsh(s, "metadata", "box", space, "--config"), `"used":1`)
		require.Equal(s, boot, s.command("ssh", "box", bootID))
		s.requireNoChanges()

		virsh(s, "vol-create-as", "default", "mine", "1M")
		mine := virsh(s, "vol-path", "--pool", "default", "mine")
		virsh(s, "attach-disk", "box", mine, "vdd", "--serial", "mine", "--config")
		s.edit(edits{"machines.box.rebuild": 1})
		s.up()
		require.Equal(s, "++", s.command("ssh", "box", "test -b /dev/disk/by-id/virtio-mine && cat /srv/data/boots"))
		s.says(virsh(s, "metadata", "box", space, "--config"), `"used":2`)
		require.NotContains(s, virsh(s, "vol-list", "default"), "boot_1")
		s.requireNoChanges()

		virsh(s, "detach-disk", "box", "vdd", "--config")
		dataVolume := regexp.MustCompile(`proxk3s_\S+_data_\S+`).FindString(virsh(s, "vol-list", "default"))
		copied := strings.TrimSuffix(dataVolume, ".qcow2") + "-copy.qcow2"
		virsh(s, "vol-create-as", "default", copied, "1M")
		s.edit(edits{"machines": nil})
		s.says(s.with("PROXK3S_ERASE_VOLUMES=box").up(), "box: all its disks erased", copied)
		virsh(s, "vol-delete", mine)
		virsh(s, "vol-delete", "--pool", "default", copied)
		empty(s)
		s.requireNoChanges()
	})
}

// TestTheLaptopStack runs the shipped stack, with the lab's host, image and mirror. Its guests are emulated, and so
// slow that they get more time, and that the server would lose its leases. On two cores, a second agent starves it.
func TestTheLaptopStack(t *testing.T) {
	s := newStack(t, nil)
	host, err := s.StartLibvirt(t.Context())
	require.NoError(t, err)
	s.name = "laptop"
	_, err = s.Output(s.Context(), "pulumi", "stack", "init", s.name)
	require.NoError(t, err)
	s.edit(edits{
		"libvirt.local.uri": host.URI, "cluster.mirror": lab.MirrorURL + "/k3s",
		"templates.ubuntu":                  object{"image": object{"url": host.ImageURL, "checksum": host.ImageChecksum}},
		"cluster.pools.server.readyTimeout": "20m", "cluster.pools.worker.readyTimeout": "20m",
		"cluster.pools.worker.count": 1, "cluster.pools.worker.cores": 1,
		"cluster.config": object{
			"kube-scheduler-arg":          list{"leader-elect=false"},
			"kube-controller-manager-arg": list{"leader-elect=false", "node-monitor-grace-period=5m"},
		},
	})
	s.up()
	s.exportKubeconfig()
	s.kubectl("wait", "--for=condition=Ready", "--timeout=5m", "node/laptop-server-1", "node/laptop-worker-1")
	s.requireNoChanges()
	s.pulumi(destroy...)
	domains, err := host.Virsh(s.Context(), "list", "--all", "--name")
	require.NoError(t, err)
	require.Empty(t, strings.TrimSpace(domains))
}
