package addon

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

const valuesPrefix = "proxk3s-values-"

// valuesName differs with each edit of the chart, which tells the Job for this edit from earlier ones.
func (a Addon) valuesName() string {
	a.Objects = nil
	return valuesPrefix + a.Name + "-" + a.fingerprint()
}

// chartObjects ask K3s's Helm controller for a release. The values are in a Secret, as they may hold some.
func (a Addon) chartObjects() []string {
	if a.Chart == nil {
		return nil
	}
	wish := object{
		"targetNamespace": a.Namespace, "createNamespace": true, "bootstrap": a.Bootstrap, "backOffLimit": 2,
		"timeout":       a.Timeout.String(),
		"valuesSecrets": []object{{"name": a.valuesName(), "keys": []string{"values"}}},
		// By default K3s uninstalls a release whose upgrade failed, with its volumes.
		"failurePolicy": "abort",
	}
	for key, value := range map[string]string{
		"chart": a.Chart.Name, "repo": a.Chart.Repo, "version": a.Chart.Version, "chartContent": a.Chart.Content,
	} {
		if value != "" {
			wish[key] = value
		}
	}
	return []string{
		toJSON(object{
			"apiVersion": "v1", "kind": "Secret", "metadata": object{
				"name": a.valuesName(), "namespace": "kube-system",
			},
			"data": object{"values": base64.StdEncoding.EncodeToString([]byte(a.fill(a.Chart.Values)))},
		}),
		toJSON(object{
			"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": object{
				"name": a.Name, "namespace": "kube-system",
			}, "spec": wish,
		}),
	}
}

func (a Addon) installChart(ctx context.Context, k Kubectl, objects []string) error {
	if err := poll.Until(ctx, a.Timeout, func(ctx context.Context) error {
		return a.clearFailure(ctx, k)
	}); err != nil {
		return err
	}
	if err := k.apply(ctx, a.Timeout, objects...); err != nil {
		return err
	}
	// The log is kept as it comes, since a Job that fails takes its pod with it.
	complaint := "see `kubectl --namespace=kube-system logs " + a.job() + "`"
	return poll.Until(ctx, a.Timeout, func(ctx context.Context) error {
		job, err := a.readJob(ctx, k)
		switch {
		case err != nil:
			return err
		case !job.current:
			return errors.New("K3s's Helm controller has not begun; see that disable-helm-controller is not set")
		case job.complete:
			return a.requireDeployed(ctx, k)
		}
		log, _ := k.run(ctx, "logs", "--namespace=kube-system", a.job(), "--tail=40", "--pod-running-timeout=1s")
		complaint = cmp.Or(lastError(log), complaint)
		if job.failed {
			return poll.Final(fmt.Errorf("its chart failed: %s", cmp.Or(a.failure(ctx, k), complaint)))
		}
		return fmt.Errorf("its chart is not installed yet: %s", complaint)
	})
}

// lastError leaves out what Helm says when the Job only looks for a release or tidies its repositories.
func lastError(log string) (last string) {
	for _, said := range strings.Split("\n"+log, "\nError: ")[1:] {
		if !strings.HasPrefix(said, "release: not found") && !strings.HasPrefix(said, "no repo") {
			last, _, _ = strings.Cut(said, "\n+")
		}
	}
	return last
}

func (a Addon) job() string { return "job/helm-install-" + a.Name }

type jobState struct{ current, complete, failed bool }

func (a Addon) readJob(ctx context.Context, k Kubectl) (jobState, error) {
	type condition struct{ Type, Status string }
	var job struct {
		Metadata struct{ DeletionTimestamp string }
		Spec     json.RawMessage
		Status   struct{ Conditions []condition }
	}
	err := k.get(ctx, &job, "--namespace=kube-system", a.job())
	return jobState{
		current:  job.Metadata.DeletionTimestamp == "" && strings.Contains(string(job.Spec), a.valuesName()),
		complete: slices.Contains(job.Status.Conditions, condition{"Complete", "True"}),
		failed:   slices.Contains(job.Status.Conditions, condition{"Failed", "True"}),
	}, err
}

func (a Addon) revisions(more string) []string {
	return []string{"secrets", "--namespace=" + a.Namespace, "--selector=owner=helm,name=" + a.Name + more}
}

// failure is what Helm noted of a revision that failed, if it got so far.
func (a Addon) failure(ctx context.Context, k Kubectl) string {
	var notes struct {
		Items []struct{ Data struct{ Release []byte } }
	}
	if k.get(ctx, &notes, a.revisions(",status=failed")...) != nil || len(notes.Items) == 0 {
		return ""
	}
	var release struct{ Info struct{ Description string } }
	if text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding,
		bytes.NewReader(notes.Items[0].Data.Release))); err == nil {
		_ = json.NewDecoder(text).Decode(&release) // Without it there is still the log.
	}
	return release.Info.Description
}

// clearFailure lets Helm try again, from the last revision that worked. It deletes only Helm's notes of the others.
func (a Addon) clearFailure(ctx context.Context, k Kubectl) error {
	job, err := a.readJob(ctx, k)
	if err == nil {
		_, err = k.run(ctx, append([]string{"delete"}, a.revisions(",status=failed")...)...)
	}
	// The controller replaces any other, and would first run it again if it were gone.
	if err == nil && job.failed && job.current {
		_, err = k.run(ctx, "delete", "--namespace=kube-system", "--ignore-not-found", a.job())
	}
	return err
}

// uninstall deletes a HelmChart, whose finalizer runs a Job that ends well whether or not Helm does.
func (k Kubectl) uninstall(ctx context.Context, chart liveObject) error {
	var wish struct{ TargetNamespace string }
	if err := json.Unmarshal(chart.Spec, &wish); err != nil {
		return err
	}
	release := Addon{Name: chart.Metadata.Name, Namespace: cmp.Or(wish.TargetNamespace, chart.Metadata.Namespace)}
	if err := k.delete(ctx, chart.ref()); err != nil {
		job := []string{"--namespace=" + chart.Metadata.Namespace, "job/helm-delete-" + release.Name}
		// One that has failed is not tried again while it is there.
		if failed, _ := k.run(ctx,
			append([]string{"get", `--output=jsonpath={.status.conditions[?(@.type=="Failed")].status}`},
				job...)...); failed == "True" {
			_, _ = k.run(ctx, append([]string{"delete"}, job...)...) // The next try tells.
		}
		return err
	}
	if left, _ := k.run(ctx, append([]string{"get", "--output=name"}, release.revisions("")...)...); left != "" {
		resource.Warn(ctx, "Helm failed to uninstall %s; run `helm --namespace=%s uninstall %[1]s` to see why",
			release.Name, release.Namespace)
	}
	return nil
}

// requireDeployed is for the Job that ends well having done nothing, as when the release changed under it.
func (a Addon) requireDeployed(ctx context.Context, k Kubectl) error {
	output, err := k.run(ctx,
		slices.Concat([]string{"get", "--output=jsonpath={.items[*].metadata.labels.status}"},
			a.revisions(",status!=superseded"))...)
	if err == nil && output != "deployed" {
		err = fmt.Errorf("its release is %q, not deployed; see `helm --namespace=%s history %s`",
			output, a.Namespace, a.Name)
	}
	return err
}
