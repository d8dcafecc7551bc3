// Package sshtest gives tests a machine to run the real scripts on. The machine is an empty root file system in its own
// namespaces, with an SSH server on loopback.
package sshtest

import (
	"bufio"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

//go:embed machine.sh
var machineScript string

// Machine is a test machine. It has a fake systemctl, no network, and only the processes that the test starts.
type Machine struct {
	// Login logs in as root with a key. The constant Password works too.
	Login ssh.Host
	// Passwords counts the passwords that were sent to the machine.
	Passwords atomic.Int32

	t    *testing.T
	init string
}

// New starts a machine that lasts as long as the test. It skips the test if that does not run as root.
func New(t *testing.T) *Machine {
	t.Helper()
	if os.Geteuid() != 0 || exec.Command("unshare", "--mount", "--pid", "--net", "--fork", "true").Run() != nil {
		t.Skip("it needs root on Linux, for namespaces")
	}
	holder := exec.Command("unshare", "--mount", "--pid", "--net", "--kill-child", "sh", "-c", machineScript,
		"machine.sh", t.TempDir())
	holder.Stderr = os.Stderr
	alive, err := holder.StdinPipe()
	require.NoError(t, err)
	output, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	t.Cleanup(func() {
		_ = alive.Close()
		_ = holder.Wait()
	})
	line, _ := bufio.NewReader(output).ReadString('\n')
	require.Equal(t, "ready\n", line)
	child, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", holder.Process.Pid))
	require.NoError(t, err)
	m := &Machine{t: t, init: strings.TrimSpace(string(child))}
	m.serve()
	return m
}

// run gives each command its own process group, because KillAt kills a whole group.
func (m *Machine) run(line string, stdin io.Reader, stdout, stderr io.Writer) (status int) {
	command := exec.Command("nsenter", "--target", m.init, "--mount", "--pid", "--net", "--root", "--wd",
		"setsid", "--wait", "bash", "-c", line)
	command.Env = []string{"PATH=/fused:/usr/local/bin:/usr/sbin:/usr/bin"}
	command.Stdin, command.Stdout, command.Stderr = stdin, stdout, stderr
	_ = command.Run() // The exit status reports a failure.
	return command.ProcessState.ExitCode() & 0xff
}

// Sh runs a script on the machine and returns its output. The test fails if the script does.
func (m *Machine) Sh(script string) string {
	m.t.Helper()
	var output strings.Builder
	require.Zero(m.t, m.run("set -eu; PATH=${PATH#/fused:}; "+script, nil, &output, &output), "%s\n%s", script, &output)
	return strings.TrimSpace(output.String())
}

// Path returns the path at which the test's own process finds a file of the machine.
func (m *Machine) Path(file string) string { return "/proc/" + m.init + "/root" + file }

// KillAt calls do, and kills the script that makes the nth change to the machine. It says whether there was such a
// change.
func (m *Machine) KillAt(n int, do func()) (killed bool) {
	m.t.Helper()
	m.Sh("echo " + strconv.Itoa(n) + " >/fuse")
	do()
	return m.Sh("cat /fuse; rm /fuse") == "0"
}
