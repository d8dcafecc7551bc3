package compattest

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

type object = map[string]any

// recordStack brings a shipped stack up, and saves in dir all that a preview of it needs.
func recordStack(t *testing.T, shipped, dir string) {
	file := moveToLab(t, read(t, shipped))
	s := newRecording(t, dir, file)
	if s.onLibvirt {
		s.upOnLibvirt(dir)
	} else {
		s.upOnProxmox(dir)
	}
	write(t, filepath.Join(dir, stackFile), file)
	s.saveState(dir)
}

// newRecording empties dir. A version that has been released is recorded with its own code.
func newRecording(t *testing.T, dir string, file []byte) *stack {
	var options lab.Options
	if lab.IsRelease(releaseOf(dir)) {
		options.Release = releaseOf(dir)
	}
	s := newStack(t, options, filepath.Base(dir), file)
	require.NoError(t, os.RemoveAll(dir))
	return s
}

func (s *stack) saveState(dir string) {
	write(s.T, filepath.Join(dir, stateFile), pack(s.T, s.pulumi(nil, "stack", "export")))
}

func (s *stack) up() { s.pulumi(nil, "up", "--yes", "--skip-preview", "--suppress-outputs") }

// moveToLab changes the addresses and mirrors of a stack file to those of the lab, and nothing else.
func moveToLab(t *testing.T, shipped []byte) []byte {
	moved := strings.NewReplacer(
		"192.168.1.", "10.99.0.", "qemu:///system", savedURI,
		"pve1.home.arpa", "10.99.0.11", "pve2.home.arpa", "10.99.0.12", "pve3.home.arpa", "10.99.0.13",
	).Replace(string(shipped))
	var file struct{ Config map[string]object }
	require.NoError(t, yaml.Unmarshal([]byte(moved), &file))
	file.Config["k3s:cluster"]["mirror"] = lab.MirrorURL + "/k3s"
	for _, each := range file.Config["k3s:templates"] {
		template := each.(object)
		template["mirror"] = lab.MirrorURL + "/ubuntu"
		if baked, has := template["k3s"].(object); has {
			baked["mirror"] = lab.MirrorURL + "/k3s"
		}
	}
	text, err := yaml.Marshal(file)
	require.NoError(t, err)
	return text
}

// pack compresses a state, without the paths of the machine that made it.
func pack(t *testing.T, exported []byte) []byte {
	var state object
	require.NoError(t, json.Unmarshal(exported, &state))
	for _, resource := range state["deployment"].(object)["resources"].([]any) {
		delete(resource.(object), "sourcePosition")
		delete(resource.(object), "stackTrace")
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	require.NoError(t, json.NewEncoder(w).Encode(state))
	require.NoError(t, w.Close())
	return packed.Bytes()
}
