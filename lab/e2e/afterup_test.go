//go:build soak

package e2e

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// useExample makes the lab's project run an example, in which only the addresses are changed.
func (s stack) useExample(folder string) {
	source, scratch := filepath.Join(folder, "main.go"), s.TempDir()
	text, err := os.ReadFile(source)
	require.NoError(s, err)
	moved := strings.NewReplacer(
		"192.168.1.", "10.99.0.",
		"https://cloud-images.ubuntu.com", lab.MirrorURL+"/ubuntu",
	).Replace(string(text))
	overlay, err := json.Marshal(object{"Replace": object{source: filepath.Join(scratch, "main.go")}})
	require.NoError(s, err)
	require.NoError(s, os.WriteFile(filepath.Join(scratch, "main.go"), []byte(moved), 0o644))
	require.NoError(s, os.WriteFile(filepath.Join(scratch, "overlay"), overlay, 0o644))
	program := filepath.Join(scratch, "program")
	require.NoError(s,
		tools.Run(s.Context(), nil, "go", "build", "-C", folder, "-overlay", filepath.Join(scratch, "overlay"),
			"-ldflags=-s -w", "-o", program))

	file, project := filepath.Join(s.Dir, "Pulumi.yaml"), object{}
	text, err = os.ReadFile(file)
	require.NoError(s, err)
	require.NoError(s, yaml.Unmarshal(text, &project))
	project["runtime"] = object{"name": "go", "options": object{"binary": program}}
	text, err = yaml.Marshal(project)
	require.NoError(s, err)
	require.NoError(s, os.WriteFile(file, text, 0o644))
}

func TestPlaybookAfterUp(t *testing.T) {
	const web = 171
	s := newStack(t, nil)
	example, err := filepath.Abs("../../examples/ansible/after-up")
	require.NoError(t, err)
	s.useExample(example)
	s.setSecret("apiToken", s.Token)
	playbook, err := os.ReadFile(filepath.Join(example, "playbook.yml"))
	require.NoError(t, err)
	s.file("playbook.yml", playbook)
	s = s.with("SSL_CERT_FILE=" + filepath.Join(s.Dir, s.file("ca.pem", s.PVE.CACert())))
	initial := s.PVE.Snapshot()

	// greeting runs up. It returns what the playbook wrote, if the playbook ran, and then clears it.
	greeting := func() string {
		s.ansible(append([]string{"pulumi"}, up...)...)
		return strings.TrimSpace(s.shell(web, "cat /etc/motd; : >/etc/motd"))
	}
	s.says(s.pulumi("preview"), "web: create VM 171 on pve1", "command:local:Command")
	require.Equal(t, "Welcome to web", greeting())
	require.Empty(t, greeting(), "the playbook ran with nothing changed")
	s.requireNoChanges()
	require.NotContains(t, s.pulumi("stack", "export"), "PRIVATE KEY")

	s.file("playbook.yml", bytes.Replace(playbook, []byte("Welcome"), []byte("Welcome back"), 1))
	require.Equal(t, "Welcome back to web", greeting())
	s.edit(edits{"rebuild": 1})
	require.Equal(t, "Welcome back to web", greeting())

	s.pulumi(destroy...)
	require.Equal(t, initial, s.PVE.Snapshot())
}
