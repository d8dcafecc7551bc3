package k3s

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"
)

// idleControllers have no work in the lab, and cost CPU at every change of leader.
var idleControllers = strings.Fields(`certificatesigningrequest-approving certificatesigningrequest-cleaner
	certificatesigningrequest-signing endpointslice-mirroring ephemeral-volume horizontal-pod-autoscaler
	legacy-serviceaccount-token-cleaner persistentvolume-expander replicationcontroller resourceclaim ttl
	validatingadmissionpolicy-status volumeattributesclass-protection`)

// startControlPlane returns once the API server is ready.
func (s *server) startControlPlane(ctx context.Context) error {
	c, critical := s.config, s.settings.Critical
	s.startKubernetes("kube-apiserver", map[string]string{
		"advertise-address": cmp.Or(c.get("advertise-address"),
			append(c.items("node-external-ip"), s.IPs...)[0]),
		"secure-port":                      "6444",
		"etcd-servers":                     string(localEtcd),
		"service-cluster-ip-range":         critical.get("service-cidr"),
		"service-node-port-range":          c.get("service-node-port-range"),
		"allow-privileged":                 "true",
		"anonymous-auth":                   "false",
		"authorization-mode":               "Node,RBAC",
		"enable-admission-plugins":         "NodeRestriction",
		"enable-priority-and-fairness":     "false",
		"profiling":                        "false",
		"tls-cert-file":                    s.tlsPath("serving-kube-apiserver.crt"),
		"tls-private-key-file":             s.tlsPath("serving-kube-apiserver.key"),
		"client-ca-file":                   s.tlsPath("client-ca.crt"),
		"kubelet-certificate-authority":    s.tlsPath("server-ca.crt"),
		"kubelet-client-certificate":       s.tlsPath("client-kube-apiserver.crt"),
		"kubelet-client-key":               s.tlsPath("client-kube-apiserver.key"),
		"kubelet-preferred-address-types":  "InternalIP",
		"proxy-client-cert-file":           s.tlsPath("client-auth-proxy.crt"),
		"proxy-client-key-file":            s.tlsPath("client-auth-proxy.key"),
		"requestheader-client-ca-file":     s.tlsPath("request-header-ca.crt"),
		"requestheader-allowed-names":      "system:auth-proxy",
		"requestheader-username-headers":   "X-Remote-User",
		"requestheader-group-headers":      "X-Remote-Group",
		"service-account-issuer":           "https://kubernetes.default.svc." + critical.get("cluster-domain"),
		"service-account-key-file":         s.tlsPath("service.key"),
		"service-account-signing-key-file": s.tlsPath("service.key"),
	}, c["kube-apiserver-arg"]...)
	if err := retry(ctx, "Waiting for API server to become available", func() error {
		if err := s.api.get(ctx, "/readyz", nil); err != nil {
			return errNotReady // its answer is a page long
		}
		return nil
	}); err != nil {
		return err
	}

	// This cleanup runs after the controller manager and the scheduler have stopped, and before the API server stops.
	s.cleanups = append(s.cleanups, func() { s.releaseLeases(context.Background(), s.hostname) })
	elected := func(name string, flags map[string]string) map[string]string {
		maps.Copy(flags, map[string]string{
			"kubeconfig":  c.path("server/cred", name+".kubeconfig"),
			"secure-port": "0",
			// Losing a lease ends K3s, so a busy machine may take almost the whole lease duration to renew it.
			"leader-elect-lease-duration": "16s",
			"leader-elect-renew-deadline": "14s",
			"leader-elect-retry-period":   "1s",
		})
		return flags
	}
	if !c.on("disable-controller-manager") {
		s.startKubernetes("kube-controller-manager", elected("controller", map[string]string{
			"controllers":                      "*,-" + strings.Join(idleControllers, "-controller,-") + "-controller",
			"allocate-node-cidrs":              "true",
			"feature-gates":                    "WatchListClient=false", // etcd 3.4 cannot serve it
			"cluster-cidr":                     critical.get("cluster-cidr"),
			"service-cluster-ip-range":         critical.get("service-cidr"),
			"root-ca-file":                     s.tlsPath("server-ca.crt"),
			"service-account-private-key-file": s.tlsPath("service.key"),
			"use-service-account-credentials":  "true",
			"kube-api-qps":                     "200",
			"kube-api-burst":                   "400",
			"node-monitor-period":              "2s",
			"node-monitor-grace-period":        "25s",
		}), slices.Concat(c["kube-controller-arg"], c["kube-controller-manager-arg"])...)
	}
	if !c.on("disable-scheduler") {
		s.startKubernetes("kube-scheduler", elected("scheduler", map[string]string{}), c["kube-scheduler-arg"]...)
	}
	return nil
}

// releaseLeases frees the leases of a host that has stopped or left, so that tests need not wait for them. If
// it fails, they expire.
func (s *server) releaseLeases(ctx context.Context, hostname string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, name := range []string{"kube-controller-manager", "kube-scheduler"} {
		_ = releaseLease(ctx, s.api, leasesPath("kube-system")+"/"+name, func(holder string) bool {
			return strings.HasPrefix(holder, hostname+"_")
		})
	}
}
