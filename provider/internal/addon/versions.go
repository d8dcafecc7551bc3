package addon

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Pins are versions of the built-in add-ons, by name.
type Pins map[string]string

// latest gives the versions that the built-in add-ons are first installed with.
func latest() Pins {
	pins := Pins{KubeVIP: kubeVIPVersion}
	for name, each := range builtIns {
		pins[name] = each.chart.Version
	}
	return pins
}

// unrecorded has the versions that proxk3s 0.1.0 installed, because that release kept no pins. It never changes.
var unrecorded = Pins{
	KubeVIP: "v1.2.3", spec.AddonMetalLB: "0.16.1", spec.AddonProxmoxCCM: "0.2.28", spec.AddonProxmoxCSI: "0.5.9",
}

// Pin returns the version of each built-in add-on that is turned on, which is the version that it was first installed
// with. installed has the add-ons that the cluster runs.
func Pin(cluster *spec.Cluster, recorded Pins, installed map[string]Summary) Pins {
	on, pins := config.BuiltIns(cluster), Pins{}
	on[KubeVIP] = cluster.API.VIP != ""
	for name, version := range latest() {
		if _, runs := installed[name]; runs {
			version = cmp.Or(unrecorded[name], version)
		}
		if on[name] {
			pins[name] = cmp.Or(recorded[name], version)
		}
	}
	return pins
}
