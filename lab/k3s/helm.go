package k3s

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chartFinalizer      = "wrangler.cattle.io/on-helm-chart-remove"
	managedByAnnotation = "helmcharts.cattle.io/managed-by"
	unmanagedAnnotation = "helmcharts.helm.cattle.io/unmanaged"
	helmControllerName  = "helm-controller"
)

// chartWorker reconciles one HelmChart, one step at a time.
type chartWorker struct {
	*server
	busy     sync.Mutex
	failures throttledLog
	// verifiedJob is the UID of a complete Job whose release was checked and needs nothing more.
	verifiedJob string
	// restartAt is when a Job that has failed runs again.
	restartAt time.Time
}

// runHelmController reconciles the HelmCharts. While there are none, it costs only a watch.
func (s *server) runHelmController(ctx context.Context) {
	if retry(ctx, "Creating CRD helmcharts.helm.cattle.io", func() error {
		err := s.api.post(ctx, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", helmChartCRD(), nil)
		if hasStatus(err, http.StatusConflict) {
			return nil
		}
		return err
	}) != nil {
		return
	}
	var latest atomic.Pointer[[]helmChart]
	latest.Store(new([]helmChart))
	go follow(ctx, s.api, helmGroup+"/helmcharts",
		func(charts []helmChart) error { //nolint:unparam // follow's signature
			latest.Store(&charts)
			return nil
		})
	workers := map[string]*chartWorker{}
	s.asLeader(ctx, 700*time.Millisecond, "Helm controller", func(ctx context.Context) error {
		for _, c := range *latest.Load() {
			if workers[c.Metadata.UID] == nil {
				workers[c.Metadata.UID] = &chartWorker{server: s}
			}
			if w := workers[c.Metadata.UID]; w.busy.TryLock() {
				go func() {
					defer w.busy.Unlock()
					if err := w.sync(ctx, c); err != nil && ctx.Err() == nil {
						w.failures.log("error syncing HelmChart "+c.Metadata.Namespace+"/"+c.Metadata.Name, err)
					}
				}()
			}
		}
		return nil
	})
}

func (w *chartWorker) sync(ctx context.Context, c helmChart) error {
	m := c.Metadata
	_, unmanaged := m.Annotations[unmanagedAnnotation]
	manager, claimed := m.Annotations[managedByAnnotation]
	if unmanaged || claimed && manager != helmControllerName || c.Spec.Chart+c.Spec.ChartContent == "" {
		return nil
	}
	if !slices.Contains(m.Finalizers, chartFinalizer) {
		if c.deleting() {
			return nil
		}
		return w.api.merge(ctx, c.path(), object{"metadata": object{
			"resourceVersion": m.ResourceVersion, "finalizers": append(slices.Clone(m.Finalizers), chartFinalizer),
			"annotations": object{managedByAnnotation: helmControllerName},
		}})
	}

	j, err := newHelmJob(c)
	reason, message := "Job create failed", fmt.Sprint("Failed to generate Job: ", err)
	if v := c.Spec.HelmVersion; v != "" && v != "v3" {
		reason, message = "Unsupported version", "Only Helm v3 charts are supported"
	} else if err == nil {
		return w.syncJob(ctx, j)
	}
	if c.deleting() {
		return w.removeFinalizer(ctx, c)
	}
	return errors.Join(err, w.report(ctx, c, helmStatus{c.Status.JobName, []condition{
		{Type: "JobCreated", Status: "False"}, {"Failed", "True", reason, message},
	}}))
}

func (w *chartWorker) syncJob(ctx context.Context, j helmJob) error {
	c := j.chart
	hash, err := w.configHash(ctx, j)
	if err != nil {
		return err
	}
	var current job
	if err := w.api.get(ctx, j.path(), &current); err != nil && !hasStatus(err, http.StatusNotFound) {
		return err
	}
	same := current.Spec.Template.Metadata.Annotations[configHashKey] == "SHA256="+hash
	switch {
	case !same:
		return w.replaceJob(ctx, j, hash, current)
	case current.is("Complete") && c.deleting():
		return w.removeChart(ctx, j)
	}
	if err := w.report(ctx, c, j.status(current.is("Failed"))); err != nil {
		return err
	}
	switch {
	case current.is("Failed"), current.Metadata.UID == w.verifiedJob:
		return nil
	case current.is("Complete"):
		return w.replaceJob(ctx, j, hash, current)
	}
	return w.runJob(ctx, j, current)
}

func (w *chartWorker) configHash(ctx context.Context, j helmJob) (string, error) {
	var watched []files
	for _, source := range j.chart.Spec.ValuesSecrets {
		if source.IgnoreUpdates || j.chart.deleting() {
			continue
		}
		data, err := w.secretData(ctx, j.chart.Metadata.Namespace, source.Name)
		if err != nil && !hasStatus(err, http.StatusNotFound) {
			return "", err
		}
		watched = append(watched, data)
	}
	return j.hash(watched), nil
}

func (s *server) secretData(ctx context.Context, namespace, name string) (files, error) {
	var secret struct{ Data files }
	err := s.api.get(ctx, "/api/v1/namespaces/"+namespace+"/secrets/"+name, &secret)
	return secret.Data, err
}

// replaceJob creates a new Job, unless a complete one has done the work or is the same as the new one would be. A Job
// can be complete without having deployed anything: see klipper.apply.
func (w *chartWorker) replaceJob(ctx context.Context, j helmJob, hash string, old job) error {
	r, err := latestRelease(ctx, w.api, j.chart.Spec.TargetNamespace, j.chart.Metadata.Name)
	if err != nil {
		return err
	}
	j.env["CONFIG_HASH"], j.env["EXPECTED_RELEASE_REVISION"] = hash[:63], strconv.Itoa(r.revision())
	deployed := r.status() == "deployed" && r.Metadata.Labels[configHashKey] == hash[:63]
	repeated := old.env("CONFIG_HASH") == hash[:63] &&
		old.env("EXPECTED_RELEASE_REVISION") == j.env["EXPECTED_RELEASE_REVISION"]
	if old.is("Complete") && (deployed || repeated) {
		w.verifiedJob = old.Metadata.UID
		return nil
	}
	for _, c := range j.companions() {
		err := w.api.post(ctx, c.collection, c.manifest, nil)
		if hasStatus(err, http.StatusConflict) {
			err = w.api.do(ctx, http.MethodPut, c.path(), c.manifest, nil)
		}
		if j.chart.deleting() && errorContains(err, "because it is being terminated") {
			return w.removeFinalizer(ctx, j.chart)
		} else if err != nil {
			return err
		}
	}
	w.restartAt = time.Time{}
	if err := w.api.delete(ctx, j.path()+inBackground); err != nil {
		return err
	}
	return w.api.post(ctx, jobsPath(j.chart), j.manifest(hash), nil)
}

func (j helmJob) status(failed bool) helmStatus {
	created := condition{
		"JobCreated", "True", "Job created",
		"Applying HelmChart using Job " + j.chart.Metadata.Namespace + "/" + j.name(),
	}
	outcome := condition{Type: "Failed", Status: "False"}
	if failed {
		outcome = condition{
			"Failed", "True", "Job failed", "Job has reached configured number of retries without succeeding",
		}
	}
	return helmStatus{j.name(), []condition{created, outcome}}
}

func (w *chartWorker) report(ctx context.Context, c helmChart, status helmStatus) error {
	if status.JobName == c.Status.JobName && slices.Equal(status.Conditions, c.Status.Conditions) {
		return nil
	}
	return w.api.merge(ctx, c.path()+"/status", object{"status": status})
}

// removeChart does not wait for the garbage collector, which learns of a new kind only after half a minute.
func (w *chartWorker) removeChart(ctx context.Context, j helmJob) error {
	err := w.removeFinalizer(ctx, j.chart)
	if err != nil {
		return err
	}
	for _, c := range j.companions() {
		err = errors.Join(err, w.api.delete(ctx, c.path()))
	}
	install := jobsPath(j.chart) + "/helm-install-" + j.chart.Metadata.Name
	return errors.Join(err, w.api.delete(ctx, install+inBackground), w.api.delete(ctx, j.path()+inBackground))
}

// removeFinalizer lets Kubernetes finish deleting the HelmChart.
func (w *chartWorker) removeFinalizer(ctx context.Context, c helmChart) error {
	others := slices.DeleteFunc(slices.Clone(c.Metadata.Finalizers), func(f string) bool { return f == chartFinalizer })
	return w.api.merge(ctx, c.path(), object{
		"metadata": object{"resourceVersion": c.Metadata.ResourceVersion, "finalizers": others},
	})
}
