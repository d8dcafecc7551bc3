package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/mirror"
)

const charts = "http://10.99.0.1:8080/charts"

// ownCNI is a minimal pod network. It only writes the CNI config file, which is enough for a node to be Ready.
const ownCNI = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cni}
spec:
  selector: {matchLabels: {app: cni}}
  template:
    metadata: {labels: {app: cni}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      terminationGracePeriodSeconds: 1
      volumes: [{name: conf, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
      containers:
        - name: cni
          image: busybox:lab
          imagePullPolicy: Never
          volumeMounts: [{name: conf, mountPath: /conf}]
          env: [{name: CONF, value: '{"name": "own", "cniVersion": "1.0.0",
            "plugins": [{"type": "bridge", "ipam": {"type": "host-local", "subnet": "10.42.9.0/24"}}]}'}]
          command: [sh, -c, 'echo "$CONF" >/conf/10-own.conflist; sleep 100000']
`

// echoChart returns a chart that stores its values in a Secret named after the release, for the test to read.
func echoChart(name, version string, more ...string) mirror.Chart {
	return mirror.Chart{Name: name, Version: version, Files: map[string]string{
		"templates/all.yaml": strings.Join(append(more,
			`{{ if .Values.broken }}{{ fail "the chart dislikes its values" }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }} }
data: {values: {{ toJson .Values | b64enc }}, version: {{ .Chart.Version | b64enc }} }`), "\n---\n"),
	}}
}

func definition(kind, group string) string {
	return fmt.Sprintf(
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]ss.%[3]s},
  spec: {group: %[3]s, scope: Namespaced,
  names: {kind: %[1]s, plural: %[2]ss}, versions: [{name: v1beta1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true} } } ] } }`,
		kind, strings.ToLower(kind), group)
}

// extraObjects has two namespaces that must stay when they are removed from a manifest, and a Secret key that must go.
const extraObjects = `---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-node-lease, labels: {lent: "true"}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: apps}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {old: a, kept: b}}
`

func configMap(name, value string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}\n", name, value)
}

func (s stack) secret(namespace, name, key string) string {
	s.Helper()
	encoded := s.kubectl("get", "secret", name, "--namespace="+namespace, "--output=jsonpath={.data."+key+"}")
	text, err := base64.StdEncoding.DecodeString(encoded)
	require.NoError(s, err)
	return string(text)
}

// has returns those of the given objects that exist.
func (s stack) has(namespace string, objects ...string) []string {
	s.Helper()
	args := []string{"get", "--ignore-not-found", "--output=name", "--namespace=" + namespace}
	return strings.Fields(s.kubectl(append(args, objects...)...))
}

func TestAddons(t *testing.T) {
	s := newStack(t, edits{
		"cluster.pools.worker.count": 1,
		"cluster.cni":                "none",
		"cluster.addons.cni":         object{"chart": "cni.tgz", "namespace": "kube-system", "bootstrap": true},
		"cluster.addons.app": object{
			"chart": "echo", "repo": charts, "version": "1.0.0", "namespace": "apps", "url": "https://app.lab.test",
			"generate": list{"admin"},
			"values":   object{"admin": "${admin}", "database": object{"password": "${database}"}, "replicas": 2},
		},
		"cluster.addons.notes": object{
			"manifest":      configMap("first", "1") + configMap("second", "2") + extraObjects,
			"manifestFiles": list{"widget.yaml"}, "after": list{"app"},
		},
	})
	s.file("cni.tgz", mirror.Chart{
		Name: "cni", Version: "1.0.0", Files: map[string]string{"templates/all.yaml": ownCNI},
	}.Archive())
	const widget = "{apiVersion: lab.test/v1beta1, kind: Widget, metadata: {name: one}}\n---\n"
	s.file("widget.yaml", []byte(widget+definition("Widget", "lab.test")))
	s.Mirror.PublishCharts("/charts", echoChart("echo", "1.0.0"), echoChart("echo", "2.0.0"),
		echoChart("metallb", "1.0.0", definition("IPAddressPool", "metallb.io"),
			definition("L2Advertisement", "metallb.io")))
	s.setSecret("cluster.addons.app.secrets.database", hostile)
	var values struct {
		Admin    string
		Database struct{ Password string }
		Replicas int
	}
	readValues := func(s stack) {
		require.NoError(s, json.Unmarshal([]byte(s.secret("apps", "app", "values")), &values))
	}

	s.then("one up brings another CNI, a chart with secrets, and manifests", func(s stack) {
		s.says(s.up(), "add-on app: install")
		all := s.requireHealthy()
		readValues(s)
		require.Equal(s, hostile, values.Database.Password)
		require.Len(s, values.Admin, 32)
		require.Equal(s, map[string]map[string]string{"app": {"admin": values.Admin}}, all.AddonPasswords)
		require.Equal(s, map[string]string{"app": "https://app.lab.test"}, all.AddonURLs)
		require.Len(s, s.has("default", "configmap/first", "configmap/second", "widget/one"), 3)
		require.Equal(s, "proxmox pve1 proxmox://proxmox/151", s.kubectl("get", "node", "lab-server-1",
			`--output=jsonpath={.metadata.labels.topology\.kubernetes\.io/region} `+
				`{.metadata.labels.topology\.kubernetes\.io/zone} {.spec.providerID}`))
		objects := s.kubectl("get", "helmcharts,configmaps", "--all-namespaces", "--output=json")
		require.NotContains(s, objects+s.transcript.String(), values.Admin)
		require.Empty(s, filesWith(s.T, s.Backend, values.Admin))
	})

	s.then("an edit updates them, and deletes what they no longer have", func(s stack) {
		admin := values.Admin
		s.changeUnwatched(edits{
			"cluster.addons.app.version": "2.0.0", "cluster.addons.app.values.replicas": 3,
			"cluster.addons.notes.manifest": configMap("first", "one") +
				"---\n{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {kept: b}}",
		}, effects{})
		readValues(s)
		require.Equal(s, []any{"2.0.0", 3, admin}, []any{
			s.secret("apps", "app", "version"), values.Replicas, values.Admin,
		})
		require.Equal(s, "one", s.kubectl("get", "configmap/first", "--output=jsonpath={.data.value}"))
		require.Empty(s, s.has("default", "configmap/second"))
		require.Equal(s, []string{"", "b"}, []string{
			s.secret("default", "login", "old"), s.secret("default", "login", "kept"),
		})
		require.Empty(s, s.kubectl("get", "namespace/kube-node-lease", "--output=jsonpath={.metadata.labels.lent}"))
	})

	s.then("what does not apply fails the up, and reverting fixes it", func(s stack) {
		revert := s.edit(edits{"cluster.addons.notes.manifest": configMap("third", "3") + configMap("Not_A_Name", "x")})
		s.fails(up, "add-on notes", "Not_A_Name", "is invalid")
		revert()
		revert = s.edit(edits{"cluster.addons.app.values.broken": true, "cluster.addons.app.timeout": "20s"})
		s.fails(up, "add-on app: ", "its chart failed")
		require.Equal(s, "2.0.0", s.secret("apps", "app", "version"), "the release that worked stays")
		revert()
		revert = s.edit(edits{"cluster.addons.half": object{"manifest": configMap("half", "1") + configMap("B_d", "x")}})
		s.fails(up, "add-on half")
		revert()
		s.says(s.up(), "add-on half: delete its objects")
		require.Equal(s, []string{"configmap/first"}, s.has("default", "configmap/first", "configmap/third"))
	})

	s.then("a running cluster gains a virtual IP, load balancers and Proxmox's drivers", func(s stack) {
		s.refuses(edits{
			"cluster.loadBalancer.addresses": list{"10.99.0.60-10.99.0.70"},
		}, "cluster.loadBalancer.addresses", "10.99.0.61")
		const token = "kubernetes@pve!cloud=11111111-2222-3333-4444-555555555555"
		s.setSecret("cluster.cloud.apiToken", token)
		own := object{"chart": "echo", "repo": charts, "version": "1.0.0"}
		s.changeUnwatched(edits{
			"cluster.api.vip": "10.99.0.50", "cluster.loadBalancer.addresses": list{"10.99.0.100-10.99.0.110"},
			"cluster.cloud.csi": true, "cluster.cloud.controller": true,
			"cluster.addons.metallb": object{"repo": charts, "version": "1.0.0"}, "cluster.addons.proxmox-csi": own,
			"cluster.addons.proxmox-ccm": own,
		}, effects{151: restarted, 161: restarted})
		require.Equal(s, "https://10.99.0.50:6443", s.requireHealthy().APIEndpoint)
		require.Equal(s, "10.99.0.100-10.99.0.110",
			s.kubectl("get", "ipaddresspool/proxk3s", "--namespace=metallb-system",
				"--output=jsonpath={.spec.addresses[0]}"))
		s.says(s.shell(151, "cat /etc/rancher/k3s/config.yaml"), "- servicelb", "disable-cloud-controller: true")
		for _, name := range []string{"proxmox-csi", "proxmox-ccm"} {
			s.says(s.secret("kube-system", name, "values"), `"token_secret":"11111111-`,
				`"url":"https://10.99.0.11:8006/api2/json"`)
		}
		_, provisioning, _ := strings.Cut(s.Token, "=")
		require.NotContains(s, s.secret("kube-system", "proxmox-csi", "values"), provisioning)
	})

	s.then("the virtual IP moves, and add-ons go with their objects", func(s stack) {
		s.says(s.changeUnwatched(edits{
			"cluster.api.vip": "10.99.0.48", "cluster.addons.app": nil, "cluster.addons.notes": nil,
		}, effects{151: restarted}),
			"add-on app: delete its objects")
		require.Equal(s, "https://10.99.0.48:6443", s.requireHealthy().APIEndpoint)
		require.Empty(s, s.shell(151, "ip -brief address show to 10.99.0.50"))
		require.Empty(s,
			append(s.has("default", "configmap/first", "crd/widgets.lab.test"), s.has("apps", "secret/app")...))
		require.NotContains(s, s.kubectl("get", "secrets,configmaps", "--namespace=kube-system", "--output=name"),
			"-app")
	})
}
