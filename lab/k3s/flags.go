package k3s

import (
	"maps"
	"strings"
)

// kind is the type of a flag's value.
type kind int

const (
	text kind = iota
	boolean
	integer
	duration
	list
)

// flagSet describes the flags of one command.
type flagSet struct {
	kinds map[string]kind
	// aliases gives the main name of flags that have several.
	aliases map[string]string
	// lenient commands skip the keys of config files that are not their flags.
	lenient bool
}

// with returns a copy of kinds with more flags, whose names are separated by spaces.
func with(kinds map[string]kind, more map[kind]string) map[string]kind {
	all := map[string]kind{}
	maps.Copy(all, kinds)
	for k, names := range more {
		for name := range strings.FieldsSeq(names) {
			all[name] = k
		}
	}
	return all
}

var commonFlags = with(nil, map[kind]string{text: "config data-dir log", boolean: "alsologtostderr debug"})

var nodeFlags = with(commonFlags, map[kind]string{
	text: `bind-address container-runtime-endpoint default-runtime flannel-cni-conf flannel-conf flannel-iface
		image-credential-provider-bin-dir image-credential-provider-config image-service-endpoint node-name
		pause-image private-registry resolv-conf server snapshotter token token-file vmodule vpn-auth vpn-auth-file`,
	boolean: `disable-default-registry-endpoint docker enable-pprof nonroot-devices prefer-bundled-bin
		protect-kernel-defaults rootless selinux with-node-id`,
	integer: "lb-server-port v",
	list: `airgap-extra-registry kube-proxy-arg kubelet-arg node-external-dns node-external-ip node-internal-dns
		node-ip node-label node-taint`,
})

var agentFlags = flagSet{
	kinds:   with(nodeFlags, map[kind]string{boolean: "disable-apiserver-lb"}),
	aliases: map[string]string{"c": "config", "d": "data-dir", "i": "node-ip", "s": "server", "t": "token"},
}

var serverFlags = flagSet{
	lenient: true,
	aliases: agentFlags.aliases,
	kinds: with(nodeFlags, map[kind]string{
		text: `advertise-address agent-token agent-token-file apiserver-bind-address cluster-domain
			cluster-reset-restore-path datastore-cafile datastore-certfile datastore-endpoint datastore-keyfile
			default-local-storage-path egress-selector-mode etcd-s3-access-key etcd-s3-bucket
			etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder
			etcd-s3-proxy etcd-s3-region etcd-s3-secret-key etcd-s3-session-token etcd-snapshot-dir
			etcd-snapshot-name etcd-snapshot-schedule-cron flannel-backend helm-job-image
			secrets-encryption-provider service-node-port-range servicelb-namespace system-default-registry
			write-kubeconfig write-kubeconfig-group write-kubeconfig-mode write-kubeconfig-name`,
		boolean: `cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller
			disable-controller-manager disable-etcd disable-helm-controller disable-kube-proxy
			disable-network-policy disable-scheduler embedded-registry etcd-disable-snapshots etcd-expose-metrics
			etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify etcd-snapshot-compress flannel-external-ip
			flannel-ipv6-masq kine-tls secrets-encryption supervisor-metrics tls-san-security`,
		integer: "advertise-port apiserver-port etcd-s3-retention etcd-snapshot-retention https-listen-port " +
			"supervisor-port",
		duration: "etcd-s3-timeout etcd-snapshot-reconcile-interval",
		list: `cluster-cidr cluster-dns disable etcd-arg helm-controller-arg kube-apiserver-arg
			kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg
			kube-controller-manager-arg kube-scheduler-arg service-cidr tls-san`,
	}),
}

var snapshotFlags = flagSet{
	lenient: true,
	aliases: snapshotAliases(),
	kinds: with(commonFlags, map[kind]string{
		text: `etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint
			etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-secret-key etcd-s3-session-token
			etcd-server etcd-snapshot-dir etcd-token name node-name`,
		boolean:  "etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify etcd-snapshot-compress",
		integer:  "etcd-s3-retention etcd-snapshot-retention",
		duration: "etcd-s3-timeout",
	}),
}

func snapshotAliases() map[string]string {
	aliases := map[string]string{
		"c": "config", "d": "data-dir", "s": "etcd-server", "t": "etcd-token",
		"dir":               "etcd-snapshot-dir",
		"snapshot-compress": "etcd-snapshot-compress", "snapshot-retention": "etcd-snapshot-retention",
	}
	for name := range serverFlags.kinds {
		if strings.HasPrefix(name, "etcd-s3") {
			aliases[strings.TrimPrefix(name, "etcd-")] = name
		}
	}
	return aliases
}

var certificateFlags = flagSet{
	lenient: true,
	aliases: map[string]string{"c": "config", "d": "data-dir"},
	kinds:   commonFlags,
}

// flagVariables names the environment variable of each flag that has one.
var flagVariables = map[string]string{
	"agent-token":           "K3S_AGENT_TOKEN",
	"agent-token-file":      "K3S_AGENT_TOKEN_FILE",
	"cluster-init":          "K3S_CLUSTER_INIT",
	"cluster-reset":         "K3S_CLUSTER_RESET",
	"data-dir":              "K3S_DATA_DIR",
	"datastore-endpoint":    "K3S_DATASTORE_ENDPOINT",
	"etcd-s3-access-key":    "AWS_ACCESS_KEY_ID",
	"etcd-s3-secret-key":    "AWS_SECRET_ACCESS_KEY",
	"etcd-s3-session-token": "AWS_SESSION_TOKEN",
	"node-name":             "K3S_NODE_NAME",
	"server":                "K3S_URL",
	"token":                 "K3S_TOKEN",
	"token-file":            "K3S_TOKEN_FILE",
	"write-kubeconfig":      "K3S_KUBECONFIG_OUTPUT",
	"write-kubeconfig-mode": "K3S_KUBECONFIG_MODE",
}

// unsimulatedFlags change K3s so much that a test would be misleading if the stand-in ignored them.
var unsimulatedFlags = strings.Fields(`container-runtime-endpoint
	datastore-endpoint disable-agent disable-apiserver disable-apiserver-lb disable-etcd docker rootless with-node-id`)
