package addon

import "github.com/proxk3s/pulumi-proxk3s/provider/spec"

// Every image and chart that proxk3s runs by itself. A chart's version pins its images.
const kubeVIPImage = "ghcr.io/kube-vip/kube-vip:v1.2.3"

var charts = map[string]chart{
	spec.AddonMetalLB:    {Name: "metallb", Repo: "https://metallb.github.io/metallb", Version: "0.16.1"},
	spec.AddonProxmoxCCM: {Name: "oci://ghcr.io/sergelogvinov/charts/proxmox-cloud-controller-manager", Version: "0.2.28"},
	spec.AddonProxmoxCSI: {Name: "oci://ghcr.io/sergelogvinov/charts/proxmox-csi-plugin", Version: "0.5.9"},
}
