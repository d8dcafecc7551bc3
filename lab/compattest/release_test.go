package compattest

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var record = flag.Bool("record", false, "first write testdata/<version> for the version of this checkout")

const (
	checkout      = "../../"
	packageSchema = checkout + "provider/cmd/pulumi-resource-proxk3s/schema.json"
	stackSchema   = checkout + "stacks/schema.json"
)

// currentRelease is the folder of the checkout's version.
func currentRelease(t *testing.T) string {
	var schema struct{ Version string }
	require.NoError(t, json.Unmarshal(read(t, packageSchema), &schema))
	if *record {
		tagged := exec.Command("git", "rev-parse", "--verify", "refs/tags/v"+schema.Version).Run() == nil
		require.False(t, tagged,
			"%s is released, and its record must stay; raise provider.Version, and run `make generate`", schema.Version)
	}
	return filepath.Join("testdata", schema.Version)
}

// saved lists the file or folder with this name in every release. It requires one for the checkout's version.
func saved(t *testing.T, name string) []string {
	paths, _ := filepath.Glob(filepath.Join("testdata", "*", name))
	require.Contains(t, paths, filepath.Join(currentRelease(t), name),
		"record this version, as docs/package.md says under releasing")
	return paths
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, content, 0o644))
}
