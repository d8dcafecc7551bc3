package k3s

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	chartLabel    = "helmcharts.helm.cattle.io/chart"
	configHashKey = "helmcharts.helm.cattle.io/configHash"
)

// helmJob is the Job that the helm controller derives from a HelmChart.
type helmJob struct {
	chart helmChart
	args  []string
	env   map[string]string
	// values and content are the data of the chart's own Secret and ConfigMap.
	values  files
	content map[string]string
	// sources fill /config.
	sources []projection
}

// projection maps keys of a Secret to the names of files.
type projection struct {
	Name     string      `json:"name"`
	Optional bool        `json:"optional,omitempty"`
	Items    []keyToPath `json:"items"`
}

type keyToPath struct {
	Key  string `json:"key"`
	Path string `json:"path"`
}

func newHelmJob(c helmChart) (helmJob, error) {
	spec, m := c.Spec, c.Metadata
	if spec.AuthSecret != nil || spec.DockerRegistrySecret != nil || spec.RepoCAConfigMap != nil ||
		spec.Driver == "configmap" {
		return helmJob{}, notSimulated("authSecret, dockerRegistrySecret, repoCAConfigMap or the driver configmap")
	}
	j := helmJob{chart: c, args: []string{"delete"}, env: map[string]string{
		"NAME": m.Name, "VERSION": spec.Version, "REPO": spec.Repo, "CHART": spec.Chart,
		"HELM_DRIVER": "secret", "HELM_VERSION": spec.HelmVersion,
		"CHART_NAMESPACE": m.Namespace, "TARGET_NAMESPACE": cmp.Or(spec.TargetNamespace, m.Namespace),
		"AUTH_PASS_CREDENTIALS":    strconv.FormatBool(spec.AuthPassCredentials),
		"INSECURE_SKIP_TLS_VERIFY": strconv.FormatBool(spec.InsecureSkipTLSVerify),
		"PLAIN_HTTP":               strconv.FormatBool(spec.PlainHTTP),
		"FORCE_CONFLICTS":          strconv.FormatBool(spec.ForceConflicts),
		"FAILURE_POLICY":           cmp.Or(spec.FailurePolicy, "reinstall"),
		"SERVER_SIDE":              cmp.Or(spec.ServerSide, "auto"),
	}}
	if spec.Repo != "" {
		j.env["CHART"] = m.Name + "/" + spec.Chart
	}
	if spec.Timeout != "" {
		timeout, err := time.ParseDuration(spec.Timeout)
		if err != nil {
			return j, err
		}
		j.env["TIMEOUT"] = timeout.String()
	}
	if spec.Bootstrap {
		maps.Copy(j.env, map[string]string{
			"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443", "BOOTSTRAP": "true",
		})
	}
	if !c.deleting() {
		j.args = installArgs(c)
		j.addValues()
	}
	return j, nil
}

var commas = regexp.MustCompile(`\\*,`)

func installArgs(c helmChart) []string {
	spec, args := c.Spec, []string{"install"}
	add := func(wanted bool, more ...string) {
		if wanted {
			args = append(args, more...)
		}
	}
	add(spec.TargetNamespace != "", "--namespace", spec.TargetNamespace)
	add(spec.CreateNamespace, "--create-namespace")
	add(spec.TakeOwnership, "--take-ownership")
	add(spec.Version != "", "--version", spec.Version)
	for _, key := range slices.Sorted(maps.Keys(spec.Set)) {
		var text string
		isText := json.Unmarshal(spec.Set[key], &text) == nil
		typed := !isText || slices.Contains([]string{"true", "false", "null"}, strings.ToLower(text))
		add(typed, "--set", key+"="+cmp.Or(text, string(spec.Set[key])))
		add(!typed, "--set-string", key+"="+commas.ReplaceAllStringFunc(text, func(comma string) string {
			return strings.Repeat(`\`, len(comma)%2) + comma
		}))
	}
	return args
}

// addValues names the files so that later ones win: valuesContent, values, and then valuesSecrets.
func (j *helmJob) addValues() {
	spec, name := j.chart.Spec, j.chart.Metadata.Name
	j.values, j.content = files{}, map[string]string{}
	if spec.ChartContent != "" {
		j.content[name+".tgz.base64"] = spec.ChartContent
	}
	own := projection{Name: "chart-values-" + name}
	add := func(key, path, text string) {
		if text != "" {
			j.values[key], own.Items = []byte(text), append(own.Items, keyToPath{key, path})
		}
	}
	add("HelmChartValuesContent", "values-0-000-HelmChart-ValuesContent.yaml", spec.ValuesContent)
	add("HelmChartValues", "values-0-001-HelmChart-Values.yaml", string(spec.Values))
	add("RepoCA", "ca-file.pem", spec.RepoCA)
	j.sources = []projection{own}

	n := 1
	for _, secret := range spec.ValuesSecrets {
		source := projection{Name: secret.Name, Optional: secret.IgnoreUpdates}
		if len(secret.Keys) == 0 || secret.Name == own.Name {
			continue
		}
		for _, key := range secret.Keys {
			n++
			source.Items = append(source.Items, keyToPath{
				key, fmt.Sprintf("values-0-%03d-HelmChart-ValuesSecret.yaml", n),
			})
		}
		j.sources = append(j.sources, source)
	}
}

func (j helmJob) name() string { return "helm-" + j.args[0] + "-" + j.chart.Metadata.Name }

func (j helmJob) backoffLimit() int { return *cmp.Or(j.chart.Spec.BackOffLimit, new(1000)) }

// toleration matches any value. An empty effect matches all.
type toleration struct {
	Key      string `json:"key"`
	Operator string `json:"operator"`
	Effect   string `json:"effect,omitempty"`
}

var bootstrapTolerations = []toleration{
	{"node.kubernetes.io/not-ready", "Exists", "NoSchedule"},
	{"node.kubernetes.io/network-unavailable", "Exists", "NoSchedule"},
	{uninitializedTaint, "Exists", "NoSchedule"},
	{"CriticalAddonsOnly", "Exists", ""},
	{etcdRole, "Exists", "NoExecute"},
	{controlPlaneRole, "Exists", "NoSchedule"},
}

// fits reports whether the Job's pod could be scheduled to a node, and would start there.
func (j helmJob) fits(n node) bool {
	// Admission lets every pod stay on a node that is not ready, for a while.
	tolerations := []toleration{{Key: "node.kubernetes.io/not-ready", Effect: "NoExecute"}}
	usable := n.ready()
	if j.chart.Spec.Bootstrap {
		tolerations = append(tolerations, bootstrapTolerations...)
		usable = n.Metadata.Labels[controlPlaneRole] == "true"
	}
	return usable && !n.Spec.Unschedulable && !slices.ContainsFunc(n.Spec.Taints, func(taint taint) bool {
		return taint.Effect != "PreferNoSchedule" && !slices.ContainsFunc(tolerations, func(t toleration) bool {
			return t.Key == taint.Key && cmp.Or(t.Effect, taint.Effect) == taint.Effect
		})
	})
}

// jobImage differs between releases, as in most of K3s's. So an upgrade runs every chart's Job again.
var jobImage = sync.OnceValue(func() string { return "rancher/klipper-helm:" + digest([]byte(version()))[:8] })

func (j helmJob) pod() object {
	spec, name := j.chart.Spec, j.chart.Metadata.Name
	var env, volumes, mounts, sources []object
	for _, key := range slices.Sorted(maps.Keys(j.env)) {
		env = append(env, object{"name": key, "value": j.env[key]})
	}
	mount := func(volume, path, kind string, source object) {
		volumes = append(volumes, object{"name": volume, kind: source})
		mounts = append(mounts, object{"name": volume, "mountPath": path})
	}
	for _, dir := range []string{"helm", "cache", "config"} {
		mount("klipper-"+dir, "/home/klipper-helm/."+dir, "emptyDir", object{"medium": "Memory"})
	}
	mount("tmp", "/tmp", "emptyDir", object{"medium": "Memory"})
	for _, source := range j.sources {
		sources = append(sources, object{"secret": source})
	}
	if !j.chart.deleting() {
		mount("values", "/config", "projected", object{"sources": sources})
		mount("content", "/chart", "configMap", object{"name": "chart-content-" + name})
	}

	selector := object{"kubernetes.io/os": "linux"}
	pod := object{
		"restartPolicy": "OnFailure", "serviceAccountName": "helm-" + name,
		"priorityClassName": "system-cluster-critical",
		"nodeSelector":      selector, "volumes": volumes, "securityContext": spec.PodSecurityContext,
		"containers": []object{{
			"name": "helm", "image": cmp.Or(spec.JobImage, jobImage()),
			"imagePullPolicy": "IfNotPresent",
			"args":            j.args, "env": env, "volumeMounts": mounts, "securityContext": spec.SecurityContext,
		}},
	}
	if spec.Bootstrap {
		selector[controlPlaneRole], pod["hostNetwork"], pod["tolerations"] = "true", true, bootstrapTolerations
	}
	return pod
}

// hash covers all that makes the controller replace the Job. watched is the data of the valuesSecrets.
func (j helmJob) hash(watched []files) string {
	return strings.ToUpper(digest(toJSON([]any{j.backoffLimit(), j.pod(), j.values, j.content, watched})))
}

// manifest returns a Job with managedBy set, so that Kubernetes creates no pod for it.
func (j helmJob) manifest(hash string) object {
	meta, labels := j.owned(j.name()), object{chartLabel: j.chart.Metadata.Name}
	meta["labels"] = labels
	return object{"metadata": meta, "spec": object{
		"managedBy": "lab.proxk3s/helm", "backoffLimit": j.backoffLimit(),
		"template": object{
			"metadata": object{"labels": labels, "annotations": object{configHashKey: "SHA256=" + hash}},
			"spec":     j.pod(),
		},
	}}
}

func (j helmJob) owned(name string) object {
	m := j.chart.Metadata
	return object{"name": name, "ownerReferences": []object{{
		"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "name": m.Name, "uid": m.UID, "controller": true,
	}}}
}

// companion is an object that is created together with a Job, and the API path of its collection.
type companion struct {
	collection string
	manifest   object
}

func (c companion) path() string {
	return fmt.Sprint(c.collection, "/", c.manifest["metadata"].(object)["name"])
}

func (j helmJob) companions() []companion {
	m := j.chart.Metadata
	core := "/api/v1/namespaces/" + m.Namespace
	return []companion{
		{core + "/secrets", object{
			"metadata": j.owned("chart-values-" + m.Name),
			"type":     "helmcharts.helm.cattle.io/values", "data": j.values,
		}},
		{core + "/configmaps", object{"metadata": j.owned("chart-content-" + m.Name), "data": j.content}},
		{core + "/serviceaccounts", object{
			"metadata": j.owned("helm-" + m.Name), "automountServiceAccountToken": true,
		}},
		{"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", object{
			"metadata": object{"name": "helm-" + m.Namespace + "-" + m.Name},
			"roleRef":  object{"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
			"subjects": []object{{"kind": "ServiceAccount", "name": "helm-" + m.Name, "namespace": m.Namespace}},
		}},
	}
}
