package packagetest

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

var checkout, _ = filepath.Abs("../..")

// toLab makes the only changes to an example: addresses, versions and the number of servers.
var toLab = strings.NewReplacer(
	"192.168.1.", "10.99.0.",
	"https://cloud-images.ubuntu.com", lab.MirrorURL+"/ubuntu",
	"https://github.com/k3s-io/k3s/releases/download", lab.MirrorURL+"/k3s",
	"v1.36.4+k3s1", "v1.34.3+k3s1",
	"busybox:1.37", "busybox:lab",
	"ount: 3", "ount: 1",
)

// copyForLab copies a folder of the checkout.
func copyForLab(t *testing.T, from, to string) {
	t.Helper()
	source := os.DirFS(filepath.Join(checkout, from))
	require.NoError(t, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "node_modules" || name == "bin":
			return fs.SkipDir
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, name), 0o755)
		}
		text, err := fs.ReadFile(source, name)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(to, name), []byte(toLab.Replace(string(text))), 0o755)
	}))
}

// outside runs a program outside the lab, where package registries are reachable.
func outside(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(t, err, "%s %v:\n%s%s", name, args, stdout, &stderr)
	return strings.TrimSpace(string(stdout))
}

func version(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, "provider/cmd/pulumi-resource-proxk3s/schema.json"))
	require.NoError(t, err)
	var schema struct{ Version string }
	require.NoError(t, json.Unmarshal(text, &schema))
	return schema.Version
}

// project is a user's folder in a lab, on a machine that trusts the lab's Proxmox.
type project struct {
	*lab.Lab
	t        *testing.T
	dir      string
	trustDir string
	env      []string
}

func newProject(t *testing.T, options lab.Options) *project {
	t.Helper()
	l := lab.StartTest(t, options)
	p := &project{Lab: l, t: t, dir: l.Dir, trustDir: t.TempDir()}
	p.env = []string{"SSL_CERT_DIR=" + p.trustDir}
	p.trust("proxmox.pem", l.PVE.CACert())
	return p
}

// in returns a copy of the project for a subtest.
func (p *project) in(t *testing.T) *project {
	own := *p
	own.t, own.env = t, slices.Clone(p.env)
	return &own
}

// another makes an empty project in the same lab, with a backend of its own.
func (p *project) another(t *testing.T) *project {
	other := p.in(t)
	other.dir, other.env = t.TempDir(), append(other.env, "PULUMI_BACKEND_URL=file://"+t.TempDir())
	return other
}

func (p *project) trust(name string, certificate []byte) {
	require.NoError(p.t, os.WriteFile(filepath.Join(p.trustDir, name), certificate, 0o644))
}

func (p *project) command(name string, args ...string) *exec.Cmd {
	cmd := p.Command(p.t.Context(), name, args...)
	cmd.Dir, cmd.Env = p.dir, append(cmd.Env, p.env...)
	return cmd
}

// run runs a program, and returns all that it printed.
func (p *project) run(name string, args ...string) string {
	p.t.Helper()
	output, err := p.command(name, args...).CombinedOutput()
	require.NoError(p.t, err, "%s %v:\n%s", name, args, output)
	return string(output)
}

func (p *project) decode(target any, args ...string) {
	p.t.Helper()
	output, err := p.command("pulumi", args...).Output()
	require.NoError(p.t, err, "pulumi %v:\n%s", args, output)
	require.NoError(p.t, json.Unmarshal(output, target))
}

// installPlugin puts the checkout's plugin where Pulumi keeps those that it has downloaded.
func (p *project) installPlugin() {
	p.t.Helper()
	const name = "pulumi-resource-proxk3s"
	plugin, err := tools.Build(p.t.Context(), tools.Program{
		Name: name, Dir: filepath.Join(checkout, "provider/cmd", name),
	}, os.Stderr)
	require.NoError(p.t, err)
	p.run("pulumi", "plugin", "install", "resource", "proxk3s", version(p.t), "--file", plugin)
}

// runBinary makes the project run a Go program that is already compiled.
func (p *project) runBinary(program string) {
	text := "name: example\nruntime: {name: go, options: {binary: " + program + "}}\n"
	require.NoError(p.t, os.WriteFile(filepath.Join(p.dir, "Pulumi.yaml"), []byte(text), 0o644))
}

// requirePlanned checks the preview of an example.
func (p *project) requirePlanned(preview string) {
	p.t.Helper()
	require.Regexp(p.t, `\+ +proxk3s:index:UbuntuTemplate`, preview)
	require.Regexp(p.t, `\+ .*VirtualMachine.*home-server-1`, preview)
}

func (p *project) initStack() {
	p.t.Helper()
	p.run("pulumi", "stack", "init", "test")
	set := p.command("pulumi", "config", "set", "--secret", "apiToken")
	set.Stdin = strings.NewReader(p.Token)
	require.NoError(p.t, set.Run())
}

// requireCluster checks the outputs of an example, and the cluster that they describe.
func (p *project) requireCluster() {
	p.t.Helper()
	var outputs struct {
		Kubeconfig string
		Nodes      json.RawMessage
	}
	p.decode(&outputs, "stack", "output", "--json")
	require.Equal(p.t, "[secret]", outputs.Kubeconfig)
	require.JSONEq(p.t,
		`{"home-server-1": {"role": "server", "pool": "server", "platform": "proxmox", "host": "pve1", "vmId": 151,
		"addresses": ["10.99.0.51"], "macAddresses": ["02:6B:88:D9:B8:E3"]}}`, string(outputs.Nodes))

	p.decode(&outputs, "stack", "output", "--json", "--show-secrets")
	require.NoError(p.t, os.WriteFile(p.Kubeconfig(), []byte(outputs.Kubeconfig), 0o600))
	require.Regexp(p.t, `home-server-1 +Ready`, p.run("kubectl", "get", "nodes"))
}

func (p *project) destroy() {
	p.t.Helper()
	p.run("pulumi", "destroy", "--yes", "--skip-preview")
	require.False(p.t, p.hasVM(151) || p.hasVM(9000), "destroy left a VM")
}

func (p *project) hasVM(id int) bool {
	_, found := p.PVE.VM(id)
	return found
}

type resource struct {
	URN, Type    string
	Inputs       map[string]any
	Dependencies []string
}

// resources returns the resources of one type in the stack's state.
func (p *project) resources(token string) (found []resource) {
	p.t.Helper()
	var state struct {
		Deployment struct{ Resources []resource }
	}
	p.decode(&state, "stack", "export")
	for _, each := range state.Deployment.Resources {
		if each.Type == token {
			found = append(found, each)
		}
	}
	require.NotEmpty(p.t, found, "the state has no %s", token)
	return found
}

// requirePinned checks that another machine would fetch the same plugin for each provider.
func (p *project) requirePinned(downloadURL string) {
	p.t.Helper()
	for _, provider := range p.resources("pulumi:providers:proxk3s") {
		require.Equal(p.t, version(p.t), provider.Inputs["version"], provider.URN)
		require.Equal(p.t, map[string]any{"pluginDownloadURL": downloadURL},
			provider.Inputs["__internal"], provider.URN)
	}
}
