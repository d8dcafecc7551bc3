package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// proxy starts an HTTP proxy that sends every request to the lab's mirror, and counts the requests. The lab has no DNS,
// so a mirror URL with a host name works only through the proxy.
func (s stack) proxy() (requests *atomic.Int32) {
	requests = &atomic.Int32{}
	s.serve("3128", &http.Server{Handler: &httputil.ReverseProxy{
		Transport: s.Client().Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			requests.Add(1)
			r.Out.URL.Host = lab.Gateway + ":8080"
		},
	}})
	return requests
}

func (s stack) bootID(vmID int) string {
	id, err := s.Guests.BootID(s.Context(), vmID)
	require.NoError(s, err)
	return id
}

// readyNodes returns the Ready nodes of the cluster that a server is in.
func (s stack) readyNodes(server int) []string {
	return strings.Fields(s.shell(server, `k3s kubectl get nodes --no-headers | awk '$2 == "Ready" { print $1 }'`))
}

// dropFromSpecs removes keys from the spec of every resource of this type in state. That imitates the state of a
// release that did not have these keys.
func (s stack) dropFromSpecs(kind string, keys ...string) {
	text := s.exportedState()
	var state object
	require.NoError(s, json.Unmarshal([]byte(text), &state))
	for _, each := range state["deployment"].(object)["resources"].(list) {
		for _, key := range keys {
			if resource := each.(object); resource["type"] == "proxk3s:index:"+kind {
				delete(resource["inputs"].(object)["want"].(object), key)
				delete(resource["outputs"].(object)["want"].(object), key)
			}
		}
	}
	edited, err := json.Marshal(state)
	require.NoError(s, err)
	s.pulumi("stack", "import", "--file", s.file("edited.json", edited))
}

func TestExistingHosts(t *testing.T) {
	const nuc, pi, twin, old = 71, 72, 73, 74
	const machineID, secret = "0123456789abcdef0123456789abcdef", "it's $(not) a command"
	s := newStack(t, edits{"proxmox": nil, "networks": nil, "templates": nil})
	private, public := s.newKey()
	err := s.BootAll(s.Context(),
		lab.Machine{
			VMID: nuc, Name: "nuc", Address: "10.99.0.71", User: "admin", AuthorizedKey: public, MachineID: machineID,
		},
		lab.Machine{
			VMID: pi, Name: "pi", Address: "10.99.0.72", User: "pi", Password: secret, SudoPassword: true,
			Port: 2222, RaspberryPi: true,
		},
		lab.Machine{
			VMID: twin, Name: "twin", Address: "10.99.0.73", User: "admin", AuthorizedKey: public, MachineID: machineID,
		},
		lab.Machine{VMID: old, Name: "old", Address: "10.99.0.74", User: "admin", AuthorizedKey: public},
	)
	require.NoError(s, err)
	proxied := s.proxy()
	s.edit(edits{
		"cluster.mirror": "http://releases.lab.test/k3s", "cluster.proxy.url": "http://10.99.0.1:3128",
		"cluster.api.vip": "10.99.0.70",
		"cluster.pools": object{
			"server": object{"role": "server", "readyTimeout": "3m",
				"login": object{"user": "admin"}, "machines": object{
					"nuc": object{
						"address": "10.99.0.71", "hostKey": s.shell(nuc, "cat /etc/ssh/ssh_host_ed25519_key.pub"),
					},
				}},
			"edge": object{
				"role": "agent", "readyTimeout": "3m", "machines": object{
					"pi": object{"address": "10.99.0.72", "port": 2222, "user": "pi"},
				},
			},
		},
	})
	s.setSecret("cluster.pools.server.login.privateKey", private)
	s.setSecret("cluster.pools.edge.machines.pi.password", secret)

	// This is an existing cluster that somebody installed by hand.
	s.shell(old,
		`curl -fsS -o /usr/local/bin/k3s http://10.99.0.1:8080/k3s/v1.34.3%2Bk3s1/k3s; chmod +x /usr/local/bin/k3s
		printf '[Service]\nType=notify\nDelegate=yes\nKillMode=process\nTimeoutStartSec=0\n`+
			`ExecStart=/usr/local/bin/k3s server --cluster-init\n' >/etc/systemd/system/k3s.service
		systemctl start --no-block k3s`)

	s.then("a password waits for a pinned host key", func(s stack) {
		key := strings.Join(strings.Fields(s.shell(pi, "cat /etc/ssh/ssh_host_ed25519_key.pub"))[:2], " ")
		s.fails([]string{"preview"}, "machines.pi: has no hostKey", "hostKey: "+key)
		s.fails(up, "hostKey: "+key)
		s.says(s.proxk3s(1, "doctor"), "hostKey: "+key)
		require.NotContains(s, s.shell(pi, "journalctl --quiet --unit=ssh"), "password for")
		s.edit(edits{"cluster.pools.edge.machines.pi.hostKey": key})
	})

	s.then("hosts that cannot be nodes are refused, untouched", func(s stack) {
		s.refuses(edits{
			"cluster.pools.server.machines.twin":          object{"address": "10.99.0.73"},
			"cluster.pools.server.machines.old":           object{"address": "10.99.0.74"},
			"cluster.pools.edge.machines.pi.sudoPassword": "wrong",
		}, "nuc and twin have the same machine-id", "machines.old: has a K3s that this stack did not install",
			"sudoPassword if sudo asks")
		s.refuses(edits{"cluster.pools.server.machines.nuc.hostKey": public}, "check hostKey")
		for _, id := range []int{nuc, pi, twin, old} {
			s.shell(id, "test ! -e /var/lib/proxk3s")
		}
	})

	s.then("a cluster needs no Proxmox, and a Pi gets its memory cgroup", func(s stack) {
		boots := []string{s.bootID(nuc), s.bootID(pi)}
		s.edit(edits{"cluster.pools.server.machines.nuc.hostKey": nil})
		s.says(s.up(), "nuc has no hostKey", "nuc: install K3s at 10.99.0.71, bootstrap the cluster")
		all := s.exportKubeconfig()
		require.Equal(s, "node/nuc\nnode/pi", s.kubectl("get", "nodes", "--output=name"))
		require.Equal(s, map[string]string{"nuc": "10.99.0.71", "pi": "10.99.0.72"}, all.NodeIPs)
		require.Equal(s, []bool{true, false}, []bool{boots[0] == s.bootID(nuc), boots[1] == s.bootID(pi)},
			"only the Pi reboots")
		s.says(s.shell(pi,
			`cat /boot/firmware/cmdline.txt; `+
				`tr '\0' '\n' </proc/$(systemctl show --value -p MainPID k3s-agent)/environ`),
			"cgroup_enable=memory", "HTTPS_PROXY=http://10.99.0.1:3128")
		require.Positive(s, proxied.Load())
		require.Empty(s, s.PVE.Requests())
		require.Empty(s, filesWith(s.T, s.Backend, "a command"), "the password in state")
		s.requireNoChanges()
		s.proxk3s(0, "status")
		s.proxk3s(0, "doctor")
		require.ElementsMatch(s, []string{"nuc", "pi"}, s.hostNames(s.exportInventory()),
			"Ansible logs in with the stack's key")
	})

	s.then("a host gets its record and a new uninstaller without a restart, once it is up", func(s stack) {
		const process = "systemctl show --value --property=InvocationID k3s k3s-agent"
		const recordFile = "/var/lib/proxk3s/record.json"
		current := func(id int) {
			s.says(s.shell(id, "cat "+recordFile+" /usr/local/sbin/proxk3s-uninstall"), `"used":1`, "read_mounts")
		}
		before := s.shell(nuc, process) + s.shell(pi, process)
		for _, id := range []int{nuc, pi} {
			current(id)
			s.shell(id, "rm "+recordFile+"; echo old >/usr/local/sbin/proxk3s-uninstall")
		}
		s.dropFromSpecs("HostClaim", "record", "uninstaller")
		s.shell(pi, "systemctl mask --now ssh.service ssh.socket")
		s.up()
		current(nuc)
		s.shell(pi, "systemctl unmask ssh.service ssh.socket; systemctl start ssh")
		s.up()
		current(pi)
		require.Equal(s, before, s.shell(nuc, process)+s.shell(pi, process))

		s.shell(pi, "systemctl mask --now ssh.service ssh.socket")
		s.requireNoChanges()
		s.shell(pi, "systemctl unmask ssh.service ssh.socket; systemctl start ssh")
	})

	s.then("a rebuild installs again", func(s stack) {
		s.shell(pi, "touch /var/lib/rancher/k3s/agent/old")
		s.edit(edits{"cluster.pools.edge.rebuild": 1})
		s.up()
		s.says(s.shell(pi, "test ! -e /var/lib/rancher/k3s/agent/old; cat /var/lib/proxk3s/record.json"), `"used":2`)
		require.Equal(s, []string{"nuc", "pi"}, s.readyNodes(nuc))
		s.requireNoChanges()
	})

	s.then("a host that leaves loses K3s, and keeps its volumes", func(s stack) {
		const mounted = "/var/lib/rancher/k3s/agent/photos"
		s.shell(pi, "mkdir -p /var/lib/rancher/k3s/storage; echo precious >/var/lib/rancher/k3s/storage/volume")
		s.shell(pi, "mkdir -p /srv/photos "+mounted+"; touch /srv/photos/one; mount --bind /srv/photos "+mounted)
		revert := s.edit(edits{"cluster.pools.edge": nil})
		s.says(s.up(), "pi: drain, remove from the cluster, uninstall K3s, volumes kept",
			mounted+" is a mount, and was kept")
		s.shell(pi, "test -e /srv/photos/one; umount "+mounted+"; rm -r /var/lib/rancher/k3s/agent")
		require.Equal(s, []string{"nuc"}, s.readyNodes(nuc))
		require.Equal(s, "precious",
			s.shell(pi,
				`test ! -e /usr/local/bin/k3s; test ! -e /etc/rancher/k3s; `+
					`test "$(systemctl is-active k3s-agent)" != active; cat /var/lib/rancher/k3s/*/*`))
		revert()
	})

	s.then("a dead host does not block a destroy", func(s stack) {
		s.shell(nuc, "systemctl mask --now ssh.service ssh.socket")
		s.says(s.pulumi(destroy...), "K3s is left on nuc", "proxk3s-uninstall")
		s.shell(nuc, "/usr/local/sbin/proxk3s-uninstall; systemctl unmask ssh.service ssh.socket; "+
			"systemctl start ssh; test ! -e /var/lib/rancher/k3s")
		require.Empty(s, s.shell(nuc, "ip -brief address show to 10.99.0.70"), "the virtual IP")
	})

	s.then("pools join an existing cluster, and leave it intact", func(s stack) {
		s.eventually("the old cluster is up", func() bool {
			_, err := s.Guests.Shell(s.Context(), old, "k3s kubectl create configmap theirs")
			return err == nil
		})
		const process = "systemctl show --value --property=InvocationID k3s"
		token := s.shell(old, "cat /var/lib/rancher/k3s/server/token")
		before, boot := s.shell(old, process), s.bootID(pi)
		s.edit(edits{
			"cluster.join.url": "https://10.99.0.74:6443", "cluster.pools.edge.wipe": true, "cluster.api": nil,
		})
		s.setSecret("cluster.join.token", token+"0")
		s.fails(up, "the cluster refuses the token")
		s.setSecret("cluster.join.token", token)
		s.says(s.up(), "join the running cluster")
		s.exportKubeconfig()
		require.Equal(s, []string{"nuc", "old", "pi"}, s.readyNodes(nuc))
		require.Len(s, s.has("default", "configmap/theirs"), 1)
		require.Equal(s, boot, s.bootID(pi), "the Pi needs no second reboot")
		s.requireNoChanges()
		s.proxk3s(0, "status")

		s.pulumi(destroy...)
		s.eventually("only the old node is left", func() bool {
			return s.shell(old, "k3s kubectl get nodes --output=name || true") == "node/old"
		})
		require.Equal(s, before, s.shell(old, process))
		s.shell(pi, "test ! -e /var/lib/rancher/k3s/storage")
	})
}
