package k3s

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// klipper does, with the real helm, what the entry point of the image klipper-helm does.
type klipper struct {
	api client
	// dir stands for the pod's file system.
	dir     string
	args    []string
	env     func(name string) string
	content string
}

func (k klipper) helm(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, binDir+"helm", args...)
	cmd.Dir = k.dir
	cmd.Env = []string{
		"HOME=" + k.dir, "KUBECONFIG=" + k.dir + "/kubeconfig", "HELM_NAMESPACE=" + k.env("CHART_NAMESPACE"),
		"GOGC=400",
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("helm %s: %w: %s", args[0], err, bytes.TrimSpace(out))
	}
	return nil
}

func (k klipper) run(ctx context.Context) error {
	chart := k.env("CHART")
	if k.content != "" {
		archive, err := base64.StdEncoding.DecodeString(k.content)
		chart = filepath.Join(k.dir, k.env("NAME")+".tgz")
		if err := cmp.Or(err, writeFile(chart, archive)); err != nil && k.args[0] != "delete" {
			return err
		}
	} else if strings.HasPrefix(chart, "stable/") {
		return notSimulated("the repository stable")
	} else if repo := k.env("REPO"); repo != "" && k.args[0] != "delete" && !strings.Contains(chart, "http://") &&
		!strings.Contains(chart, "https://") {
		if err := k.helm(ctx, append([]string{"repo", "add", k.env("NAME"), repo}, k.trustArgs()...)...); err != nil {
			return err
		}
	}
	r, err := latestRelease(ctx, k.api, k.env("TARGET_NAMESPACE"), k.env("NAME"))
	if err != nil {
		return err
	}
	return k.apply(ctx, chart, r)
}

// apply installs, upgrades or uninstalls the release. Like klipper-helm, it succeeds in several cases in which nothing
// was deployed or removed.
func (k klipper) apply(ctx context.Context, chart string, r release) error {
	install := func() error { return k.deploy(ctx, "install", chart, release{}) }
	upgrade := func() error { return k.deploy(ctx, "upgrade", chart, r) }
	uninstall := func() error {
		return k.helm(ctx, "uninstall", k.env("NAME"), "--namespace", k.env("TARGET_NAMESPACE"), "--wait")
	}
	ignore := func(err error) error {
		if err != nil {
			logf("warning", "HelmChart %s: %v", k.env("NAME"), err)
		}
		return nil
	}
	deleting, expected := k.args[0] == "delete", k.env("EXPECTED_RELEASE_REVISION")
	switch {
	case r.revision() == 0 && deleting:
		return nil
	case r.revision() == 0:
		return install()
	case strconv.Itoa(r.revision()) != expected:
		// A failed attempt leaves a revision behind, so this is how the Job's next attempt ends.
		return ignore(fmt.Errorf("current release revision %d does not match expected revision %s",
			r.revision(), expected))
	case deleting:
		return ignore(uninstall())
	}

	status := r.status()
	interrupted := []string{"pending-install", "pending-upgrade", "pending-rollback", "superseded", "uninstalling"}
	if slices.Contains(interrupted, status) {
		if err := r.markFailed(ctx, k.api); err != nil {
			return err
		}
	}
	switch policy := k.env("FAILURE_POLICY"); {
	case status == "deployed", status == "pending-upgrade", status == "superseded":
		return upgrade()
	case status == "uninstalled":
		return install()
	case policy == "abort":
		return fmt.Errorf("release status is 'failed' and failure policy is '%s'; waiting for operator intervention",
			policy)
	case policy == "retry":
		return ignore(upgrade())
	}
	return cmp.Or(ignore(uninstall()), install())
}

func (k klipper) deploy(ctx context.Context, action, chart string, r release) error {
	serverSide, force := k.env("SERVER_SIDE"), k.env("FORCE_CONFLICTS")
	if serverSide == "auto" && r.revision() == 0 {
		serverSide = "true"
	}
	args := slices.Concat([]string{action}, k.args[1:], []string{k.env("NAME"), chart}, k.trustArgs(), []string{
		"--labels", configHashKey + "=" + k.env("CONFIG_HASH"), "--server-side=" + serverSide,
		"--force-conflicts=" + force,
		"--plain-http=" + k.env("PLAIN_HTTP"), "--timeout", cmp.Or(k.env("TIMEOUT"), "5m"),
	})
	values, _ := filepath.Glob(k.dir + "/config/*.yaml")
	for _, file := range values {
		args = append(args, "--values", file)
	}
	return k.helm(ctx, args...)
}

func (k klipper) trustArgs() []string {
	args := []string{"--insecure-skip-tls-verify=" + k.env("INSECURE_SKIP_TLS_VERIFY")}
	if ca := k.dir + "/config/ca-file.pem"; exists(ca) {
		args = append(args, "--ca-file", ca)
	}
	return args
}
