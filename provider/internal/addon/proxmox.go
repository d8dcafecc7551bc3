package addon

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func init() {
	const registry = "oci://ghcr.io/sergelogvinov/charts/"
	builtIns[spec.AddonProxmoxCCM] = builtIn{
		chart:    chart{Name: registry + "proxmox-cloud-controller-manager", Version: "0.2.28"},
		settings: cloudController,
	}
	builtIns[spec.AddonProxmoxCSI] = builtIn{
		chart:    chart{Name: registry + "proxmox-csi-plugin", Version: "0.5.9"},
		settings: csiDriver,
	}
}

func cloudController(cluster *spec.Cluster, login spec.Proxmox) spec.Addon {
	a := proxmoxClient(spec.AddonProxmoxCCM, cluster, login)
	a.Bootstrap = true
	a.Values = merged(a.Values, object{
		// The lifecycle controller stays off. It would delete a Node whose VM it cannot see, and with it a member of
		// etcd.
		"enabledControllers": []string{"cloud-node"},
		// No other pod runs until this one has, so it must work without the cluster's network, Services and DNS.
		"useDaemonSet": true, "dnsPolicy": "Default", "tolerations": tolerateAll,
		"extraEnvs": []object{
			{"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
			{"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
		},
		"nodeSelector": object{"node-role.kubernetes.io/control-plane": "true"},
	})
	return a
}

func csiDriver(cluster *spec.Cluster, login spec.Proxmox) spec.Addon {
	stores := cluster.Cloud.StorageClasses
	if len(stores) == 0 {
		stores = map[string]string{"proxmox": login.Datastore}
	}
	var classes []object
	for _, name := range slices.Sorted(maps.Keys(stores)) {
		classes = append(classes, object{"name": name, "storage": stores[name], "fstype": "ext4"})
	}
	a := proxmoxClient(spec.AddonProxmoxCSI, cluster, login)
	onProxmox := object{"topology.kubernetes.io/region": login.Region}
	a.Values = merged(a.Values, object{
		"storageClass": classes,
		"node":         object{"tolerations": tolerateAll, "nodeSelector": onProxmox},
		// The controller has the token and must reach Proxmox, so it runs on a node there. The only such nodes may be
		// tainted servers.
		"nodeSelector": onProxmox,
		"tolerations": []object{
			{"key": "CriticalAddonsOnly", "operator": "Exists"},
			{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"},
		},
	})
	return a
}

// proxmoxClient returns an add-on with the values that both Proxmox charts take.
func proxmoxClient(name string, cluster *spec.Cluster, login spec.Proxmox) spec.Addon {
	id, secret, _ := strings.Cut(string(cluster.Cloud.APIToken), "=")
	endpoint := cmp.Or(append([]string{cluster.Cloud.Endpoint}, login.Endpoints...)...)
	a := spec.Addon{
		Namespace: "kube-system", Secrets: map[string]spec.Secret{"proxmoxToken": spec.Secret(secret)},
		Values: object{"config": object{"clusters": []object{{
			"url": endpoint + "/api2/json", "insecure": login.Insecure, "region": login.Region, "token_id": id,
			"token_secret": "${proxmoxToken}",
		}}}},
	}
	if login.CACert != "" {
		// Neither chart has a setting for a CA, but Go trusts every certificate in /etc/ssl/certs. That folder is read
		// only at the start, so a new CA gets a new ConfigMap name, which restarts the pods.
		ca := object{"name": name + "-ca-" + state.Digest(login.CACert)[:8]}
		a.Values["extraVolumes"] = []object{{"name": "proxmox-ca", "configMap": ca}}
		a.Values["extraVolumeMounts"] = []object{
			{"name": "proxmox-ca", "mountPath": "/etc/ssl/certs/proxmox.pem", "subPath": "ca.pem"},
		}
		a.Manifest = toJSON(object{
			"apiVersion": "v1", "kind": "ConfigMap", "metadata": ca, "data": object{"ca.pem": login.CACert},
		})
	}
	return a
}
