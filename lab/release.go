package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// releases maps each release that a lab can start with to its commit.
var releases = map[string]string{"0.1.0": "0874adb4fa75350bbbff2d3a5b75309a63885c1d"}

// IsRelease says whether a lab can start with this version.
func IsRelease(version string) bool { return releases[version] != "" }

// product is one version of proxk3s.
type product struct {
	// source is the root directory of its source code.
	source               string
	program, plugin, cli string
}

var productPrograms = []tools.Program{
	{Name: "program", Dir: "."},
	{Name: "pulumi-resource-proxk3s", Dir: "provider/cmd/pulumi-resource-proxk3s"},
	{Name: "proxk3s", Dir: "provider/cmd/proxk3s"},
}

func buildRelease(ctx context.Context, checkout string, options Options) (product, error) {
	if !IsRelease(options.Release) {
		return product{}, fmt.Errorf("the lab knows no release %q: add its commit to lab/release.go", options.Release)
	}
	commit := releases[options.Release]
	dir, err := tools.Release(ctx, checkout, commit, productPrograms, os.Stderr)
	if err != nil {
		return product{}, fmt.Errorf("building proxk3s %s from commit %.7s: %w", options.Release, commit, err)
	}
	executable := func(i int) string { return filepath.Join(dir, "bin", productPrograms[i].Name) }
	return product{source: dir, program: executable(0), plugin: executable(1), cli: executable(2)}, nil
}

// Upgrade makes later commands run the checkout's code instead of Options.Release.
func (l *Lab) Upgrade() error { return l.use(l.parts.current) }

// Downgrade undoes Upgrade.
func (l *Lab) Downgrade() error { return l.use(l.parts.first) }

func (l *Lab) use(p product) error {
	project, err := os.ReadFile(filepath.Join(p.source, "Pulumi.yaml"))
	if err == nil && !l.options.FromSource {
		project, err = p.usePrebuilt(project)
	}
	if err != nil {
		return fmt.Errorf("reading Pulumi.yaml: %w", err)
	}
	link := filepath.Join(l.Bin(), "proxk3s")
	return errors.Join(
		os.WriteFile(filepath.Join(l.Dir, "Pulumi.yaml"), project, 0o644),
		os.RemoveAll(link),
		os.Symlink(p.cli, link),
	)
}
