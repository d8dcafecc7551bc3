package addon

import "github.com/proxk3s/pulumi-proxk3s/provider/spec"

func init() {
	builtIns[spec.AddonMetalLB] = builtIn{
		chart:    chart{Name: "metallb", Repo: "https://metallb.github.io/metallb", Version: "0.16.1"},
		settings: metalLB,
	}
}

func metalLB(cluster *spec.Cluster, _ spec.Proxmox) spec.Addon {
	const version = "metallb.io/v1beta1"
	name := object{"name": "proxk3s"}
	return spec.Addon{
		Namespace: "metallb-system",
		// Announcing by ARP needs no routing daemon, and must work on whichever node has a Service's pods.
		Values: object{"frrk8s": object{"enabled": false}, "speaker": object{"tolerations": tolerateAll}},
		Manifest: toJSON(object{"kind": "List", "items": []object{
			{
				"apiVersion": version, "kind": "IPAddressPool", "metadata": name, "spec": object{
					"addresses": cluster.LoadBalancer.Addresses, "avoidBuggyIPs": true,
				},
			},
			{
				"apiVersion": version, "kind": "L2Advertisement", "metadata": name,
				"spec": object{"ipAddressPools": []string{"proxk3s"}},
			},
		}}),
	}
}
