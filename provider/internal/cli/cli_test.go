package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExitCodesAndMessages(t *testing.T) {
	lab, err := os.ReadFile("../../../stacks/Pulumi.lab.yaml")
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("stacks", 0o755))
	for name, text := range map[string]string{
		"Pulumi.yaml":            "{name: k3s, runtime: go, stackConfigDir: stacks}",
		"stacks/Pulumi.lab.yaml": string(lab),
		"stacks/Pulumi.bad.yaml": strings.Replace(string(lab), "count: 2", "count: two", 1),
		"stacks/Pulumi.long.yaml": strings.Replace(string(lab), "vmId: 9000",
			"vmId: 9000, scripts: "+strings.Repeat("a", 130<<10), 1),
	} {
		require.NoError(t, os.WriteFile(filepath.FromSlash(name), []byte(text), 0o644))
	}
	t.Setenv("PATH", "")
	t.Setenv("PULUMI_BACKEND_URL", "file://.")
	t.Setenv("PROXMOX_VE_ENDPOINT", "")
	for _, c := range []struct {
		line   string
		code   int
		output string
	}{
		{"check stacks/Pulumi.lab.yaml --json", 0, `"name": "lab-worker-2"`},
		{"check stacks/Pulumi.long.yaml", 0, "cannot start a program with more than 128"},
		{"check stacks/Pulumi.bad.yaml --json", 1, `"path": "cluster.pools.worker.count"`},
		{"status --jsno", 2, "see `proxk3s status --help`"},
		{"doctor", 2, "install the Pulumi CLI"},
		{"kubeconfig", 2, "add --merge"},
		{"init -s lab", 2, "exists, and was not touched"},
		{"init", 2, "give --endpoint"},
		{"ssh server-1 ls -l", 255, "install the Pulumi CLI"},
		{"__complete status --stack l", 0, "bad\nlab\nlong\n"},
		{"__complete ssh -s lab l", 0, "lab-server-1\nlab-worker-1\n"},
	} {
		var printed strings.Builder
		code := Run(t.Context(), strings.Fields(c.line), strings.NewReader(""), &printed, &printed)
		require.Contains(t, printed.String(), c.output, c.line)
		require.Equal(t, c.code, code, c.line)
	}
}

func TestPulumiDoesNotCompileWhatOnlyTheCommandNeeds(t *testing.T) {
	const module = "github.com/proxk3s/pulumi-proxk3s"
	imports, err := exec.Command("go", "list", "-deps", module, module+"/provider/cmd/pulumi-resource-proxk3s").Output()
	require.NoError(t, err)
	// These two packages are allowed: they are small, and split YAML documents as kubectl does.
	imports = regexp.MustCompile(`k8s\.io/apimachinery/pkg/util/(json|yaml)\n`).ReplaceAll(imports, nil)
	commandOnly := regexp.MustCompile(`(?m)^(k8s\.io|github\.com/minio|go\.etcd\.io)/.*`)
	require.Empty(t, commandOnly.FindAllString(string(imports), 3))
}
