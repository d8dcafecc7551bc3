package compattest

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// The files of a saved stack, beside those of its platform.
const (
	stackFile = "stack.yaml"
	stateFile = "state.json.gz"
)

// passphrase guards nothing: the keys in a saved state are those of a lab that is gone.
const passphrase = "saved"

func TestSavedStatesTouchNoNode(t *testing.T) {
	lab.RequireRoot(t)
	shipped, _ := filepath.Glob(checkout + "stacks/Pulumi.*.yaml")
	require.NotEmpty(t, shipped)
	for _, path := range shipped {
		name := strings.Split(filepath.Base(path), ".")[1]
		t.Run(name, func(t *testing.T) {
			if *record {
				t.Run("record", func(t *testing.T) { recordStack(t, path, filepath.Join(currentRelease(t), name)) })
			}
			for _, dir := range saved(t, name) {
				t.Run(filepath.Base(filepath.Dir(dir)), func(t *testing.T) { previewSaved(t, dir) })
			}
		})
	}
}

func previewSaved(t *testing.T, dir string) {
	s := newStack(t, filepath.Base(dir), read(t, filepath.Join(dir, stackFile)))
	if s.onLibvirt {
		s.restoreDomains(dir)
	} else {
		s.restoreVMs(dir)
	}
	s.importState(filepath.Join(dir, stateFile))

	// No guest is there. Without a route, a connection to one fails at once, while the lab's own addresses still answer.
	_, err := s.Output(s.Context(), "ip", "route", "flush", "table", "main")
	require.NoError(t, err)

	require.Empty(t, s.preview().harms(filepath.Base(filepath.Dir(dir))))
}

func (s *stack) importState(path string) {
	unpacked, err := gzip.NewReader(bytes.NewReader(read(s.T, path)))
	require.NoError(s, err)
	var state object
	require.NoError(s, json.NewDecoder(unpacked).Decode(&state))
	if s.StandsIn("proxmoxve") {
		dropDefaults(state)
	}
	text, err := json.Marshal(state)
	require.NoError(s, err)
	s.pulumi(bytes.NewReader(text), "stack", "import")
}

// dropDefaults takes out the inputs that the real plugin has filled in, since its stand-in refuses those that it does not model.
func dropDefaults(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropDefaults(item)
		}
	case object:
		filled, _ := value["__defaults"].([]any)
		for _, key := range append(filled, "__defaults") {
			delete(value, key.(string))
		}
		for _, entry := range value {
			dropDefaults(entry)
		}
	}
}

// stack is an empty stack, in a lab of its own.
type stack struct {
	*testing.T
	*lab.Lab
	name      string
	onLibvirt bool
	env       []string
}

func newStack(t *testing.T, name string, file []byte) *stack {
	s := &stack{T: t, Lab: lab.StartTest(t, lab.Options{}), name: name, onLibvirt: bytes.Contains(file, []byte("k3s:libvirt"))}
	s.env = []string{"PULUMI_BACKEND_URL=file://" + t.TempDir(), "PULUMI_CONFIG_PASSPHRASE=" + passphrase, "GOGC=400"}
	write(t, s.StackFile(name), file)
	s.pulumi(nil, "stack", "init")
	if !s.onLibvirt {
		s.pulumi(strings.NewReader(s.Token), "config", "set", "--secret", "--path", "proxmox.apiToken")
		s.pulumi(bytes.NewReader(s.PVE.CACert()), "config", "set", "--plaintext", "--path", "proxmox.caCert")
	}
	return s
}

func (s *stack) pulumi(stdin io.Reader, args ...string) []byte {
	s.Helper()
	command := s.Command(s.Context(), "pulumi", append(args, "--stack", s.name, "--non-interactive")...)
	var stderr strings.Builder
	command.Env, command.Stdin, command.Stderr = append(command.Env, s.env...), stdin, &stderr
	stdout, err := command.Output()
	require.NoError(s, err, "pulumi %s:\n%s%s", args[0], stdout, &stderr)
	return stdout
}
