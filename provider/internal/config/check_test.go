package config_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const (
	servers = "cluster.pools.server"
	workers = "cluster.pools.worker"
	ubuntu  = "templates.ubuntu"
)

func TestOneMistakeIsOneProblem(t *testing.T) {
	t.Parallel()
	oneProblemEach(t, []mistake{
		// Keys and shapes.
		{"clustr: {name: x}", "", `did you mean "cluster"?`},
		{workers + ".memroy: 8GiB", "", `did you mean "memory"?`},
		{workers + ".firstVmId: null & " + workers + ".firstVMID: 161", "", `did you mean "firstVmId"?`},
		{"networks.lan.colour: red", "", "use one of bridge, libvirtNetwork, cidr"},
		{
			"networks: null & network: {lan: {cidr: 192.168.1.0/24, gateway: 192.168.1.1}}", "",
			`did you mean "networks"?`,
		},
		{workers + ".count: null", "", "is required"},
		{workers + ".role: null", "", "is required"},
		{servers + ".role: null", "", "is required"},
		{workers + ".firstAddress: null", "", "is required"},
		{workers + ".firstVmId: null", "", "is required"},
		{"cluster.name: null", "", "is required"},
		{"cluster.name: null & cluster.nodes: {home-worker-1: {cores: 4}}", "cluster.name", "is required"},
		{"cluster.version: null", "", "is required"},
		{"cluster.pools: null", "", "is required"},
		{"networks.lan.cidr: null", "", "is required"},
		{"networks: null", "", "is required; add at least one"},
		{"templates: null", "", "is required; add at least one"},
		{"proxmox.hosts: null", "", "is required"},
		{"proxmox.datastore: null", "", "is required"},
		{servers + ".count: three", "", "not a whole number"},
		{workers + ".count: 2.5", "", "not a whole number"},
		{workers + ".count: -1", "", "use 0 to 1000"},
		{workers + ".count: 999999999999", "", "use 0 to 1000"},
		{"cluster.nodes: {home-worker-1: {cores: 4}} & " + workers + ".count: three", "", "not a whole number"},
		{workers + ": 3", "", "check its indentation"},
		{servers + ": 3", "", "check its indentation"},
		{"networks.lan: vmbr0", "", "check its indentation"},
		{"networks: [lan]", "", "check its indentation"},
		{"cluster.name: [a, b]", "", "must be a single value"},
		{"cluster.protect: maybe", "", "neither true nor false"},
		{workers + ".drainTimeout: 600", "", "with a unit"},
		{workers + ".labels: {a: 1.5}", workers + ".labels.a", "put it in quotes"},

		// Proxmox.
		{"proxmox.endpoints: [http://pve1:8006]", "proxmox.endpoints[0]", "use https://"},
		{"proxmox.endpoints: [ftp://pve1]", "proxmox.endpoints[0]", "is not a URL"},
		{"proxmox.apiToken: 1234-abcd", "", "user@realm!name=secret"},
		{"proxmox.username: root@pam & proxmox.apiToken: a@pve!b=c", "", "keep one way to log in"},
		{"proxmox.username: root", "", "lacks its realm"},
		{"proxmox.caCert: /etc/pve/pve-root-ca.pem", "", "not its path"},
		{"proxmox.caCert: {secure: v1:x} & proxmox.insecure: true", "", "remove one of them"},
		{"proxmox.relayPort: 20000", "", "no use without caCert"},
		{"proxmox.hosts: [pve1.home.arpa]", "proxmox.hosts[0]", "use its short name"},
		{"proxmox.hosts: [pve1, pve1]", "proxmox.hosts[1]", "listed twice"},
		{"proxmox.datastore: local lvm", "", "name of a Proxmox storage"},

		// Networks and addresses.
		{"networks.lan.cidr: 192.168.1.0", "", "like 192.168.1.0/24"},
		{"networks.lan.cidr: 192.168.1.7/24", "", "write 192.168.1.0/24"},
		{"networks.lan.cidr: fd00::/64", "", "not an IPv4 network"},
		{"networks.lan.gateway: 192.168.2.1", "", "outside network lan"},
		{"networks.lan.dns: ['1.1.1.1, 8.8.8.8']", "networks.lan.dns[0]", "each name server its own entry"},
		{"networks.lan.vlan: 4095", "", "use 1 to 4094"},
		{"networks.lan.mtu: 100", "", "use 576 to 65520"},
		{workers + ".network: wan", "", `did you mean "lan"?`},
		{workers + ".firstAddress: 192.168.1.61/16", "", "with no prefix length"},
		{workers + ".firstAddress: 192.168.1.300", "", "not an IPv4 address"},
		{workers + ".firstAddress: 'fd00::1'", "", "not an IPv4 address"},
		{workers + ".firstAddress: 10.0.0.1", "", "choose an address in 192.168.1.0/24"},
		{workers + ".firstAddress: 255.255.255.255", "", "outside network lan"},
		{
			workers + ".firstAddress: 192.168.1.253", "",
			"192.168.1.255, for home-worker-3, is the network or broadcast address",
		},
		{workers + ".firstAddress: 192.168.1.1", "", "is the gateway"},
		{workers + ".firstAddress: 192.168.1.53", "", "home-worker-1 and home-server-3 would both have 192.168.1.53"},
		{"cluster.nodes.home-worker-2.address: 192.168.1.49", "", "the builder of template ubuntu"},
		{"cluster.api.vip: 192.168.1.1", "", "is the gateway"},
		{"cluster.api.vip: 192.168.1.52", servers + ".firstAddress", "home-server-2 and the API would both have"},
		{"cluster.api.hostname: https://k8s.home.arpa", "", "not a DNS name"},
		{"cluster.podCidr: 192.168.0.0/16", "", "overlaps network lan"},
		{"cluster.podCidr: 10.42.0.0/22", "", "each of 6 nodes its /24"},
		{"cluster.serviceCidr: 10.42.128.0/17", "", "overlaps podCidr"},
		{"cluster.serviceCidr: 10.43.0.0/30", "", "between /12 and /27"},

		// VMIDs.
		{workers + ".firstVmId: 99", "", "use 100 to 999999999"},
		{workers + ".firstVmId: 999999998", "", "1000000000 is out of range"},
		{workers + ".firstVmId: 153", "", "home-worker-1 and home-server-3 would both have VMID 153"},
		{"cluster.nodes.home-worker-2.vmId: 9000", "", "template ubuntu"},
		{ubuntu + ".copies.pve2: 9000", "", "would both have VMID 9000"},

		// Names.
		{"cluster.name: My_Cluster", "", "lower-case letters, digits and inner hyphens"},
		{"cluster.name: " + strings.Repeat("a", 55) + " & " + workers + ": null", servers, "longer than 63 characters"},
		{
			"cluster.pools.big_ones: {role: agent, count: 1, firstAddress: 192.168.1.71, firstVmId: 171}", "",
			"part of a host name",
		},
		{"cluster.domain: cluster..local", "", "not a DNS name"},
		{"cluster.nodes.home-worker-4: {cores: 4}", "", "no pool has this node"},
		{"cluster.ssh.user: root", "", "cannot be root"},
		{"cluster.ssh.user: admin", "", "Ubuntu has a group admin"},
		{
			"cluster.ssh.authorizedKeys: [~/.ssh/id_ed25519.pub]", "cluster.ssh.authorizedKeys[0]",
			"the single line of a .pub file",
		},
		{workers + ".tags: [a b]", workers + ".tags[0]", "Proxmox tag"},

		// Sizes.
		{servers + ".cores: 1", "", "use 2 or more"},
		{servers + ".memory: 1GiB", "", "use 2048MiB or more"},
		{workers + ".memory: 8", "", "with a unit"},
		{workers + ".memory: lots", "", "like 4GiB"},
		{workers + ".disk: 4GiB", "", "use 8GiB or more"},
		{workers + ".disk: 10.5GiB", "", "write 11GiB"},
		{ubuntu + ".disk: 16 & " + workers + ".disk: 10", "", "use 16GiB or more"},
		{"cluster.nodes.home-server-2.memory: 512MiB", "", "too little for a K3s server"},
		{workers + ".cpuType: pentium", "", "use host"},

		// Versions.
		{"cluster.version: latest", "", "like v1.36.4+k3s1"},
		{"cluster.version: 1.36", "", "write a whole one"},
		{workers + ".version: v1.37.1+k3s1", "", "raise cluster.version"},
		{workers + ".version: v1.32.1+k3s1", "", "more than 3 minor versions behind"},
		{servers + ".version: v1.36.5+k3s1", "", "all servers run cluster.version"},

		// Pools, and what K3s would reject.
		{servers + ".role: agent", "cluster.pools", "has no server"},
		{servers + ".count: 0", "cluster.pools", "has no server"},
		{servers + ".skip: [1, 2, 3]", "cluster.pools", "has no server"},
		{servers + ".role: sever", "", `did you mean "server"?`},
		{servers + ".maxUnavailable: 2", "", "one at a time"},
		{workers + ".skip: [4]", workers + ".skip[0]", "has no node 4"},
		{workers + ".rebuild: -1", "", "start at 0"},
		{workers + ".clone: linked & " + workers + ".datastore: nfs", "", "stays on its template's storage"},
		{workers + ".taints: [gpu=true]", workers + ".taints[0]", "has no effect"},
		{workers + ".taints: ['gpu:NoShedule']", workers + ".taints[0]", `did you mean "NoSchedule"?`},
		{
			workers + ".labels: {kubernetes.io/hostname: x}", workers + `.labels["kubernetes.io/hostname"]`,
			"is set by K3s",
		},
		{workers + ".labels.zone: two words", "", "Kubernetes value"},
		{"cluster.disable: [trafik]", "cluster.disable[0]", `did you mean "traefik"?`},
		{"cluster.config.kubelet-args: [v=2]", "", `did you mean "kubelet-arg"?`},
		{"cluster.config.cluster-cidr: 10.0.0.0/16", "", "set cluster.podCidr instead"},
		{"cluster.config.cluster-init: true", "", "bootstrapping and joining are taken care of"},
		{"cluster.config.flannel-backend: none", "", "set cluster.cni instead"},
		{"cluster.config.etcd-s3-retention: many", "", "not a whole number"},
		{workers + ".config.etcd-expose-metrics: true", "", "servers only"},
		{servers + ".config.disable-network-policy: true", "", "move it to cluster.config"},
		{"cluster.serverToken: same & cluster.agentToken: same", "", "every agent an administrator"},

		// Templates.
		{ubuntu + ".vmId: null", "", "or existingVmId"},
		{ubuntu + ".buildAddress: null", "", "is required"},
		{ubuntu + ".release: '20.04'", "", "use 22.04, 24.04 or 26.04"},
		{ubuntu + ".image: {url: 'https://x.test/a.img'}", "", "either checksum or checksumUrl"},
		{
			ubuntu + ".image: {url: 'https://x.test/a.img', checksum: abc}", ubuntu + ".image.checksum",
			"64 or 128 hex digits",
		},
		{ubuntu + ".packages: ['curl; reboot']", "", "give each its own entry"},
		{ubuntu + ".timezone: ../../etc/shadow", "", "like Europe/Berlin"},
		{ubuntu + `.scripts: ["a\0b"]`, ubuntu + ".scripts[0]", "NUL"},
		{ubuntu + ": {existingVmId: 9100, packages: [curl]}", ubuntu + ".packages", "no effect beside existingVmId"},
		{
			"templates.other: {existingVmId: 9100} & " + servers + ".template: other", workers + ".template",
			"use one of other, ubuntu",
		},
	})
}

type mistake struct {
	// edits are separated by " & ".
	edits string
	// path is where the problem is expected. If it is empty, the path of the last edit is used.
	path, says string
}

func oneProblemEach(t *testing.T, mistakes []mistake) {
	for _, test := range mistakes {
		t.Run(test.edits, func(t *testing.T) {
			t.Parallel()
			edits := strings.Split(test.edits, " & ")
			last, _, _ := strings.Cut(edits[len(edits)-1], ": ")
			_, problems := read(t, edits...)
			require.Equal(t, []string{cmp.Or(test.path, last)}, paths(problems), "%v", problems)
			assert.Contains(t, problems[0].Message, test.says)
			assert.Contains(t, problems[0].Message, "; ", "a remedy follows")
		})
	}
}

func TestAllProblemsComeTogether(t *testing.T) {
	t.Parallel()
	_, problems := read(t, workers+".memroy: 8GiB", "cluster.version: latest", servers+".cores: 1",
		workers+".firstVmId: 153", "networks.lan.gateway: 10.0.0.1", ubuntu+".disk: big")
	assert.ElementsMatch(t, []string{
		workers + ".memroy", "cluster.version", servers + ".cores", workers + ".firstVmId",
		"networks.lan.gateway", ubuntu + ".disk",
	}, paths(problems))
	assert.Regexp(t, `^6 problems:(\n  \S+: .+){6}$`, problems.Error())
}

func TestNoSecretIsQuoted(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	const bastion = "networks.lan.bastion: {address: jump, user: me, hostKey: {secure: v1:x}, %s}"
	for _, edit := range []string{
		"proxmox.apiToken: %s", "proxmox.apiToken: [%s]", "proxmox.apiTokn: %s",
		"proxmox.password: {a: %s}", "proxmox: %s",
		"proxmox.endpoints: ['https://root:%s@pve1']", "proxmox.caCert: %s",
		"cluster.mirror: https://me:%s@mirror.test", ubuntu + ".mirror: 'me:%s@mirror.test'",
		"cluster.serverToken: K10%s", "cluster.agentToken: %s and more", "cluster.config.token: %s",
		"cluster.config.etcd-s3-secret-key: [%s]",
		"cluster.ssh.privateKey: %s", "cluster.ssh.authorizedKeys: [%s]", `cluster.ssh.consolePassword: "%s\nx"`,
		"cluster.proxy.url: 'http://me:%s @proxy'", "cluster.join: {url: old, token: %s}",
		"cluster.cloud: {csi: true, apiToken: %s}",
		"cluster.registries.harbor.password: %s",
		"cluster.pools.pi: {role: agent, machines: {pi: {address: pi, user: pi, privateKey: %s}}}",
		fmt.Sprintf(bastion, "privateKey: %s"), fmt.Sprintf(bastion, "password: [%s]"),
	} {
		_, problems := read(t, fmt.Sprintf(edit, secret))
		if assert.NotEmpty(t, problems, edit) {
			assert.NotContains(t, problems.Error(), secret, edit)
		}
	}
	login := spec.Proxmox{APIToken: secret}
	assert.NotContains(t, fmt.Sprintf("%v %+v %#v %q", login, login, login, login.APIToken), secret)
}

func TestEncryptedValuesPassOffline(t *testing.T) {
	t.Parallel()
	var edits []string
	for _, path := range []string{
		"proxmox.apiToken", "proxmox.caCert", "proxmox.endpoints", "cluster.serverToken",
		"cluster.agentToken", "cluster.mirror",
		"cluster.ssh.privateKey", "cluster.ssh.authorizedKeys", "cluster.ssh.consolePassword", "cluster.api.hostname",
		"cluster.config.vpn-auth", ubuntu + ".scripts", "cluster.proxy.url", "cluster.cloud.apiToken",
		"cluster.snapshots.s3.bucket", "cluster.snapshots.s3.accessKey", "cluster.snapshots.s3.secretKey",
		"cluster.addons.app.manifest", workers + ".setup",
	} {
		edits = append(edits, path+": {secure: v1:x}")
	}
	assert.Equal(t, spec.Secret(spec.Unknown), mustRead(t, edits...).Cluster.ServerToken)
}
