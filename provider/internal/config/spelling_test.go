package config_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const cleanSpelling = `config:
  k3s:proxmox:
    endpoints: [https://pve1.home.arpa:8006]
    hosts: [pve1]
    datastore: local-lvm
    password: hunter2
  k3s:networks:
    lan: {cidr: 192.168.1.0/24, gateway: 192.168.1.1, vlan: 10}
  k3s:templates:
    ubuntu:
      vmId: 9000
      release: "24.04"
      buildAddress: 192.168.1.49
      scripts: ["a\nb\n"]
  k3s:cluster:
    name: home
    version: v1.36.4+k3s1
    ssh:
      authorizedKeys: ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB me"]
    pools:
      server:
        role: server
        count: 3
        firstAddress: 192.168.1.51
        firstVmId: 151
        memory: 4GiB
        disk: 20GiB
        onBoot: false
        drainTimeout: 10m
        labels: {since: "2024-01-01"}
`

func readSpelling(text string) (spec.Stack, error) { return config.Read(strings.NewReader(text)) }

func respell(t *testing.T, clean, spelling string) string {
	t.Helper()
	require.Equal(t, 1, strings.Count(cleanSpelling, clean))
	return strings.Replace(cleanSpelling, clean, spelling, 1)
}

func TestSpellingsOfValues(t *testing.T) {
	want, err := readSpelling(cleanSpelling)
	require.NoError(t, err)
	for clean, spellings := range map[string][]string{
		"4GiB": {
			"4096", `"4096"`, "4096.0", "4G", "4g", "4Gi", "4 GiB", "4\u00a0GB", "4.0G", "4096M", "4096 MiB",
		},
		"20GiB": {"20", "20G", "20 GB", "20480Mi"},
		"v1.36.4+k3s1": {
			"1.36.4", "v1.36.4", "1.36.4+k3s1", "V1.36.4+K3S1", "v1.36.4-k3s1", "v1.36.4%2Bk3s1", `"v1.36.4\n"`,
		},
		`"24.04"`: {"24.04", "noble", "Noble", "24.04 LTS", "Ubuntu 24.04 LTS", "ubuntu-24.04"},
		"[https://pve1.home.arpa:8006]": {
			"pve1.home.arpa", "[pve1.home.arpa:8006]", "https://pve1.home.arpa/", "HTTPS://PVE1.home.arpa:8006/",
			"pve1.home.arpa:8006/api2/json", "https://pve1.home.arpa/api2/json/",
			`"https://pve1.home.arpa:8006/#v1:0:18:4:::::::"`,
		},
		"[pve1]":       {"pve1", `[" pve1 "]`},
		"count: 3":     {`count: "3"`, "count: 3.0"},
		"role: server": {"role: Server"},
		"false":        {"no", "Off", `"false"`, "0"},
		"10m":          {"600s", "10 min", "10 Minutes", "9m 60s"},
		`"2024-01-01"`: {"2024-01-01"},
		"hunter2":      {`"hunter2\r\n"`, `"\ufeffhunter2\n"`},
		`"a\nb\n"`:     {`"\ufeffa\r\nb\r\n"`},
		` me"`:         {` me\n"`, ` me\r\n"`},
		"k3s:cluster":  {"cluster", "k3s:config:cluster"},
	} {
		for _, spelling := range spellings {
			got, err := readSpelling(respell(t, clean, spelling))
			require.NoError(t, err, spelling)
			require.Equal(t, want, got, spelling)
		}
	}
}

func TestSpellingsOfFiles(t *testing.T) {
	want, err := readSpelling(cleanSpelling)
	require.NoError(t, err)
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + cleanSpelling)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(cleanSpelling, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + cleanSpelling,
		"UTF-16":          string(wide),
		"anchors":         "x-size: &size {memory: 4096, count: 5}\n" + respell(t, "memory: 4GiB", "<<: *size"),
		"other keys":      "---\nencryptionsalt: v1:x\n" + cleanSpelling + "  aws:region: x\n",
	} {
		got, err := readSpelling(text)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestAmbiguousSpellingsNameTheirCause(t *testing.T) {
	for _, c := range [][3]string{
		{"4GiB", "4", "memory: 4MiB is too little"},
		{"4GiB", "4,096", `memory: "4,096" is not a size`},
		{"20GiB", "20.5G", "write 21GiB"},
		{"10m", "600", "write it with a unit"},
		{"v1.36.4+k3s1", "1.36", "write a whole one"},
		{"vlan: 10", "vlan: 010", "networks.lan.vlan: YAML drops a number's leading zero"},
		{`"2024-01-01"`, "1.10", "put it in quotes"},
		{`"2024-01-01"`, "1.0", "put it in quotes"},
		{"    hosts", "\thosts", "line 4 has a tab"},
		{"hosts: ", "hosts:\u00a0", "line 4 has a no-break space"},
		{"config:", "```yaml\nconfig:", "line 1 has a Markdown fence"},
		{"4GiB", "{secure: v1:x}", "memory: is encrypted"},
		{"  k3s:networks:", "  networks: {}\n  k3s:networks:", "networks: is given twice"},
	} {
		_, err := readSpelling(respell(t, c[0], c[1]))
		require.ErrorContains(t, err, c[2])
	}
}

// The config here is as Pulumi 3.277 hands it to the program.
func TestSpellingsAgreeWithPulumi(t *testing.T) {
	_, err := config.FromConfig(map[string]string{"k3s:networks": ""})
	require.NoError(t, err)
	_, err = readSpelling("config:\n  k3s:networks:\n")
	require.NoError(t, err)

	_, err = config.FromConfig(map[string]string{"k3s:cluster": ""})
	require.ErrorContains(t, err, "cluster: is empty")
	_, err = readSpelling("config:\n  k3s:cluster:\n")
	require.ErrorContains(t, err, "cluster: is empty")

	stack, _ := config.FromConfig(map[string]string{
		"k3s:cluster": `{"pools":{"a":{"labels":{"since":"2024-01-01 00:00:00 +0000 UTC","n":12345678901234567}}}}`,
	})
	require.Equal(t, map[string]string{
		"since": "2024-01-01", "n": "12345678901234567",
	}, stack.Cluster.Pools["a"].Labels)
}

func TestSpellingsOfKeyFilesAndAddresses(t *testing.T) {
	for _, key := range []string{"-----A\nb\n-----", "\ufeff-----A\r\nb\r\n-----\r\n\r\n"} {
		cluster, _ := json.Marshal(spec.Cluster{SSH: spec.SSH{PrivateKey: spec.Secret(key)}})
		stack, _ := config.FromConfig(map[string]string{"k3s:cluster": string(cluster)})
		require.Equal(t, "-----A\nb\n-----\n", string(stack.Cluster.SSH.PrivateKey))
	}
	login := config.WithDefaults(spec.Stack{
		Proxmox: spec.Proxmox{Endpoints: []string{"fd00::1", "[fd00::1]:443"}},
	}).Proxmox
	require.Equal(t, []string{"https://[fd00::1]:8006", "https://[fd00::1]:443"}, login.Endpoints)
}

func TestSpellingsBeyondTheLimitsAreRefusedQuickly(t *testing.T) {
	aliasBomb := "config:\n  x:0: &a0 [a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 12; i++ {
		aliasBomb += fmt.Sprintf("  x:%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	start := time.Now()
	for text, cause := range map[string]string{
		respell(t, "count: 3", "count: 2000000000"):             "use 0 to 1000",
		cleanSpelling + strings.Repeat("#", config.MaxFileSize): "larger than 1 MiB",
		aliasBomb: "excessive aliasing",
	} {
		_, err := readSpelling(text)
		require.ErrorContains(t, err, cause)
	}
	require.Less(t, time.Since(start), 10*time.Second)
}
