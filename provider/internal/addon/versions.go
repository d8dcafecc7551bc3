package addon

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Every image and chart that proxk3s runs by itself. A chart's version pins its images.
const kubeVIPImage = "ghcr.io/kube-vip/kube-vip"

var charts = map[string]chart{
	spec.AddonMetalLB:    {Name: "metallb", Repo: "https://metallb.github.io/metallb"},
	spec.AddonProxmoxCCM: {Name: "oci://ghcr.io/sergelogvinov/charts/proxmox-cloud-controller-manager"},
	spec.AddonProxmoxCSI: {Name: "oci://ghcr.io/sergelogvinov/charts/proxmox-csi-plugin"},
}

// Pins are versions of the built-in add-ons, by name.
type Pins map[string]string

// latest is what an add-on is first installed with. A release may raise these freely, since a cluster keeps its pins.
var latest = Pins{KubeVIP: "v1.2.3", spec.AddonMetalLB: "0.16.1", spec.AddonProxmoxCCM: "0.2.28", spec.AddonProxmoxCSI: "0.5.9"}

// unrecorded is what 0.1.0 installed, which kept no pins. It never changes.
var unrecorded = Pins{KubeVIP: "v1.2.3", spec.AddonMetalLB: "0.16.1", spec.AddonProxmoxCCM: "0.2.28", spec.AddonProxmoxCSI: "0.5.9"}

// Pin gives each built-in add-on that is on the version that it was first installed with. installed names those that run.
func Pin(cluster *spec.Cluster, recorded Pins, installed map[string]Summary) Pins {
	on, pins := resolve.BuiltIns(cluster), Pins{}
	on[KubeVIP] = cluster.API.VIP != ""
	for name, version := range latest {
		if _, runs := installed[name]; runs {
			version = unrecorded[name]
		}
		if on[name] {
			pins[name] = cmp.Or(recorded[name], version)
		}
	}
	return pins
}
