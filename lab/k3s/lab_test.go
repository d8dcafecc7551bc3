package k3s_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

const (
	version = "v1.34.3+k3s1"
	server  = "token: secret\nagent-token: lesser\ntls-san: [10.99.0.50]\n"
)

// TestK3sRulesAreEnforced makes the mistakes that K3s does not tolerate, on two servers and an agent.
func TestK3sRulesAreEnforced(t *testing.T) {
	l := lab.StartTest(t, lab.Options{Bare: true})
	first, second, agent := host{t, l, 1}, host{t, l, 2}, host{t, l, 3}
	var booting sync.WaitGroup
	for _, h := range []host{first, second, agent} {
		booting.Go(func() {
			_, err := l.Boot(t.Context(), lab.Machine{
				VMID: h.id, Name: fmt.Sprint("n", h.id), Address: fmt.Sprint("10.99.0.5", h.id),
			})
			assert.NoError(t, err)
		})
	}
	booting.Wait()
	require.False(t, t.Failed())

	first.start("server", server+"cluster-init: true")
	first.await("systemctl is-active k3s", "^active")
	agentConfig := "server: https://10.99.0.51:6443\ntoken: " + first.run("cat /var/lib/rancher/k3s/server/agent-token")
	agent.start("agent", agentConfig+"\nnode-label: [node-role.kubernetes.io/worker=true]")
	agent.awaitLog("level=fatal.*unknown 'kubernetes.io' or 'k8s.io' labels")
	agent.start("agent", agentConfig)
	manifest, err := os.ReadFile("testdata/kube-vip.yaml")
	require.NoError(t, err)
	first.run("k3s kubectl apply -f - <<'EOF'\n" + string(manifest) + "EOF")

	t.Log("a server joins only with the same settings and a name of its own")
	joining := server + "server: https://10.99.0.51:6443\n"
	second.start("server", joining+"service-cidr: 10.50.0.0/16")
	second.awaitLog("level=fatal.*critical configuration value mismatch")
	second.start("server", joining+"node-name: n1")
	second.awaitLog("level=fatal.*duplicate node name found")
	second.run("rm -r /var/lib/rancher")
	second.start("server", joining)
	second.await(get("node n2", `.status.conditions[?(@.type=="EtcdIsVoter")].status`), "True")
	second.await(get("nodes", `.items[*].status.conditions[?(@.type=="Ready")].status`), "True True True")
	assert.Equal(t, version, second.run(get("node n3", ".status.nodeInfo.kubeletVersion")))
	agent.await("cat /var/lib/rancher/k3s/agent/etc/k3s-agent-load-balancer.json", "10.99.0.52")
	first.await("ip address", "10.99.0.50")

	t.Log("a removed member exits")
	second.run("k3s kubectl annotate node n1 etcd.k3s.cattle.io/remove=true")
	second.await(get("node n1", ".metadata.annotations"), `removed-node-name":"n1-[0-9a-f]{8}"`)
	first.awaitLog("level=fatal.*removed from the cluster")
	second.run("k3s kubectl delete node n1 --timeout=1m")

	t.Log("an agent outlives the server that it joined through, but not the loss of its password")
	agent.run("rm /etc/rancher/node/password")
	agent.start("agent", agentConfig)
	agent.awaitLog("Node password rejected")
	second.run("k3s kubectl delete node n3 --timeout=1m")
	agent.await("systemctl is-active k3s", "^active")

	t.Log("the virtual IP moves to the server that is left")
	require.NoError(t, l.Guests.Stop(first.id))
	agent.await("curl -sk --max-time 1 https://10.99.0.50:6443/ping", "pong")

	t.Log("the last member stays")
	second.run("k3s kubectl annotate node n2 etcd.k3s.cattle.io/remove=true")
	second.awaitLog("etcd member removal rejected")

	t.Log("without its data, a server bootstraps a second cluster")
	second.run("systemctl stop k3s; rm -r /var/lib/rancher/k3s/server")
	second.start("server", server+"cluster-init: true")
	second.await(get("nodes", ".items[*].metadata.name"), "^n2$")
	agent.start("agent", agentConfig)
	agent.awaitLog("token CA hash does not match")
}

type host struct {
	t   *testing.T
	lab *lab.Lab
	id  int
}

func get(what, path string) string {
	return fmt.Sprintf("k3s kubectl get %s -o 'jsonpath={%s}'", what, path)
}

func (h host) run(script string) string {
	h.t.Helper()
	out, err := h.lab.Guests.Shell(h.t.Context(), h.id, script)
	require.NoError(h.t, err)
	return out
}

// start installs k3s and starts it again, without waiting. It is not restarted when it exits.
func (h host) start(role, config string) {
	h.t.Helper()
	url := lab.MirrorURL + "/k3s/" + strings.Replace(version, "+", "%2B", 1) + "/k3s"
	h.run(fmt.Sprintf(`
		command -v k3s || { curl -fsSo /usr/local/bin/k3s %s; chmod +x /usr/local/bin/k3s; }
		mkdir -p /etc/rancher/k3s
		echo '%s' >/etc/rancher/k3s/config.yaml
		printf '[Service]\nType=notify\nKillMode=process\nDelegate=yes\nExecStart=k3s %s' \
			>/etc/systemd/system/k3s.service
		systemctl daemon-reload
		systemctl stop k3s
		systemctl start --no-block k3s`, url, config, role))
}

func (h host) awaitLog(pattern string) {
	h.t.Helper()
	h.await("journalctl -u k3s -o cat | grep level=", pattern)
}

func (h host) await(script, pattern string) {
	h.t.Helper()
	if !assert.EventuallyWithT(h.t, func(t *assert.CollectT) {
		out, _ := h.lab.Guests.Shell(h.t.Context(), h.id, script)
		assert.Regexp(t, pattern, out)
	}, 2*time.Minute, 400*time.Millisecond, script) {
		h.t.Fatal(h.run("journalctl -u k3s -o cat | grep level= | tail -30"))
	}
}
