package k3s

import (
	"context"
	"errors"
	"net/http"
	"strings"
)

// nodeClient reaches the API with one of the certificates that a server issued to this node.
func nodeClient(credentials files, name string) (client, error) {
	pair, err := parsePair(credentials[name+".crt"], credentials[name+".key"])
	return client{
		url: "https://" + localAPI, transport: newTransport(credentials["server-ca.crt"], pair.Certificate),
	}, err
}

// startNode starts the kubelet and kube-proxy. It returns once the Node is registered and has its pod network.
func (m *machine) startNode(
	ctx context.Context, cluster settings, credentials files, runtimeReady <-chan struct{},
) error {
	dir := m.config.path("agent")
	for _, name := range []string{"kubelet", "kube-proxy"} {
		pair := keyPair{crt: credentials["client-"+name+".crt"], key: credentials["client-"+name+".key"]}
		credentials[name+".kubeconfig"] = kubeconfig("https://"+localAPI, "default", credentials["server-ca.crt"], pair)
	}
	kubeletConf := toJSON(kubeletConfig(dir, cluster))
	if err := errors.Join(credentials.write(dir), writeFile(dir+"/etc/kubelet.conf", kubeletConf)); err != nil {
		return err
	}
	select {
	case <-runtimeReady:
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	nodeIP := strings.Join(m.IPs, ",")
	if isDualStack(m.IPs) && cluster.Critical.on("disable-cloud-controller") {
		nodeIP = "" // In this case, K3s expects both addresses in kubelet-arg.
	}
	m.startKubernetes("kubelet", map[string]string{
		"config":               dir + "/etc/kubelet.conf",
		"kubeconfig":           dir + "/kubelet.kubeconfig",
		"hostname-override":    m.Name,
		"node-ip":              nodeIP,
		"node-labels":          m.config.get("node-label"),
		"register-with-taints": m.config.get("node-taint"),
	}, m.config["kubelet-arg"]...)
	if err := retry(ctx, "Waiting for the kubelet to register", func() error {
		return m.labelNode(ctx, credentials)
	}); err != nil {
		return err
	}
	if !cluster.DisableKubeProxy {
		m.startKubernetes("kube-proxy", map[string]string{
			"kubeconfig":                        dir + "/kube-proxy.kubeconfig",
			"hostname-override":                 m.Name,
			"cluster-cidr":                      cluster.Critical.get("cluster-cidr"),
			"proxy-mode":                        "iptables",
			"healthz-bind-address":              "127.0.0.1",
			"conntrack-max-per-core":            "0",
			"conntrack-tcp-timeout-established": "0s",
			"conntrack-tcp-timeout-close-wait":  "0s",
			"oom-score-adj":                     "0",
		}, m.config["kube-proxy-arg"]...)
	}
	if cluster.Critical.get("flannel-backend") == "none" {
		return nil
	}
	api, err := nodeClient(credentials, "client-kube-proxy")
	if err != nil {
		return err
	}
	return m.startPodNetwork(ctx, api, cluster.Critical)
}

// labelNode adds and overwrites the configured labels, once the kubelet is up. It never removes one.
func (m *machine) labelNode(ctx context.Context, credentials files) error {
	kubelet := client{url: "http://127.0.0.1:10248", transport: http.DefaultTransport}
	if err := kubelet.get(ctx, "/healthz", nil); err != nil {
		return err
	}
	api, err := nodeClient(credentials, "client-kubelet")
	if err != nil {
		return err
	}
	labels := object{}
	for _, label := range m.config.items("node-label") {
		key, value, _ := strings.Cut(label, "=")
		labels[key] = value
	}
	return api.patch(ctx, nodesPath+"/"+m.Name, object{"metadata": object{"labels": labels}})
}

func kubeletConfig(dir string, cluster settings) object {
	return object{
		"apiVersion":               "kubelet.config.k8s.io/v1beta1",
		"kind":                     "KubeletConfiguration",
		"authentication":           object{"x509": object{"clientCAFile": dir + "/client-ca.crt"}},
		"tlsCertFile":              dir + "/serving-kubelet.crt",
		"tlsPrivateKeyFile":        dir + "/serving-kubelet.key",
		"clusterDNS":               cluster.Critical.items("cluster-dns"),
		"clusterDomain":            cluster.Critical.get("cluster-domain"),
		"containerRuntimeEndpoint": "unix://" + containerdSocket,
		"nodeLeaseDurationSeconds": 20,

		// A guest is a container: the kernel, the swap and the disk are the host's.
		"cgroupDriver":                  "cgroupfs",
		"failCgroupV1":                  false,
		"failSwapOn":                    false,
		"oomScoreAdj":                   0,
		"protectKernelDefaults":         true,
		"resolvConf":                    "",
		"evictionHard":                  object{},
		"imageGCHighThresholdPercent":   100,
		"localStorageCapacityIsolation": false,
	}
}
