package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestTheShippedStacksPass(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("../../../stacks/Pulumi.*.yaml")
	require.GreaterOrEqual(t, len(files), 3)
	for _, name := range files {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		stack, err := config.Read(strings.NewReader(string(text)))
		assert.NoError(t, err, name)
		assert.NotZero(t, len(config.Nodes(stack))+len(stack.Machines), name)
	}
}

// Users rely on these keys.
func TestPublishedKeysStillWork(t *testing.T) {
	t.Parallel()
	stack, err := config.Read(strings.NewReader(`
encryptionsalt: v1:abc
config:
  aws:region: another package's
  k3s:proxmox:
    endpoints: [https://pve1.home.arpa:8006]
    apiToken: {secure: "v1:B"}
    caCert: {secure: "v1:C"}
    hosts: [pve1]
    datastore: local-lvm
    imageDatastore: local
  k3s:networks:
    lan: {bridge: vmbr0, cidr: 192.168.1.0/24, gateway: 192.168.1.1, dns: [192.168.1.1], vlan: 7, mtu: 1400}
  k3s:templates:
    ubuntu: {vmId: 9000, release: "24.04", buildAddress: 192.168.1.49}
  k3s:cluster:
    name: home
    version: v1.36.4+k3s1
    api: {vip: 192.168.1.50, hostname: k8s.home.arpa}
    podCidr: 10.42.0.0/16
    serviceCidr: 10.43.0.0/16
    pools:
      server: {role: server, count: 3, firstAddress: 192.168.1.51, firstVmId: 151}
      worker: {role: agent, count: 3, firstAddress: 192.168.1.61, firstVmId: 161, cores: 4, memory: 8GiB, disk: 40GiB}
    nodes:
      home-worker-2: {memory: 16GiB, rebuild: 1}
      home-worker-3: {host: pve2, address: 192.168.1.99, vmId: 199, datastore: nfs, cores: 8, disk: 1TiB}
`))
	require.NoError(t, err)
	assert.Equal(t, []string{
		"home-server-1 192.168.1.51 151 local-lvm 2 4096 20",
		"home-server-2 192.168.1.52 152 local-lvm 2 4096 20",
		"home-server-3 192.168.1.53 153 local-lvm 2 4096 20",
		"home-worker-1 192.168.1.61 161 local-lvm 4 8192 40",
		"home-worker-2 192.168.1.62 162 local-lvm 4 16384 40",
		"home-worker-3 192.168.1.99 199 nfs 8 8192 1024",
	}, summary(stack))
}

func TestTextThatIsNotAStackFileIsRefused(t *testing.T) {
	t.Parallel()
	for text, says := range map[string]string{
		"":                          "has no config",
		"k3s:cluster: {name: home}": "under a config key",
		"config: [":                 "fix its YAML",
		"config: {a: 1, a: 2}":      "already defined",
		"#" + strings.Repeat(" ", config.MaxFileSize): "larger than 1 MiB",
	} {
		_, err := config.Read(strings.NewReader(text))
		assert.ErrorContains(t, err, says)
	}
}

func TestPulumisConfigReadsLikeTheFile(t *testing.T) {
	t.Parallel()
	stack, err := config.FromConfig(map[string]string{
		"pulumi:tags":   "{}",
		"k3s:proxmox":   `{"endpoints": ["https://pve1:8006"], "hosts": ["pve1"], "datastore": "local-lvm"}`,
		"k3s:networks":  `{"lan": {"cidr": "192.168.1.0/24", "gateway": "192.168.1.1"}}`,
		"k3s:templates": `{"ubuntu": {"vmId": 999999999, "release": 24.04, "buildAddress": "192.168.1.49"}}`,
	})
	require.NoError(t, err)
	assert.Equal(t, mustRead(t, "cluster: null", ubuntu+".vmId: 999999999"), stack)
}

func TestSpellingsMeanTheSame(t *testing.T) {
	t.Parallel()
	for path, spellings := range map[string][]string{
		workers + ".memory":                 {"8GiB", "8192", "8G", "8 gb", "8192Mi"},
		workers + ".disk":                   {"512GiB", "512", "0.5TiB"},
		workers + ".count":                  {"3", "'3'"},
		workers + ".role":                   {"agent", "' Agent '"},
		workers + ".onBoot":                 {"false", "'no'", "0"},
		workers + ".drainTimeout":           {"90s", "1m 30s"},
		"cluster.version":                   {"v1.36.4+k3s1", "1.36.4", "v1.36.4-k3s1"},
		ubuntu + ".release":                 {"'22.04'", "22.04", "jammy", "22.04 LTS"},
		ubuntu + ".packages":                {"[curl, git]", "[git, curl, git]"},
		workers + ".firstAddress":           {"dhcp", "DHCP"},
		"cluster.pools.server.firstAddress": {"192.168.1.51", "192.168.1.51/24"},
		workers + ".disks.data":             {"{size: 1TiB, mount: /data}", "{size: 1024, mount: /data/}"},
		workers + ".files./a":               {"{mode: '0640'}", "{mode: 640}", "{mode: '0o640', owner: root}"},
		workers + ".setup":                  {`"a\nb\n"`, `"a\r\nb\r\n"`},
		"networks.lan.cidr6":                {"fd00:a::/64", "FD00:000A:0::/64"},
		"cluster.cni":                       {"wireguard", "WireGuard"},
		"cluster.proxy.url":                 {"http://proxy:3128", "proxy:3128"},
		"cluster.registries.hub.mirrors":    {"[https://cache]", "cache"},
		"cluster.snapshots.schedule":        {"0 3 * * *", "'0  3 * * * '"},
		"cluster.join": {
			"{url: 'https://old:6443', token: " + joinToken + "}", `{url: old/, token: "` + joinToken + `\n"}`,
		},
		"cluster.loadBalancer.addresses": {
			"[192.168.1.200-192.168.1.220]", "192.168.1.200 - 192.168.1.220",
			"192.168.1.200-220", "192.168.1.200–220",
		},
		"networks.lan.bastion": {
			"{address: jump, user: me, password: x, hostKey: " + publicKey + "}",
			"{address: jump, user: me, password: x, hostKey: jump " + publicKey + "}",
			"{address: jump, user: me, password: x, hostKey: " + publicKey + " root@jump}",
		},
		"networks.lan.searchDomain": {"home.arpa", "Home.Arpa."},
		"cluster.ssh.authorizedKeys": {
			"[" + publicKey + " a, " + publicKey + " b]", `"# Mine\r\n` + publicKey + ` a\r\n\r\n` + publicKey + ` b\r\n"`,
		},
		"proxmox.hosts":    {"[pve1]", "pve1"},
		"proxmox.apiToken": {"a@pve!b=c", `"PVEAPIToken=a@pve!b=c\n"`},
		"proxmox.endpoints": {
			"https://pve1:8006", "pve1", "https://pve1:8006/api2/json/", "https://pve1:8006/#v1:0:18",
		},
	} {
		want := mustRead(t, path+": "+spellings[0])
		for _, spelling := range spellings[1:] {
			assert.Equal(t, want, mustRead(t, path+": "+spelling), "%s: %s", path, spelling)
		}
		assert.Equal(t, want, config.WithDefaults(want), "defaults are applied twice on the way to a plan")
	}
}

func TestTheEnvironmentFillsOnlyWhatTheStackLeaves(t *testing.T) {
	t.Parallel()
	environment := map[string]string{
		"PROXMOX_VE_ENDPOINT": "https://env:8006/", "PROXMOX_VE_API_TOKEN": "env@pve!t=1",
		"PROXMOX_VE_PASSWORD": "env", "PROXMOX_VE_INSECURE": "true",
	}
	getenv := func(name string) string { return environment[name] }
	assert.Equal(t,
		spec.Proxmox{
			Endpoints: []string{"https://env:8006"}, APIToken: "env@pve!t=1", Insecure: true,
			Region: "proxmox",
		},
		proxmox.WithEnvironment(spec.Proxmox{}, getenv))
	assert.Equal(t,
		spec.Proxmox{
			Endpoints: []string{"https://own:8006"}, Username: "me@pam", Password: "env", CACert: "pem\n",
			Region: "proxmox",
		},
		proxmox.WithEnvironment(spec.Proxmox{Endpoints: []string{"own"}, Username: "me@pam", CACert: "pem\n"}, getenv))
}
