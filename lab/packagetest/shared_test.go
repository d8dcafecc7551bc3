package packagetest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// testSharedTemplate runs all that clones the template of examples/environments.
func testSharedTemplate(t *testing.T, bin string) {
	p := newProject(t, lab.Options{})
	for _, stack := range []string{"templates", "staging", "production"} {
		file, err := os.ReadFile(filepath.Join(checkout, "examples/environments", "Pulumi."+stack+".yaml"))
		require.NoError(t, err)
		require.NoError(t, p.AddStack(t.Context(), stack, toLab.Replace(string(file))))
	}
	p.run("pulumi", "up", "--yes", "--skip-preview", "--stack", "templates")

	step := func(name string, test func(*project)) {
		t.Run(name, func(t *testing.T) {
			own := *p
			own.t = t
			test(&own)
			require.True(t, p.hasVM(9000), "the template is gone")
		})
	}
	step("environments and workload", testEnvironments)
	p.installPlugin() // Until here the checkout's Pulumi.yaml found it.
	step("job", func(p *project) { testJob(p, filepath.Join(bin, "automation")) })
	step("cancelled job", func(p *project) { testCancelledJob(p, filepath.Join(bin, "automation")) })
	step("two stacks at once", func(p *project) { testPair(p, filepath.Join(bin, "pair")) })
}

func testEnvironments(p *project) {
	p.run("pulumi", "up", "--yes", "--skip-preview", "--stack", "staging")
	require.Contains(p.t, p.run("pulumi", "preview", "--stack", "production"), "production-server-1")

	workload := p.t.TempDir()
	copyForLab(p.t, "examples/workload", workload)
	require.Contains(p.t, p.run(filepath.Join(workload, "deploy.sh"), "--stack", "staging"), "successfully rolled out")
	p.run("pulumi", "destroy", "--yes", "--skip-preview", "--stack", "staging")
}

func testJob(p *project, program string) {
	p.env = append(p.env, "PROXMOX_VE_API_TOKEN="+p.Token)
	output := p.run(program, "ci-1", "kubectl", "get", "nodes")
	require.Contains(p.t, output, "VirtualMachine", "progress is streamed")
	require.Regexp(p.t, `ci-1-server-1 +Ready`, output)
	require.False(p.t, p.hasVM(181))
	require.NotContains(p.t, p.run("pulumi", "stack", "ls"), "ci-1")
}

func testCancelledJob(p *project, program string) {
	p.env = append(p.env, "PROXMOX_VE_API_TOKEN="+p.Token)
	var output strings.Builder
	job := p.command(program, "ci-2", "echo", "the command ran")
	job.Stdout, job.Stderr = &output, &output
	require.NoError(p.t, job.Start())
	require.Eventually(p.t, func() bool { return p.hasVM(181) }, 3*time.Minute, 50*time.Millisecond)
	require.NoError(p.t, job.Process.Signal(syscall.SIGTERM))

	require.Error(p.t, job.Wait())
	require.NotContains(p.t, output.String(), "the command ran")
	require.False(p.t, p.hasVM(181), output.String())
	require.NotContains(p.t, p.run("pulumi", "stack", "ls"), "ci-2", output.String())
}

func testPair(p *project, program string) {
	// The workspaces' variables must win, in the program as in the plugins.
	p.env = append(p.env, "PROXMOX_VE_API_TOKEN=nobody@pve!none=wrong")
	var stderr strings.Builder
	pair := p.command(program)
	pair.Stderr = &stderr
	stdout, err := pair.Output()
	require.NoError(p.t, err, stderr.String())

	type node struct{ VMID int }
	var outputs []struct {
		Kubeconfig    string
		Nodes         map[string]node
		TemplateVMIDs map[string]int
	}
	require.NoError(p.t, json.Unmarshal(stdout, &outputs))
	for i, name := range []string{"left", "right"} {
		require.Equal(p.t, map[string]node{name + "-server-1": {191 + i}}, outputs[i].Nodes)
		require.Equal(p.t, map[string]int{"ubuntu": 9000}, outputs[i].TemplateVMIDs)
		require.Contains(p.t, outputs[i].Kubeconfig, "current-context: "+name)
		require.False(p.t, p.hasVM(191+i))
	}
}
