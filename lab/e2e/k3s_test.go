//go:build soak

package e2e

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// packagedDNS has the labels, the owner and the spread of the CoreDNS that K3s deploys. The lab cannot run its image.
const packagedDNS = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system, annotations: {objectset.rio.cattle.io/owner-name: coredns}}
spec:
  selector: &dns {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      terminationGracePeriodSeconds: 1
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: *dns}
      containers:
        - name: coredns
          image: busybox:lab
          imagePullPolicy: Never
          command: [sleep, "100000"]
          readinessProbe: {exec: {command: ["true"]}, initialDelaySeconds: 5, periodSeconds: 1}
`

// repeat calls do again and again, until stop is called.
func (s stack) repeat(do func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			do(ctx)
			time.Sleep(time.Second)
		}
	}()
	return func() { cancel(); <-done }
}

// TestWhatK3sDoesByItself covers K3s's packaged DNS, its Helm controller, its certificates and its cloud controller.
func TestWhatK3sDoesByItself(t *testing.T) {
	s := newStack(t, edits{
		"cluster.pools.worker.count": 1,
		"cluster.addons.dns":         object{"manifest": packagedDNS, "bootstrap": true},
		"cluster.addons.app":         object{"chart": "echo", "repo": charts, "version": "1.0.0", "timeout": "40s"},
	})
	publish := func() { s.Mirror.PublishCharts("/charts", echoChart("echo", "1.0.0")) }
	const failedJob = `--output=jsonpath={.status.conditions[?(@.type=="Failed")].status}`
	dns := func(ctx context.Context) (string, error) {
		return s.Output(ctx, "kubectl", "get", "deployment/coredns", "--namespace=kube-system",
			"--output=jsonpath={.status.readyReplicas}")
	}

	s.then("a chart is tried again until its repository is there", func(s stack) {
		defer s.repeat(func(ctx context.Context) {
			if log, _ := s.Guests.Shell(ctx, 151, "journalctl -u k3s"); strings.Count(log, "Job helm-install-app") > 2 {
				publish()
			}
		})()
		s.up()
		s.requireHealthy()
	})

	s.then("DNS survives a roll, and a chart that fails after the upgrade is seen", func(s stack) {
		s.eventually("two DNS pods", func() bool { ready, _ := dns(s.Context()); return ready == "2" })
		s.Mirror.PublishCharts("/charts")
		outage := false
		stop := s.repeat(func(ctx context.Context) {
			ready, err := dns(ctx)
			outage = outage || err == nil && ready == ""
		})
		s.edit(edits{"cluster.version": "v1.35.2+k3s1"})
		s.fails(up, "add-on app: gave up after 40s: its chart failed")
		stop()
		require.False(s, outage)
		publish()
		s.up()
		s.requireNoChanges()
	})

	s.then("so is a chart that fails between two runs", func(s stack) {
		s.Mirror.PublishCharts("/charts")
		s.kubectl("delete", "--namespace=kube-system", "job/helm-install-app")
		s.eventually("the Job fails", func() bool {
			return s.kubectl("get", "--ignore-not-found", "--namespace=kube-system", "job/helm-install-app",
				failedJob) == "True"
		})
		s.says(s.proxk3s(1, "status"), "add-on app: its chart's last Job has not succeeded")
		publish()
		s.up()
		s.requireNoChanges()
	})

	s.then("the kubeconfig follows a renewal", func(s stack) {
		before := s.outputs().Kubeconfig
		s.shell(151, "systemctl stop k3s && k3s certificate rotate && systemctl start k3s")
		s.up()
		require.NotEqual(s, before, s.requireHealthy().Kubeconfig)
		s.requireNoChanges()
	})

	s.then("a cloud controller with a wrong token is fixed by editing the token", func(s stack) {
		// The test is the controller, which works only with the right token.
		defer s.repeat(func(ctx context.Context) {
			encoded, _ := s.Output(ctx, "kubectl", "get", "secret/proxmox-ccm", "--namespace=kube-system",
				"--output=jsonpath={.data.values}")
			if values, _ := base64.StdEncoding.DecodeString(encoded); strings.Contains(string(values), "22222222") {
				_, _ = s.Output(ctx, "kubectl", "taint", "node", "lab-worker-2",
					"node.cloudprovider.kubernetes.io/uninitialized-") // It fails while there is no such taint.
			}
		})()
		s.setSecret("cluster.cloud.apiToken", "kubernetes@pve!cloud=11111111-1111-1111-1111-111111111111")
		s.edit(edits{
			"cluster.cloud.controller": true, "cluster.disable": list{"servicelb"},
			"cluster.addons.proxmox-ccm": object{"chart": "echo", "repo": charts, "version": "1.0.0"},
			"cluster.pools.worker.count": 2, "cluster.pools.worker.readyTimeout": "1m",
		})
		s.fails(up, "lab-worker-2", "still has the taint node.cloudprovider.kubernetes.io/uninitialized", "kubectl logs")
		require.Equal(s, "yes", s.kubectl("auth", "can-i", "update", "leases", "--namespace=kube-system",
			"--as=k3s-cloud-controller-manager"))
		s.setSecret("cluster.cloud.apiToken", "kubernetes@pve!cloud=22222222-2222-2222-2222-222222222222")
		s.up()
		require.Len(s, s.requireHealthy().Nodes, 3)
	})

	s.then("the last agent can be removed", func(s stack) {
		s.edit(edits{"cluster.pools.worker": nil})
		s.up()
		require.Empty(s, s.has("kube-system", "poddisruptionbudget/proxk3s-coredns"))
		require.Equal(s, "1",
			s.kubectl("get", "deployment/coredns", "--namespace=kube-system", "--output=jsonpath={.spec.replicas}"))
	})
}

func TestARestoreOntoOtherVMIDs(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.worker.count": 1})
	file := s.backUp()
	s.pulumi(destroy...)
	s.edit(edits{"cluster.pools.server.firstVmId": 171, "cluster.pools.worker.firstVmId": 181})
	s.restores(file)
	require.Equal(t, "proxmox://proxmox/171 proxmox://proxmox/181",
		s.kubectl("get", "nodes", "--output=jsonpath={.items[*].spec.providerID}"))
}
