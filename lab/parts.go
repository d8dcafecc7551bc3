package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// ErrNoRoot is returned to users other than root.
var ErrNoRoot = errors.New(`the lab needs root, for namespaces, cgroups and mounts: run the command through sudo -E env "PATH=$PATH"`)

// parts says where everything is that a lab runs.
type parts struct {
	tools.Tools
	checkout string
	// The lab's own executables.
	k3s, standIn string
	// The product's executables.
	program, plugin, cli string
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
	if p.checkout, err = findCheckout(); err != nil {
		return p, err
	}
	progress := cmp.Or[io.Writer](options.Progress, os.Stderr)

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
			target{&p.program, tools.Program{Name: "program", Dir: "."}},
			target{&p.plugin, tools.Program{Name: "pulumi-resource-proxk3s", Dir: "provider/cmd/pulumi-resource-proxk3s"}},
			target{&p.cli, tools.Program{Name: "proxk3s", Dir: "provider/cmd/proxk3s"}},
		)
	}
	err = tools.Together(ctx,
		func(ctx context.Context) (err error) {
			p.Tools, err = tools.Install(ctx, progress)
			return err
		},
		func(ctx context.Context) (err error) {
			// One after the other, so that the packages they share are compiled once.
			for _, t := range targets {
				t.Dir = filepath.Join(p.checkout, t.Dir)
				if *t.executable, err = tools.Build(ctx, t.Program, progress); err != nil {
					return err
				}
			}
			return nil
		},
	)
	return p, err
}

// findCheckout looks above the working directory, and then above the executable.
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

// plugin is a Pulumi plugin that has a stand-in.
type plugin struct{ kind, name, version string }

var plugins = []plugin{
	{"language", "go", "3.277.0"},
	{"resource", "command", "1.2.1"},
	{"resource", "random", "4.21.4"},
	{"resource", "proxmoxve", "6.18.1"},
}

func (p plugin) executable() string { return "pulumi-" + p.kind + "-" + p.name }

// installedIn returns where Pulumi keeps the plugin, given its home directory.
func (p plugin) installedIn(home string) string {
	return filepath.Join(home, "plugins", fmt.Sprintf("%s-%s-v%s", p.kind, p.name, p.version), p.executable())
}

// find returns the real plugin if it is installed, and otherwise the stand-in.
func (p parts) find(plugin plugin) string {
	home, _ := os.UserHomeDir()
	cli, _ := filepath.EvalSymlinks(p.Pulumi)
	candidates := []string{
		filepath.Join(filepath.Dir(cli), plugin.executable()),
		plugin.executable(),
		plugin.installedIn(cmp.Or(os.Getenv("PULUMI_HOME"), filepath.Join(home, ".pulumi"))),
	}
	if dir := os.Getenv("LAB_PLUGINS"); dir != "" {
		dir, _ = filepath.Abs(dir)
		candidates = slices.Insert(candidates, 0, filepath.Join(dir, plugin.executable()))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return p.standIn
}

// Banner says which parts of the lab are real, and which are stand-ins.
func (l *Lab) Banner() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(part, nature string) { fmt.Fprintf(table, "  %s\t%s\n", part, nature) }

	text.WriteString("proxk3s lab, in a private network with no route out\n")
	row("Pulumi CLI and engine", "real")
	for _, plugin := range plugins {
		if path := l.parts.find(plugin); path != l.parts.standIn {
			row(plugin.executable(), "real: "+path)
		} else {
			row(plugin.executable(), "stand-in")
		}
	}
	row("Proxmox VE "+l.options.PVEVersion, "stand-in: a simulator of its API")
	row("Ubuntu VMs", "stand-in: Debian containers with real systemd, cloud-init and sshd")
	row("k3s", "stand-in: keeps K3s's rules, and starts the parts below")
	row("Kubernetes "+tools.KubernetesVersion+", etcd, containerd", "real")
	table.Flush()
	return text.String()
}
