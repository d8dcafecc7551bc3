package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/proxk3s/pulumi-proxk3s/lab/mirror"
	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// ErrNoRoot is returned to users other than root.
var ErrNoRoot = errors.New(
	`the lab needs root, for namespaces, cgroups and mounts: run the command through sudo -E env "PATH=$PATH"`)

// parts holds the paths of everything that a lab runs.
type parts struct {
	tools.Tools
	checkout string
	// The lab's own executables.
	k3s, standIn string
	// realK3s holds real K3s releases that replace the stand-in, or nil.
	realK3s mirror.K3sReleases
	// current is the product as it is in the checkout. first is the version that the lab starts with.
	current, first product
}

// Prepare installs and compiles all that Start needs, and starts nothing.
func Prepare(ctx context.Context, options Options) error {
	_, err := prepare(ctx, options)
	return err
}

func prepare(ctx context.Context, options Options) (p parts, err error) {
	if os.Geteuid() != 0 {
		return p, ErrNoRoot
	}
	p.checkout, err = findCheckout()
	if err != nil {
		return p, err
	}
	if dir := os.Getenv("LAB_K3S"); dir != "" {
		p.realK3s, err = mirror.ReadK3s(dir)
		if err != nil {
			return p, fmt.Errorf("reading $LAB_K3S: %w", err)
		}
	}
	p.current.source = p.checkout

	type target struct {
		executable *string
		tools.Program
	}
	targets := []target{
		{&p.k3s, tools.Program{Name: "k3s", Dir: "lab/cmd/k3s", Static: true}},
		{&p.standIn, tools.Program{Name: "standin", Dir: "lab/cmd/standin"}},
	}
	if !options.Bare {
		targets = append(targets,
			target{&p.current.program, productPrograms[0]},
			target{&p.current.plugin, productPrograms[1]},
			target{&p.current.cli, productPrograms[2]},
		)
	}
	err = tools.Together(ctx,
		func(ctx context.Context) (err error) {
			p.Tools, err = tools.Install(ctx, os.Stderr)
			return err
		},
		func(ctx context.Context) (err error) {
			// One after the other, so that the packages they share are compiled once.
			for _, t := range targets {
				t.Dir = filepath.Join(p.checkout, t.Dir)
				*t.executable, err = tools.Build(ctx, t.Program, os.Stderr)
				if err != nil {
					return err
				}
			}
			if options.Bare {
				return nil
			}
			// The real language host looks up every module of go.mod, and in the lab it cannot download.
			return tools.Run(ctx, nil, "go", "mod", "download", "-C", p.checkout)
		},
	)
	p.first = p.current
	if err == nil && options.Release != "" {
		p.first, err = buildRelease(ctx, p.checkout, options)
	}
	return p, err
}

// findCheckout searches the working directory and its parents, and then the parents of the executable.
func findCheckout() (string, error) {
	workDir, _ := os.Getwd()
	executable, _ := os.Executable()
	for _, dir := range []string{workDir, executable} {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if exists(filepath.Join(dir, "Pulumi.yaml")) && exists(filepath.Join(dir, "lab", "go.mod")) {
				return dir, nil
			}
		}
	}
	return "", errors.New("no checkout of proxk3s is here: run the lab from inside one")
}
