package project

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseStateUnwrapsSecretsAndSkipsDeletedResources(t *testing.T) {
	const secretMark = `"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270"`
	state, err := parseState([]byte(`{"deployment": {"resources": [
		{"urn": "a", "outputs": {"got": [{` + secretMark + `, "plaintext": "{\"key\": \"k\"}"}], "plaintext": "1"}},
		{"urn": "a", "delete": true, "outputs": {"got": "old"}}]}}`))
	require.NoError(t, err)
	require.Equal(t, map[string]any{"got": []any{map[string]any{"key": "k"}}, "plaintext": "1"}, state["a"].Outputs)
}

func TestPulumiIsNotRunWithoutABackend(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for name, value := range map[string]string{
		"PULUMI_HOME": dir, "PULUMI_CREDENTIALS_PATH": dir, "PULUMI_BACKEND_URL": "",
		"PULUMI_ACCESS_TOKEN": "", "PATH": "",
	} {
		t.Setenv(name, value)
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "Pulumi.yaml"), []byte("{name: k3s, runtime: go}"), 0o644))
	proj, err := Find()
	require.NoError(t, err)
	_, err = proj.Config(t.Context(), "")
	require.ErrorContains(t, err, "no Pulumi backend")

	require.ErrorContains(t, proj.Create(t.Context(), "home", []byte("config:"), "token"), "pulumi is not on PATH")
	require.Empty(t, proj.Stacks())
}
