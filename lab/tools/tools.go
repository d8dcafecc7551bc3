// Package tools installs the programs and the guest image that a lab is made of. What it installs
// is kept in $PROXK3S_LAB_CACHE, by default proxk3s-lab in the user's cache directory.
package tools

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Tools says where the installed parts are.
type Tools struct {
	// Pulumi is the Pulumi CLI.
	Pulumi string
	// Kubernetes is a directory with the programs of Kubernetes and etcd.
	Kubernetes string
	// Image is the root file system of a guest that has never booted.
	Image string
}

// Install installs whatever is missing, and reports each such step to progress, which must be safe
// for concurrent use. It needs root. Several processes may call it at once.
func Install(ctx context.Context, progress io.Writer) (Tools, error) {
	c, err := openCache(progress)
	if err != nil {
		return Tools{}, err
	}
	var tools Tools
	err = Together(ctx,
		func(ctx context.Context) (err error) {
			tools.Pulumi, err = c.pulumi(ctx)
			return err
		},
		func(ctx context.Context) (err error) {
			tools.Kubernetes, err = c.kubernetes(ctx)
			return err
		},
		func(ctx context.Context) (err error) {
			tools.Image, err = c.image(ctx)
			return err
		},
	)
	return tools, err
}

const pulumiVersion = "v3.277.0"

// The CLI has a module file of its own, to keep its dependencies out of the lab's.
var (
	//go:embed pulumi.mod
	pulumiMod string
	//go:embed pulumi.sum
	pulumiSum string
)

// Pulumi installs just the Pulumi CLI, which needs no root, and returns its path.
func Pulumi(ctx context.Context, progress io.Writer) (string, error) {
	c, err := openCache(progress)
	if err != nil {
		return "", err
	}
	return c.pulumi(ctx)
}

func (c cache) pulumi(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("pulumi"); err == nil {
		return path, nil
	}
	ldflags := "-s -w -X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=" + pulumiVersion
	dir, err := c.ensure(ctx, recipe{
		name:  "pulumi",
		title: "building the Pulumi CLI " + pulumiVersion + ", which takes minutes",
		key:   pulumiMod + ldflags,
		build: func(ctx context.Context, dir string) error {
			for name, content := range map[string]string{"go.mod": pulumiMod, "go.sum": pulumiSum} {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
					return err
				}
			}
			return Run(ctx, []string{"GOWORK=off", "GOTMPDIR=" + dir},
				"go", "build", "-C", dir, "-ldflags", ldflags, "-o", "bin/pulumi",
				"github.com/pulumi/pulumi/pkg/v3/cmd/pulumi")
		},
	})
	return filepath.Join(dir, "bin", "pulumi"), err
}

//go:embed image.sh
var imageScript string

func (c cache) image(ctx context.Context) (string, error) {
	if err := c.hostPackages(ctx, hostNeeds...); err != nil {
		return "", err
	}
	dir, err := c.ensure(ctx, recipe{
		name:  "image",
		title: "building the guest image",
		key:   imageScript,
		build: func(ctx context.Context, dir string) error {
			// The build runs in its own namespaces, so that none of its mounts and processes outlive it.
			return Run(ctx, nil, "unshare", "--pid", "--mount-proc", "--kill-child",
				"sh", "-c", imageScript, "image.sh", filepath.Join(dir, "root"))
		},
	})
	return filepath.Join(dir, "root"), err
}

// hostNeed is a program or a file, with its Debian package.
type hostNeed struct{ path, pkg string }

// hostNeeds lists what every lab needs on the host.
var hostNeeds = []hostNeed{
	{"systemd-nspawn", "systemd-container"},
	{"mmdebstrap", "mmdebstrap"},
	{"/usr/share/keyrings/debian-archive-keyring.gpg", "debian-archive-keyring"},
	{"ip", "iproute2"},
	{"nsenter", "util-linux"},
}

func (c cache) hostPackages(ctx context.Context, needs ...hostNeed) error {
	unlock, err := c.lock(ctx, "apt")
	if err != nil {
		return err
	}
	defer unlock()

	var missing []string
	for _, need := range needs {
		_, err := exec.LookPath(need.path)
		if filepath.IsAbs(need.path) {
			_, err = os.Stat(need.path)
		}
		if err != nil {
			missing = append(missing, need.pkg)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	names := strings.Join(missing, ", ")
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("this host has no apt-get: install its equivalents of the Debian packages %s", names)
	}
	fmt.Fprintf(c.progress, "lab: installing %s\n", names)
	// One unreachable source fails the update, but only the installation has to succeed.
	updateErr := Run(ctx, nil, "apt-get", "update")
	install := []string{"install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"}
	install = append(install, missing...)
	env := []string{"DEBIAN_FRONTEND=noninteractive"}
	// An interrupted dpkg would leave the host's packages half configured.
	if err := Run(context.WithoutCancel(ctx), env, "apt-get", install...); err != nil {
		return fmt.Errorf("installing %s: %w", names, errors.Join(updateErr, err))
	}
	return nil
}
