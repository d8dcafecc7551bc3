// These tests drive the plugins through the real engine. They use the stand-ins, unless the folder $LAB_PLUGINS holds
// the real plugin. So the same tests check that both behave alike.
package plugins_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// bin holds the stand-ins and the program from testdata.
var bin string

var pulumiCLI string

func TestMain(m *testing.M) {
	var err error
	pulumiCLI, err = tools.Pulumi(context.Background(), os.Stderr)
	if err != nil {
		log.Fatal(err)
	}
	bin, err = os.MkdirTemp("", "plugins")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", bin, "../cmd/standin", "./testdata/program")
	if out, err := build.CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	for _, name := range []string{"language-go", "resource-command", "resource-proxmoxve", "resource-random"} {
		if err := os.Symlink("standin", filepath.Join(bin, "pulumi-"+name)); err != nil {
			log.Panic(err)
		}
	}
	m.Run()
}

type object = map[string]any

// declaration is a resource for testdata/program to register.
type declaration struct {
	Type, Name, Trigger             string
	Properties                      object
	IgnoreChanges, ReplaceOnChanges []string
	DeleteFirst, Retain             bool
}

func secret(value any) object   { return object{"$secret": value} }
func output(path string) object { return object{"$output": path} }

// stack is a project and its one stack, in a folder of their own.
type stack struct {
	t         *testing.T
	dir       string
	path      string
	env       []string
	resources []*declaration
}

func newStack(t *testing.T, resources ...*declaration) *stack {
	s := &stack{t: t, dir: t.TempDir(), path: bin, resources: resources}
	if dir := os.Getenv("LAB_PLUGINS"); dir != "" {
		s.path = dir + ":" + bin
	}
	s.write("Pulumi.yaml", fmt.Sprintf("{name: test, runtime: {name: go, options: {binary: %s/program}}}", bin))
	s.run("stack", "init", "test")
	return s
}

// standInsOnly is for tests of what the stand-ins refuse and the real plugins do not.
func (s *stack) standInsOnly() *stack {
	s.path = bin
	return s
}

func (s *stack) write(name, text string) {
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, []byte(text), 0o600))
}

func (s *stack) command(args ...string) *exec.Cmd {
	resources, err := json.Marshal(s.resources)
	require.NoError(s.t, err)
	s.write("resources.json", string(resources))

	cmd := exec.Command(pulumiCLI, append(args, "--non-interactive", "--color=never")...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(),
		"PATH="+s.path+":"+os.Getenv("PATH"), "SSH_AUTH_SOCK=", "TMPDIR="+s.t.TempDir(),
		"PULUMI_HOME="+filepath.Join(s.dir, "home"), "PULUMI_BACKEND_URL=file://"+s.dir,
		"PULUMI_CONFIG_PASSPHRASE=test",
		"PULUMI_SKIP_UPDATE_CHECK=true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true",
		"PULUMI_SKIP_CONFIRMATIONS=true")
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

// run returns all that a successful command printed.
func (s *stack) run(args ...string) string {
	s.t.Helper()
	out, err := s.command(args...).CombinedOutput()
	require.NoError(s.t, err, "pulumi %s\n%s", args, out)
	return string(out)
}

// fail returns all that a failing command printed.
func (s *stack) fail(args ...string) string {
	s.t.Helper()
	out, err := s.command(args...).CombinedOutput()
	require.Error(s.t, err, "pulumi %s\n%s", args, out)
	return string(out)
}

func (s *stack) up() string       { s.t.Helper(); return s.run("up", "--skip-preview") }
func (s *stack) failedUp() string { s.t.Helper(); return s.fail("up", "--skip-preview") }
func (s *stack) refresh()         { s.t.Helper(); s.run("refresh", "--skip-preview") }
func (s *stack) destroy()         { s.t.Helper(); s.run("destroy", "--skip-preview") }

func (s *stack) decode(into any, args ...string) {
	s.t.Helper()
	out, err := s.command(args...).Output()
	require.NoError(s.t, err, "pulumi %s\n%s", args, out)
	require.NoError(s.t, json.Unmarshal(out, into))
}

func nameOf(urn string) string { return urn[strings.LastIndex(urn, "::")+2:] }

// plan lists the steps that an up would take, such as "update vm".
func (s *stack) plan() (steps []string) {
	s.t.Helper()
	var preview struct{ Steps []struct{ Op, URN string } }
	s.decode(&preview, "preview", "--json", "--show-replacement-steps")
	for _, step := range preview.Steps {
		if step.Op != "same" && step.Op != "replace" && !strings.Contains(step.URN, "::pulumi:") {
			steps = append(steps, step.Op+" "+nameOf(step.URN))
		}
	}
	return steps
}

type recorded struct {
	URN, ID         string
	Inputs, Outputs object
}

// state returns the resources by name. A secret is an object that holds its JSON under "plaintext".
func (s *stack) state() map[string]recorded {
	s.t.Helper()
	var export struct {
		Deployment struct{ Resources []recorded }
	}
	s.decode(&export, "stack", "export", "--show-secrets")
	byName := map[string]recorded{}
	for _, r := range export.Deployment.Resources {
		byName[nameOf(r.URN)] = r
	}
	return byName
}

// reveal returns the value of a secret from state.
func reveal(t *testing.T, value any) (plain any) {
	t.Helper()
	require.IsType(t, object{}, value, "not a secret")
	require.Contains(t, value, "plaintext", "not a secret")
	require.NoError(t, json.Unmarshal([]byte(value.(object)["plaintext"].(string)), &plain))
	return plain
}
