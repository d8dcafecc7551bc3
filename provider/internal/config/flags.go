package config

import (
	"errors"
	"reflect"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// flag describes one key of K3s's config.yaml.
type flag struct {
	// only is the role that has the flag. It is empty if both roles have it.
	only spec.Role
	kind flagKind
}

type flagKind int

const (
	textFlag flagKind = iota
	listFlag
	boolFlag
	intFlag
	durationFlag
)

// k3sFlags are the flags of K3s v1.37 that a stack may set.
var k3sFlags = flagTable(map[flag]string{
	{"", textFlag}: `bind-address container-runtime-endpoint default-runtime flannel-cni-conf flannel-conf
		flannel-iface image-credential-provider-bin-dir image-credential-provider-config image-service-endpoint
		pause-image private-registry resolv-conf snapshotter vmodule vpn-auth vpn-auth-file`,
	{"", listFlag}: `airgap-extra-registry kube-proxy-arg kubelet-arg node-external-dns node-external-ip
		node-internal-dns`,
	{"", boolFlag}: `alsologtostderr debug disable-default-registry-endpoint docker enable-pprof nonroot-devices
		prefer-bundled-bin protect-kernel-defaults selinux`,
	{"", intFlag}:              `lb-server-port v`,
	{spec.RoleAgent, boolFlag}: `disable-apiserver-lb`,
	{spec.RoleServer, textFlag}: `advertise-address apiserver-bind-address default-local-storage-path
		egress-selector-mode etcd-s3-bucket-lookup-type etcd-s3-proxy etcd-snapshot-dir etcd-snapshot-name
		helm-job-image secrets-encryption-provider service-node-port-range servicelb-namespace system-default-registry
		write-kubeconfig-group write-kubeconfig-mode`,
	{spec.RoleServer, listFlag}: `cluster-dns etcd-arg helm-controller-arg kube-apiserver-arg kube-cloud-controller-arg
		kube-cloud-controller-manager-arg kube-controller-arg kube-controller-manager-arg kube-scheduler-arg`,
	{spec.RoleServer, boolFlag}: `disable-cloud-controller disable-helm-controller disable-kube-proxy
		disable-network-policy disable-scheduler embedded-registry etcd-disable-snapshots etcd-expose-metrics
		etcd-s3-skip-ssl-verify etcd-snapshot-compress flannel-external-ip flannel-ipv6-masq secrets-encryption
		supervisor-metrics tls-san-security`,
	{spec.RoleServer, intFlag}:      `advertise-port etcd-s3-retention`,
	{spec.RoleServer, durationFlag}: `etcd-s3-timeout etcd-snapshot-reconcile-interval`,
})

// flagChoices are the values of the flags that take only a few.
var flagChoices = map[string][]string{
	"egress-selector-mode":        {"agent", "cluster", "disabled", "pod"},
	"etcd-s3-bucket-lookup-type":  {"auto", "dns", "path"},
	"secrets-encryption-provider": {"aescbc", "secretbox"},
}

// ownedFlags are the flags that a stack may not set, each with the remedy.
var ownedFlags = flagTable(map[string]string{
	"set cluster.podCidr instead":   `cluster-cidr`,
	"set cluster.cni instead":       `flannel-backend`,
	"set cluster.snapshots instead": `etcd-snapshot-retention etcd-snapshot-schedule-cron`,
	"set cluster.snapshots.s3 instead": `etcd-s3 etcd-s3-access-key etcd-s3-bucket etcd-s3-config-secret
		etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-insecure etcd-s3-region etcd-s3-secret-key
		etcd-s3-session-token`,
	"set cluster.serviceCidr instead":    `service-cidr`,
	"set cluster.domain instead":         `cluster-domain`,
	"set cluster.disable instead":        `disable`,
	"set cluster.api.extraNames instead": `tls-san`,
	"set cluster.serverToken instead":    `token token-file`,
	"set cluster.agentToken instead":     `agent-token agent-token-file`,
	"set the pool's labels instead":      `node-label`,
	"set the pool's taints instead":      `node-taint`,

	"remove it: errors and backups read K3s's own output": `log`,
	"remove it: each node's name and address are set":     `node-name node-ip with-node-id`,
	"remove it, and use the kubeconfig output":            `write-kubeconfig write-kubeconfig-name`,
	"remove it: bootstrapping and joining are taken care of": `server cluster-init cluster-reset
		cluster-reset-restore-path`,
	"remove it: the cluster always uses embedded etcd": `datastore-cafile datastore-certfile datastore-endpoint
		datastore-keyfile disable-etcd kine-tls`,
	"remove it: every server runs a whole control plane": `disable-agent disable-apiserver
		disable-controller-manager`,
	"remove it: K3s's usual paths and ports are needed": `apiserver-port config data-dir https-listen-port rootless
		supervisor-port`,
})

// SharedFlags must be the same on all servers. K3s rejects a joining server on which they differ.
var SharedFlags = strings.Fields(`cluster-dns disable disable-cloud-controller disable-helm-controller
	disable-kube-proxy disable-network-policy egress-selector-mode embedded-registry flannel-backend
	flannel-external-ip flannel-ipv6-masq secrets-encryption secrets-encryption-provider supervisor-metrics`)

var packagedComponents = strings.Fields(
	`coredns gateway-api-crd local-storage metrics-server runtimes servicelb traefik`)

func flagTable[V comparable](groups map[V]string) map[string]V {
	table := map[string]V{}
	for value, names := range groups {
		for _, name := range strings.Fields(names) {
			table[name] = value
		}
	}
	return table
}

func (f flag) takes(role spec.Role) bool { return f.only == "" || f.only == role }

// canonical converts a value to the flag's type, so that writing the same value in another way restarts nothing.
func (f flag) canonical(value any) (any, error) {
	var problems spec.Problems
	read := func(target any) any {
		decode(&problems, "", value, reflect.ValueOf(target).Elem())
		return reflect.ValueOf(target).Elem().Interface()
	}
	list, isGoList := value.([]string)
	switch {
	case value == nil:
		return nil, errors.New("has no value; give it one or remove it")
	case f.kind == listFlag && isGoList:
		value = list
	case f.kind == listFlag:
		value = read(new([]string))
	case f.kind == boolFlag:
		value = read(new(bool))
	case f.kind == intFlag:
		value = read(new(int))
	case f.kind == durationFlag:
		value = read(new(spec.Duration)).(spec.Duration).String()
	default:
		value = read(new(string))
	}
	if len(problems) > 0 {
		return nil, errors.New(problems[0].Message)
	}
	return value, nil
}
