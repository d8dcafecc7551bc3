package addon

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	_ "github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/all" // Registers the platforms.
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func platformExample(t *testing.T) spec.Stack {
	t.Helper()
	text, err := os.ReadFile("../../../examples/platform/Pulumi.platform.yaml")
	require.NoError(t, err)
	stack, err := config.Read(strings.NewReader(string(text)))
	require.NoError(t, err)
	return stack
}

// loadBuiltIn turns all the built-in add-ons on, and gives one of them as the user's entry amends it.
func loadBuiltIn(t *testing.T, name string, own spec.Addon, caCert string) Addon {
	t.Helper()
	stack := platformExample(t)
	stack.Cluster.Cloud = spec.Cloud{Controller: true, CSI: true, APIToken: "kubernetes@pve!cloud=narrow-secret"}
	stack.Cluster.Addons = map[string]spec.Addon{name: own}
	stack.Proxmox.APIToken, stack.Proxmox.CACert = "proxk3s@pve!pulumi=wide-secret", caCert
	var problems spec.Problems
	set := Load(stack, stack.Proxmox, latest(), &problems)
	require.Empty(t, problems)
	return set[slices.IndexFunc(set, func(a Addon) bool { return a.Name == name })]
}

func TestThePlatformExample(t *testing.T) {
	stack := platformExample(t)
	var problems spec.Problems
	set := Load(stack, stack.Proxmox, latest(), &problems).WithSecrets("token")
	require.Empty(t, problems)
	_, err := plan.New(stack, plan.Facts{Addons: set.Digest(), Observed: noMachines(stack)})
	require.NoError(t, err)

	var order []string
	for _, a := range set {
		order = append(order, a.Name)
		values := a.fill(a.Chart.Values)
		assert.NotContains(t, values, "${", a.Name)
		if url := stack.Cluster.Addons[a.Name].URL; url != "" {
			assert.Contains(t, values, `"`+strings.TrimPrefix(url, "https://")+`"`, "%s is served at its url", a.Name)
			assert.Contains(t, values, `Password":"`+set.Passwords()[a.Name]["admin"]+`"`, a.Name)
		}
	}
	assert.Equal(t, []string{"metallb", "cert-manager", "logs", "log-collector", "monitoring", "rancher"}, order)
}

func TestProxmoxChartsGetOnlyTheNarrowToken(t *testing.T) {
	for _, name := range []string{spec.AddonProxmoxCCM, spec.AddonProxmoxCSI} {
		a := loadBuiltIn(t, name, spec.Addon{}, "")
		assert.NotContains(t, a.Chart.Values, "narrow-secret")
		assert.Contains(t, a.fill(a.Chart.Values), `"token_id":"kubernetes@pve!cloud","token_secret":"narrow-secret",`+
			`"url":"https://192.168.1.11:8006/api2/json"`)
		assert.NotContains(t, toJSON(a), "wide-secret")
	}
}

func TestAnotherCARestartsProxmoxCharts(t *testing.T) {
	for _, name := range []string{spec.AddonProxmoxCCM, spec.AddonProxmoxCSI} {
		before, after := loadBuiltIn(t, name, spec.Addon{}, "one CA"), loadBuiltIn(t, name, spec.Addon{}, "another CA")
		assert.NotEqual(t, before.Chart.Values, after.Chart.Values)
		require.Len(t, after.Objects, 1)
		assert.Contains(t, after.Objects[0], "another CA")
		assert.Contains(t, after.Chart.Values, `"configMap":{"name":"`+refsTo(after.Objects)[0].Metadata.Name+`"}`)
	}
}

func TestABuiltInChartFromElsewhere(t *testing.T) {
	const mirror = "https://charts.home.arpa"
	metalLB, csi := builtIns[spec.AddonMetalLB].chart, builtIns[spec.AddonProxmoxCSI].chart

	for _, each := range []struct {
		name string
		own  spec.Addon
		want chart
	}{
		{spec.AddonProxmoxCSI, spec.Addon{}, csi},
		{
			spec.AddonProxmoxCSI, spec.Addon{Repo: mirror},
			chart{Name: "proxmox-csi-plugin", Repo: mirror, Version: csi.Version},
		},
		{spec.AddonMetalLB, spec.Addon{Repo: mirror}, chart{Name: "metallb", Repo: mirror, Version: metalLB.Version}},
		{
			spec.AddonMetalLB, spec.Addon{Chart: "metallb", Version: "0.15.3"},
			chart{Name: "metallb", Repo: metalLB.Repo, Version: "0.15.3"},
		},
		{
			spec.AddonMetalLB, spec.Addon{Chart: "oci://harbor.home.arpa/metallb"},
			chart{Name: "oci://harbor.home.arpa/metallb", Version: metalLB.Version},
		},
		{spec.AddonMetalLB, spec.Addon{Chart: mirror + "/metallb.tgz"}, chart{Name: mirror + "/metallb.tgz"}},
	} {
		got := *loadBuiltIn(t, each.name, each.own, "").Chart
		got.Values = ""
		assert.Equal(t, each.want, got)
	}
}

func TestABuiltInIsAmended(t *testing.T) {
	a := loadBuiltIn(t, spec.AddonMetalLB, spec.Addon{
		Values:   object{"speaker": object{"logLevel": "debug"}},
		Manifest: "{apiVersion: v1, kind: ConfigMap, metadata: {name: own}}",
	}, "")
	assert.Contains(t, a.Chart.Values, `"speaker":{"logLevel":"debug","tolerations":`)
	var kinds []string
	for _, r := range refsTo(a.Objects) {
		kinds = append(kinds, r.Kind)
	}
	assert.Equal(t, []string{"IPAddressPool", "L2Advertisement", "ConfigMap"}, kinds)

	// An encrypted manifest cannot be read offline, so a secret that it may use is not reported as unused.
	loadBuiltIn(t, spec.AddonMetalLB, spec.Addon{
		Manifest: spec.Unknown, Secrets: map[string]spec.Secret{"bgp": spec.Unknown},
	}, "")
}

func noMachines(stack spec.Stack) map[plan.MachineRef]plan.Machine {
	vms := map[plan.MachineRef]plan.Machine{}
	for _, n := range config.Nodes(stack) {
		vms[plan.RefTo(n.Name, n.Pool.Platform, n.VMID)] = plan.Machine{Presence: plan.Absent}
	}
	return vms
}

func TestAClusterKeepsTheVersionsThatItFirstInstalled(t *testing.T) {
	stack := platformExample(t)
	stack.Cluster.Cloud = spec.Cloud{Controller: true, CSI: true}
	old := Pins{KubeVIP: "v0.9.0", spec.AddonMetalLB: "0.1.0", "gone": "1"}
	pins := Pin(stack.Cluster, old, nil)
	assert.Equal(t, Pins{
		KubeVIP: "v0.9.0", spec.AddonMetalLB: "0.1.0", spec.AddonProxmoxCCM: latest()[spec.AddonProxmoxCCM],
		spec.AddonProxmoxCSI: latest()[spec.AddonProxmoxCSI],
	}, pins)
	assert.Contains(t, strings.Join(VIP(stack, pins)[0].Objects, ""), "kube-vip:v0.9.0")
	all, _ := withBuiltIns(stack, stack.Proxmox, pins)
	assert.Equal(t, "0.1.0", all[spec.AddonMetalLB].Version)
	assert.Equal(t, "0.16.1", Pin(stack.Cluster, nil, map[string]Summary{spec.AddonMetalLB: {}})[spec.AddonMetalLB],
		"what 0.1.0 installed")
}

func TestVersionsMoveOnlyOnPurpose(t *testing.T) {
	t.Parallel()
	first := Pins{
		KubeVIP: "v1.2.3", spec.AddonMetalLB: "0.16.1", spec.AddonProxmoxCCM: "0.2.28", spec.AddonProxmoxCSI: "0.5.9",
	}
	assert.Equal(t, first, unrecorded, "0.1.0 installed these, and its clusters keep them")
	assert.Equal(t, first, latest(), "render the new chart with these values, and name its version in docs/addons.md")
}
