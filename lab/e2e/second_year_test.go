//go:build soak

package e2e

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

const otherDatastore = "local-zfs"

// secondYear is a cluster of three servers and an agent that has a volume.
func secondYear(t *testing.T, more edits) (s stack, requireKept func(stack)) {
	s = newStack(t, edits{"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1})
	s.edit(more)
	s.create()
	return s, s.addVolume("lab-worker-1", 161)
}

func (s stack) zoneOf(node string) string {
	return s.kubectl("get", "node", node, `--output=jsonpath={.metadata.labels.topology\.kubernetes\.io/zone}`)
}

func TestSecondYearMoves(t *testing.T) {
	s, requireKept := secondYear(t, edits{
		"proxmox.hosts":              list{"pve1", "pve2", "pve3"},
		"cluster.pools.worker.disks": object{"data": object{"size": "1GiB", "mount": "/srv/data"}},
	})
	hosts := func() string {
		return fmt.Sprintln(s.vm(151).Host, s.vm(152).Host, s.vm(153).Host, s.vm(161).Host)
	}
	before := hosts()
	s.then("maintenance, killed", func(s stack) {
		s.edit(edits{"proxmox.maintenance": list{"pve1"}})
		s.killAt(pve.Fault{Method: "POST", Path: "/nodes/*/qemu/*/migrate"})
		s.change(nil, effects{})
		require.NotContains(s, hosts(), "pve1")
		require.Equal(s, s.vm(161).Host, s.zoneOf("lab-worker-1"))
		s.change(edits{"proxmox.maintenance": nil}, effects{}, "lab-server-1: migrate live from pve2 to pve1")
		require.Equal(s, before, hosts())
	})
	s.then("host and datastores", func(s stack) {
		s.change(edits{
			"cluster.nodes.lab-worker-1":                object{"host": "pve3", "datastore": otherDatastore},
			"cluster.pools.worker.disks.data.datastore": otherDatastore,
		}, effects{}, "migrate live from pve1 to pve3, move its disk to "+otherDatastore+", move data disk data")
		require.Equal(s, "pve3", s.zoneOf("lab-worker-1"))
		require.Contains(s, s.vm(161).Config["scsi0"], otherDatastore+":")
		require.Contains(s, s.vm(161).Config["virtio1"], otherDatastore+":")
	})
	s.then("offline", func(s stack) {
		s.change(edits{"cluster.pools.worker.cpuType": "host"}, effects{161: rebooted})
		s.change(edits{"cluster.nodes.lab-worker-1.host": "pve2"}, effects{161: rebooted}, "drain, migrate offline")
		require.Equal(s, "pve2", s.vm(161).Host)
	})
	s.then("a volume of another owner", func(s stack) {
		s.addForeignVM(990)
		s.byHand("POST", 161, "/config", pve.Params{"scsi5": "local-lvm:vm-990-disk-0"})
		s.refuses(edits{"cluster.nodes.lab-worker-1.host": "pve1"}, "tied to pve2 by the volume local-lvm:vm-990-disk-0")
		s.byHand("POST", 161, "/config", pve.Params{"delete": "scsi5"})
	})
	s.then("rebuild", func(s stack) {
		s.change(edits{"cluster.pools.worker.rebuild": 1}, effects{161: rebuilt}, "local volumes kept")
	})
	requireKept(s)
	s.then("rollback", func(s stack) {
		s.byHand("POST", 152, "/snapshot", pve.Params{"snapname": "before"})
		s.kubectl("create", "configmap", "later")
		s.byHand("POST", 152, "/snapshot/before/rollback", nil)
		s.says(s.proxk3s(1, "status"), "its disk was rolled back")
		s.up()
		s.requireHealthy()
		s.requireNoChanges()
		s.shell(152, "k3s kubectl get configmap/later")
	})
	s.says(s.proxk3s(0, "doctor"), "backup jobs are hidden from this login")
	_, err := s.PVE.Pveum("acl", "modify", "/", "--users", "proxk3s@pve", "--roles", "PVEAuditor", "--propagate", "0")
	require.NoError(t, err)
	s.says(s.proxk3s(0, "doctor"), "no backup job covers the local volumes of lab-worker-1")
}

func (s stack) addressOfNode(node string) string {
	return s.kubectl("get", "node", node, `--output=jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`)
}

func TestSecondYearAddresses(t *testing.T) {
	s, requireKept := secondYear(t, nil)
	s.refuses(edits{"cluster.pools.server.firstAddress": "10.99.0.52"}, "lab-server-1 would take 10.99.0.52")
	s.then("a server and an agent", func(s stack) {
		s.change(edits{"cluster.nodes.lab-server-1.address": "10.99.0.71", "cluster.pools.worker.firstAddress": "10.99.0.81"},
			effects{151: rebooted, 161: rebooted}, "lab-server-1: drain, change its address to 10.99.0.71, leave etcd")
		require.Equal(s, "10.99.0.71 10.99.0.81", s.addressOfNode("lab-server-1")+" "+s.addressOfNode("lab-worker-1"))
	})
	s.then("killed and reverted", func(s stack) {
		revert := s.edit(edits{"cluster.nodes.lab-server-2.address": "10.99.0.72"})
		s.killAt(pve.Fault{Method: "POST", Path: "/nodes/*/qemu/152/status/start"})
		revert()
		s.up()
		s.requireHealthy()
		require.Equal(s, "10.99.0.52", s.addressOfNode("lab-server-2"))
	})
	s.then("another network", func(s stack) {
		s.change(edits{
			"networks.second": object{
				"bridge": lab.SecondBridge, "cidr": lab.SecondCIDR, "gateway": lab.SecondAddress,
			},
			"cluster.pools.worker.network": "second", "cluster.pools.worker.firstAddress": "10.98.0.61",
			"templates.ubuntu.network": "lan", "cluster.pools.server.network": "lan",
		}, effects{161: rebooted})
		require.Equal(s, "10.98.0.61", s.addressOfNode("lab-worker-1"))
	})
	requireKept(s)
}

func TestSecondYearOfOneServer(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.worker.count": 1})
	s.create()
	requireKept := s.addVolume("lab-server-1", 151)
	s.then("address", func(s stack) {
		s.changeUnwatched(edits{"cluster.pools.server.firstAddress": "10.99.0.71"}, effects{151: rebooted, 161: restarted})
		require.Equal(s, "https://10.99.0.71:6443", s.outputs().APIEndpoint)
	})
	s.then("release", func(s stack) {
		s.changeUnwatched(edits{"templates.ubuntu.release": "22.04", "cluster.pools.server.rebuild": 1},
			effects{151: rebuilt})
	})
	s.then("a token that was rotated by hand, and a restart", func(s stack) {
		s.shell(151, "k3s token rotate --new-token by-hand-token && systemctl restart --no-block k3s")
		s.changeUnwatched(edits{"cluster.serverToken": "by-hand-token"}, effects{151: restarted, 161: restarted})
		require.Equal(s, "by-hand-token", s.outputs().ServerToken)
	})
	s.requireHealthy()
	s.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
	requireKept(s)
}

func TestSecondYearStopping(t *testing.T) {
	s, requireKept := secondYear(t, nil)
	s.refuses(edits{"cluster.stopped": true, "cluster.pools.worker.restart": 1}, "there is work to do on lab-worker-1")
	backup, requests := s.backupFile(), len(s.PVE.Requests())
	s.probe(func(int) bool { return true }, func() {
		start := s.edit(edits{"cluster.stopped": true})
		s.says(s.up(), "lab-worker-1: stop K3s and its pods, power off")
		require.Empty(t, s.running())
		first := regexp.MustCompile(`\d+/status/shutdown`).FindString(fmt.Sprint(s.writesSince(requests)))
		require.Equal(t, "161/status/shutdown", first)
		for _, id := range []int{151, 152, 153, 161} {
			require.Equal(t, "0", s.vm(id).Config["onboot"])
		}
		s.requireNoChanges()
		s.says(s.proxk3s(0, "status"), "stopped")
		s.says(s.proxk3s(2, "backup"), "the cluster is stopped")
		s.says(s.proxk3s(2, "restore", "--yes", backup), "the cluster is stopped")
		start()
		s.killAt(pve.Fault{Method: "POST", Path: "/nodes/*/qemu/152/status/start"})
		s.up()
	})
	s.requireHealthy()
	s.requireNoChanges()
	require.Equal(t, "1", s.vm(151).Config["onboot"])
	s.kubectl("rollout", "status", "deployment/web", "--timeout=3m")
	requireKept(s)
}

func TestSecondYearStartWithoutDeletedVMs(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1})
	s.up()
	start := s.edit(edits{"cluster.stopped": true})
	s.up()
	s.deleteVM(151)
	s.deleteVM(161)
	start()
	s.says(s.up(), "lab-server-1: its VM is gone", "lab-worker-1: its VM is gone")
	require.Len(t, s.requireHealthy().Nodes, 4)
	s.requireNoChanges()
}

const withPassword = `{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {admin: "${admin}"}}`

func TestSecondYearRotation(t *testing.T) {
	s, requireKept := secondYear(t, edits{"cluster.addons.app": object{
		"manifest": withPassword, "generate": list{"admin"},
	}})
	before, backup := s.outputs(), s.backupFile()
	require.NotEmpty(t, before.AddonPasswords)
	keys := func() string { return s.shell(152, "cat ~ubuntu/.ssh/authorized_keys") }
	all := effects{151: restarted, 152: restarted, 153: restarted, 161: restarted}
	s.then("key", func(s stack) {
		old := keys()
		s.change(edits{"cluster.rotate.sshKey": 1}, effects{}, "SSH key: add the new one")
		require.NotContains(s, keys(), old)
		require.NotEqual(s, before.SSHPrivateKey, s.outputs().SSHPrivateKey)
	})
	s.then("a key whose rotation is killed", func(s stack) {
		s.edit(edits{"cluster.rotate.sshKey": 2})
		require.True(s, s.runInterrupted(interruption{at: nth(1, `:Command (\S+) updating`), method: kill}, up...).reached)
		s.up()
		require.NotContains(s, s.pulumi("refresh", "--preview-only", "--expect-no-changes"), "could not look")
	})
	s.then("a key that a killed run has left", func(s stack) {
		_, stray := s.newKey()
		s.shell(152, fmt.Sprintf("echo '%s' | tee /var/lib/proxk3s/added-key >>~ubuntu/.ssh/authorized_keys", stray))
		s.change(nil, effects{})
		require.NotContains(s, keys(), stray)
	})
	s.then("tokens", func(s stack) {
		s.change(edits{"cluster.rotate.tokens": 1}, all, "etcd: snapshot first", "tokens: replace on all servers")
		require.NotEqual(s, before.ServerToken, s.outputs().ServerToken)
		require.Equal(s, before.AddonPasswords, s.outputs().AddonPasswords)
		status := s.shell(161, fmt.Sprintf(
			`curl -sko /dev/null -w '%%{http_code}' -u server:%s https://10.99.0.52:6443/v1-k3s/server-bootstrap`,
			before.ServerToken))
		require.Equal(s, "401", status)
	})
	s.then("by hand, with a new node", func(s stack) {
		s.shell(152, "k3s token rotate --new-token by-hand-token")
		s.says(s.proxk3s(1, "status"), "K3s has a newer one than state")
		s.says(string(s.backupEntry(s.backupFile(), "manifest.json")), before.ServerToken)
		all[162] = added
		s.change(edits{"cluster.pools.worker.count": 2}, all)
		require.Equal(s, "by-hand-token", s.outputs().ServerToken)
	})
	s.then("an older backup", func(s stack) {
		s.proxk3s(0, "restore", backup, "--yes")
		require.Equal(s, before.AddonPasswords, s.requireHealthy().AddonPasswords)
		s.requireNoChanges()
	})
	requireKept(s)
}

// Somebody who relies on S3 has kept only the last token.
func TestSecondYearSnapshotAfterARotation(t *testing.T) {
	s := newStack(t, edits{"proxmox.hosts": list{"pve1"}, "cluster.pools.worker.count": 0, "cluster.addons.app": object{
		"manifest": withPassword, "generate": list{"admin"},
	}})
	s.up()
	passwords := s.outputs().AddonPasswords
	require.NotEmpty(t, passwords)
	s.edit(edits{"cluster.rotate.tokens": 1})
	s.up()
	snapshot := s.file("snapshot", s.backupEntry(s.backupFile(), "snapshot"))
	token := s.file("token", []byte(s.outputs().ServerToken))
	s.pulumi(destroy...)
	s.proxk3s(0, "restore", snapshot, "--token-file", token, "--yes")
	require.Equal(t, passwords, s.requireHealthy().AddonPasswords)
}

func (s stack) backupEntry(file, name string) []byte {
	archive, err := zip.OpenReader(file)
	require.NoError(s, err)
	defer archive.Close()
	content, err := fs.ReadFile(archive, name)
	require.NoError(s, err)
	return content
}

func withAgentOnLibvirt(t *testing.T) (stack, *lab.Libvirt) {
	s := newStack(t, edits{"proxmox.hosts": list{"pve1"}})
	host, err := s.StartLibvirt(t.Context())
	require.NoError(t, err)
	s.edit(edits{
		"libvirt.kvm.uri": host.URI, "cluster.pools.server.template": "ubuntu",
		"templates.image": object{"image": object{"url": host.ImageURL, "checksum": host.ImageChecksum}},
		"cluster.pools.worker": object{
			"role": "agent", "platform": "libvirt", "count": 1, "template": "image", "cores": 1, "memory": "1GiB",
			"firstAddress": "10.99.0.70",
		},
	})
	return s, host
}

// The start after a stop also gives the guest its new address, and the host key that follows from the new SSH key.
func TestSecondYearOnLibvirt(t *testing.T) {
	s, host := withAgentOnLibvirt(t)
	s.up()
	s.changeUnwatched(edits{"cluster.rotate.sshKey": 1}, effects{})
	s.edit(edits{"cluster.stopped": true})
	s.up()
	off, err := host.Virsh(t.Context(), "list", "--inactive", "--no-autostart", "--name")
	require.NoError(t, err)
	require.Equal(t, "lab-worker-1", strings.TrimSpace(off))
	s.edit(edits{"cluster.stopped": nil, "cluster.pools.worker.firstAddress": "10.99.0.71"})
	s.up()
	s.requireHealthy()
	s.requireNoChanges()
	require.Equal(t, "10.99.0.71", s.addressOfNode("lab-worker-1"))
}

func TestSecondYearRebuildOnLibvirt(t *testing.T) {
	s, host := withAgentOnLibvirt(t)
	s.up()
	s.requireHealthy()
	s.apply(strings.Replace(localVolume, "lab-worker-2", "lab-worker-1", 1))
	onAgent := func(script string) string {
		output, err := s.Output(t.Context(), "proxk3s", "ssh", "lab-worker-1", script)
		require.NoError(t, err)
		return output
	}
	onAgent(fmt.Sprintf("sudo mkdir -p %s && echo precious | sudo tee %[1]s/data /erased", volumeFolder))
	s.edit(edits{"cluster.pools.worker.rebuild": 1})
	s.says(s.up(), "disk erased, local volumes kept")
	s.requireHealthy()
	s.requireNoChanges()
	s.says(onAgent("test ! -e /erased && sudo cat "+volumeFolder+"/data"), "precious")
	volumes, err := host.Virsh(t.Context(), "vol-list", "default")
	require.NoError(t, err)
	require.NotContains(t, volumes, "carry")
}

// The commands are those of docs/security.md.
func TestSecondYearLimitedAccess(t *testing.T) {
	s := newStack(t, edits{"proxmox.hosts": list{"pve1"}, "cluster.pools.worker.count": 0})
	s.up()
	s.requireHealthy()
	manual, err := os.ReadFile("../../docs/security.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)## Limited access.*?```sh\n(.*?)```.*?`(kubectl[^`]* delete [^`]*)`").
		FindSubmatch(manual)
	require.NotNil(t, blocks)
	run := func(script string) error {
		_, err := s.Output(s.Context(), "bash", "-ec", script)
		return err
	}
	const asGuest = "kubectl --kubeconfig guest.kubeconfig get "
	require.NoError(t, run("kubectl create namespace shop\n"+string(blocks[1])))
	require.NoError(t, run(asGuest+"pods"))
	require.ErrorContains(t, run(asGuest+"secrets --namespace kube-system"), "Forbidden")
	require.NoError(t, run(string(blocks[2])))
	s.eventually("the token is refused", func() bool {
		return strings.Contains(fmt.Sprint(run(asGuest+"pods")), "logged in")
	})
}
