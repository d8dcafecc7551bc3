package addon

import (
	"cmp"
	_ "embed"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// KubeVIP is the name of the add-on that holds the API's address.
const KubeVIP = "kube-vip"

//go:embed kube-vip.yaml
var kubeVIPManifest string

// VIP is kube-vip, for a cluster that has an address for its API.
func VIP(stack spec.Stack, pins Pins) Set {
	api := stack.Cluster.API
	if api.VIP == "" {
		return nil
	}
	if !slices.ContainsFunc(resolve.Nodes(stack), func(n resolve.Node) bool { return n.IsServer() && n.Existing != nil }) {
		api.Interface = cmp.Or(api.Interface, resolve.FirstInterface)
	}
	a := Addon{Name: KubeVIP, Namespace: "kube-system", Timeout: time.Duration(resolve.DefaultTimeout)}
	if err := a.add(strings.NewReplacer("$ADDRESS", api.VIP, "$INTERFACE", api.Interface, "$IMAGE", kubeVIPImage+":"+pins[KubeVIP]).Replace(kubeVIPManifest)); err != nil {
		panic(err) // The values are checked to be an address and a name.
	}
	return Set{a}
}

// withBuiltIns gives the declared add-ons, and those that other keys turn on.
func withBuiltIns(stack spec.Stack, login spec.Proxmox, pins Pins) map[string]spec.Addon {
	cluster, all := stack.Cluster, map[string]spec.Addon{}
	maps.Copy(all, cluster.Addons)
	for name, build := range map[string]func(*spec.Cluster, spec.Proxmox) spec.Addon{
		spec.AddonMetalLB: metalLB, spec.AddonProxmoxCCM: cloudController, spec.AddonProxmoxCSI: csiDriver,
	} {
		if resolve.BuiltIns(cluster)[name] {
			pinned := charts[name]
			pinned.Version = pins[name]
			all[name] = amend(build(cluster, login), pinned, all[name])
		}
	}
	return all
}

// amend lays the user's entry over a built-in add-on.
func amend(base spec.Addon, pinned chart, own spec.Addon) spec.Addon {
	if own.Chart == "" && own.Repo != "" {
		own.Chart = path.Base(pinned.Name) // In a repository it has no registry's address.
	}
	if own.Chart = cmp.Or(own.Chart, pinned.Name); own.Chart == pinned.Name {
		own.Repo = cmp.Or(own.Repo, pinned.Repo)
	}
	if !strings.HasSuffix(own.Chart, ".tgz") {
		own.Version = cmp.Or(own.Version, pinned.Version)
	}
	own.Namespace, own.Bootstrap = cmp.Or(own.Namespace, base.Namespace), own.Bootstrap || base.Bootstrap
	own.Values = merged(base.Values, own.Values)
	if own.Manifest != spec.Unknown {
		own.Manifest = base.Manifest + "\n---\n" + own.Manifest
	}
	secrets := map[string]spec.Secret{}
	maps.Copy(secrets, base.Secrets)
	maps.Copy(secrets, own.Secrets)
	own.Secrets = secrets
	return own
}

var tolerateAll = []object{{"operator": "Exists"}}

func metalLB(cluster *spec.Cluster, _ spec.Proxmox) spec.Addon {
	const version = "metallb.io/v1beta1"
	name := object{"name": "proxk3s"}
	return spec.Addon{
		Namespace: "metallb-system",
		// Announcing by ARP needs no routing daemon, and must work on whichever node has a Service's pods.
		Values: object{"frrk8s": object{"enabled": false}, "speaker": object{"tolerations": tolerateAll}},
		Manifest: toJSON(object{"kind": "List", "items": []object{
			{"apiVersion": version, "kind": "IPAddressPool", "metadata": name, "spec": object{"addresses": cluster.LoadBalancer.Addresses, "avoidBuggyIPs": true}},
			{"apiVersion": version, "kind": "L2Advertisement", "metadata": name, "spec": object{"ipAddressPools": []string{"proxk3s"}}},
		}}),
	}
}

func cloudController(cluster *spec.Cluster, login spec.Proxmox) spec.Addon {
	a := proxmoxClient(spec.AddonProxmoxCCM, cluster, login)
	a.Bootstrap = true
	a.Values = merged(a.Values, object{
		// The lifecycle controller deletes a Node whose VM it cannot see, and with it a member of etcd.
		"enabledControllers": []string{"cloud-node"},
		// No other pod runs until it has, so it does without the cluster's network, Services and DNS.
		"useDaemonSet": true, "dnsPolicy": "Default", "tolerations": tolerateAll,
		"extraEnvs":    []object{{"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"}, {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"}},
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
	a, onProxmox := proxmoxClient(spec.AddonProxmoxCSI, cluster, login), object{"topology.kubernetes.io/region": login.Region}
	a.Values = merged(a.Values, object{
		"storageClass": classes,
		"node":         object{"tolerations": tolerateAll, "nodeSelector": onProxmox},
		// The controller has the token and must reach Proxmox, whose only nodes may be servers that are set apart.
		"nodeSelector": onProxmox,
		"tolerations":  []object{{"key": "CriticalAddonsOnly", "operator": "Exists"}, {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}},
	})
	return a
}

// proxmoxClient has the values that both of Proxmox's charts take.
func proxmoxClient(name string, cluster *spec.Cluster, login spec.Proxmox) spec.Addon {
	id, secret, _ := strings.Cut(string(cluster.Cloud.APIToken), "=")
	endpoint := cmp.Or(append([]string{cluster.Cloud.Endpoint}, login.Endpoints...)...)
	a := spec.Addon{
		Namespace: "kube-system", Secrets: map[string]spec.Secret{"proxmoxToken": spec.Secret(secret)},
		Values: object{"config": object{"clusters": []object{{
			"url": endpoint + "/api2/json", "insecure": login.Insecure, "region": login.Region, "token_id": id, "token_secret": "${proxmoxToken}",
		}}}},
	}
	if login.CACert != "" {
		// Neither has a setting for a CA, but Go trusts whatever is in this folder.
		// It is read only at the start, so another CA gets another name, which restarts the pods.
		ca := object{"name": name + "-ca-" + plan.Digest(login.CACert)[:8]}
		a.Values["extraVolumes"] = []object{{"name": "proxmox-ca", "configMap": ca}}
		a.Values["extraVolumeMounts"] = []object{{"name": "proxmox-ca", "mountPath": "/etc/ssl/certs/proxmox.pem", "subPath": "ca.pem"}}
		a.Manifest = toJSON(object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": ca, "data": object{"ca.pem": login.CACert}})
	}
	return a
}
