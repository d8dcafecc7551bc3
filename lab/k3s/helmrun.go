package k3s

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"
)

// For the helm controller's Jobs, etcd's leader does the work of the Job controller, the scheduler and the kubelet.

const (
	inBackground = "?propagationPolicy=Background"
	// restartsAnnotation stands for the restart count of the pod that a Job would have.
	restartsAnnotation = "lab.proxk3s/restarts"
)

type job struct {
	Metadata metadata
	Spec     struct {
		Template struct {
			Metadata metadata
			Spec     struct {
				Containers []struct {
					Env []struct{ Name, Value string }
				}
			}
		}
	}
	Status struct {
		Active     int
		Conditions []condition
	}
}

func jobsPath(c helmChart) string {
	return "/apis/batch/v1/namespaces/" + c.Metadata.Namespace + "/jobs"
}

func (j helmJob) path() string { return jobsPath(j.chart) + "/" + j.name() }

func (j job) is(state string) bool { return hasCondition(j.Status.Conditions, state) }

func (j job) env(name string) string {
	for _, container := range j.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name == name {
				return variable.Value
			}
		}
	}
	return ""
}

// runJob makes one attempt, if it is time and the pod could start. The pod restarts in place,
// so the Job stays active and its status shows no failure until the limit is reached.
func (w *chartWorker) runJob(ctx context.Context, j helmJob, current job) error {
	now := func() string { return time.Now().UTC().Format(time.RFC3339) }
	setStatus := func(status object) error { return w.api.merge(ctx, j.path()+"/status", object{"status": status}) }
	finish := func(status object, reason, message string, states ...string) error {
		var conditions []object
		for _, state := range states {
			conditions = append(conditions, object{
				"type": state, "status": "True", "reason": reason, "message": message, "lastTransitionTime": now(),
			})
		}
		status["active"], status["conditions"] = 0, conditions
		return setStatus(status)
	}
	if current.Status.Active == 0 {
		if err := setStatus(object{"active": 1, "startTime": now()}); err != nil {
			return err
		}
	}
	if nodes := w.nodes.Load(); nodes == nil || !slices.ContainsFunc(*nodes, j.fits) || time.Now().Before(w.restartAt) {
		return nil
	}
	k, err := w.mount(ctx, j, current)
	defer os.RemoveAll(k.dir)
	if err != nil {
		return err
	}
	failure := k.run(ctx)
	if failure == nil {
		return finish(object{"succeeded": 1, "completionTime": now()},
			"CompletionsReached", "Reached expected number of succeeded pods", "SuccessCriteriaMet", "Complete")
	}

	logf("error", "Job %s: %v", j.name(), failure)
	restarts, _ := strconv.Atoi(current.Metadata.Annotations[restartsAnnotation])
	w.restartAt = time.Now().Add(time.Second << min(restarts, 5)) // a tenth of the kubelet's delay
	restarts++
	if restarts >= j.backoffLimit() {
		err = finish(object{"failed": 1}, "BackoffLimitExceeded",
			"Job has reached the specified backoff limit", "FailureTarget", "Failed")
	}
	return errors.Join(err,
		w.api.merge(ctx, j.path(), object{
			"metadata": object{"annotations": object{restartsAnnotation: strconv.Itoa(restarts)}},
		}))
}

// mount fills a directory with the pod's volumes. A missing Secret or key keeps the pod from starting.
func (w *chartWorker) mount(ctx context.Context, j helmJob, current job) (k klipper, err error) {
	volumes := files{"kubeconfig": kubeconfig(w.api.url, "default", w.serverCA.crt, w.admin)}
	for _, source := range j.sources {
		data, err := w.secretData(ctx, j.chart.Metadata.Namespace, source.Name)
		if err != nil && (!source.Optional || !hasStatus(err, http.StatusNotFound)) {
			return k, fmt.Errorf(`MountVolume.SetUp failed for volume "values": %w`, err)
		}
		for _, item := range source.Items {
			if content, ok := data[item.Key]; ok {
				volumes["config/"+item.Path] = content
			} else if !source.Optional {
				return k, fmt.Errorf(
					`MountVolume.SetUp failed for volume "values": references non-existent secret key: %s`, item.Key)
			}
		}
	}
	k = klipper{api: w.api, args: j.args, env: current.env, content: j.chart.Spec.ChartContent}
	k.dir, err = os.MkdirTemp("", j.name())
	if err != nil {
		return k, err
	}
	return k, volumes.write(k.dir)
}
