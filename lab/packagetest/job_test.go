package packagetest

import (
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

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
