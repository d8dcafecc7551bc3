package config_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func nodeNamed(t *testing.T, edits, name string) config.Node {
	t.Helper()
	for _, n := range config.Nodes(mustRead(t, strings.Split(edits, " & ")...)) {
		if n.Name == name {
			return n
		}
	}
	t.Fatalf("no node is named %s", name)
	return config.Node{}
}

func TestKeysBecomeK3sSettings(t *testing.T) {
	t.Parallel()
	const server, worker, serverID = "home-server-2", "home-worker-1", "provider-id=proxmox://proxmox/152"
	for _, test := range []struct {
		edits, node string
		// A nil value means that the setting must be left out.
		want spec.Config
	}{
		{workers + ".firstAddress: dhcp", worker, spec.Config{"node-ip": nil, "flannel-iface": nil}},
		{
			san + " & " + workers + ".nics: {network: san}", worker,
			spec.Config{"node-ip": "192.168.1.61", "flannel-iface": "eth0"},
		},
		{dualStack, server, spec.Config{
			"node-ip": "192.168.1.52,fd00:1::100", "cluster-cidr": "10.42.0.0/16,fd42::/56",
			"service-cidr": "10.43.0.0/16,fd43::/112", "flannel-ipv6-masq": true,
		}},
		{dualStack + " & cluster.podCidr6: 2001:db8::/56", server, spec.Config{"flannel-ipv6-masq": nil}},
		{"cluster.cni: routed & cluster.podSubnetSize: 26", server, spec.Config{
			"flannel-backend": "host-gw", "kube-controller-manager-arg": []string{"node-cidr-mask-size-ipv4=26"},
			"kubelet-arg": []string{serverID, "max-pods=61"},
		}},
		{
			"cluster.podSubnetSize: 26 & cluster.config.kubelet-arg: --max-pods=30", server,
			spec.Config{"kubelet-arg": []string{"--max-pods=30", serverID}},
		},
		{"cluster.cni: wireguard", worker, spec.Config{"flannel-backend": nil}},
		{
			"cluster.cni: none & " + app + ": {manifestFiles: a.yaml, bootstrap: true}", server,
			spec.Config{"flannel-backend": "none", "disable-network-policy": true},
		},
		{
			ranges + ": 192.168.1.200-220 & cluster.disable: traefik", server,
			spec.Config{"disable": []string{"servicelb", "traefik"}},
		},
		{
			cloud, server, spec.Config{
				"disable-cloud-controller": true, "kubelet-arg": []string{serverID, "cloud-provider=external"},
			},
		},
		{cloud + " & " + pi, "one", spec.Config{"kubelet-arg": nil, "node-ip": nil}},
		{pi + " & cluster.pools.pi.role: server", "one", spec.Config{"tls-san": []string{"192.168.1.9"}}},
		{libvirt, worker, spec.Config{"kubelet-arg": nil}},
		{
			"cluster.snapshots: {schedule: '@daily', retention: 9}", server,
			spec.Config{"etcd-snapshot-schedule-cron": "@daily", "etcd-snapshot-retention": 9, "etcd-s3": nil},
		},
		{
			bucket, server, spec.Config{
				"etcd-s3": true, "etcd-s3-endpoint": "s3.amazonaws.com", "etcd-s3-insecure": false,
				"etcd-s3-folder": "home", "etcd-s3-secret-key": "b",
			},
		},
		{
			bucket + " & cluster.snapshots.s3.endpoint: http://nas:9000/", server,
			spec.Config{"etcd-s3-endpoint": "nas:9000", "etcd-s3-insecure": true},
		},
		{bucket, worker, spec.Config{"etcd-s3-secret-key": nil}},
	} {
		config := nodeNamed(t, test.edits, test.node).Config
		for key, want := range test.want {
			assert.Equal(t, want, config[key], "%s after %s", key, test.edits)
		}
	}
}

func TestRegistriesAndTheProxyBecomeFiles(t *testing.T) {
	t.Parallel()
	n := nodeNamed(t, "cluster.proxy: {url: 'me:x@proxy:3128', noProxy: .home.arpa} & cluster.registries: "+
		"{docker.io: {mirrors: 'harbor:5000', rewrite: {'^(.*)': hub/$1}}, 'harbor:5000': {username: me, "+
		"password: x, caCert: {secure: v1:x}}, ghcr.io: {}}", "home-worker-1")
	assert.Equal(t, config.ConfigFolder+"registries.yaml", n.Config["private-registry"])
	assert.YAMLEq(t, `
mirrors:
  docker.io: {endpoint: ["https://harbor:5000"], rewrite: {"^(.*)": hub/$1}}
  ghcr.io:
configs:
  harbor:5000: {auth: {username: me, password: x}, tls: {ca_file: "/etc/rancher/k3s/proxk3s/registry-harbor:5000.pem"}}
`, n.ConfigFiles["registries.yaml"])
	assert.Equal(t, spec.Unknown, n.ConfigFiles["registry-harbor:5000.pem"])
	assert.Regexp(t,
		`^HTTP_PROXY=http://me:x@proxy:3128\nHTTPS_PROXY=http://me:x@proxy:3128\n`+
			`NO_PROXY=localhost,.*,192.168.0.0/16,.*,.cluster.local,.home.arpa\n$`,
		n.ConfigFiles["environment"])
}

// If these MAC addresses changed, every VM would get another DHCP lease.
func TestMACAddressesDependOnlyOnTheStackFile(t *testing.T) {
	t.Parallel()
	n := nodeNamed(t, san+" & "+workers+".nics: {network: san, firstAddress: 10.9.0.1} & "+workers+".rebuild: 1",
		"home-worker-2")
	assert.Equal(t, []string{
		"02:6B:2A:13:3F:2F", "02:6B:B3:5B:48:01", "10.9.0.2",
	}, []string{n.Links[0].MAC, n.Links[1].MAC, n.Links[1].Address})
}

func TestAMachineTakesWhatItLacksFromItsPoolsLogin(t *testing.T) {
	t.Parallel()
	assert.Equal(t, spec.ExistingMachine{
		Address: "192.168.1.9", Port: 22, User: "pi", Password: "x", SudoPassword: "x",
	}, nodeNamed(t, pi, "one").Pool.Machines["one"])
	assert.Equal(t, spec.ExistingMachine{Address: "one", Port: 2222, User: "pi", PrivateKey: spec.Unknown},
		nodeNamed(t, pi+" & "+one+": {address: one, port: 2222, privateKey: {secure: v1:x}}", "one").Pool.Machines["one"])
}
