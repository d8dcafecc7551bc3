package main

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// TestMain can run the test binary as the lab command.
func TestMain(m *testing.M) {
	if os.Getenv("LAB_TEST_MAIN") != "" {
		main()
	}
	os.Exit(m.Run())
}

func labRun(t *testing.T, script string) *exec.Cmd {
	lab.RequireRoot(t)
	cmd := exec.Command(os.Args[0], "run", "--bare", "--", "sh", "-c", script)
	cmd.Env = append(os.Environ(), "LAB_TEST_MAIN=1")
	return cmd
}

func TestRunPassesInputOutputAndExitCode(t *testing.T) {
	cmd := labRun(t, "cat; exit 7")
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader("hello"), &stderr
	stdout, _ := cmd.Output()
	require.Equal(t, 7, cmd.ProcessState.ExitCode(), &stderr)
	require.Equal(t, "hello", string(stdout))
	require.Contains(t, stderr.String(), "stand-in")
}

func TestRunCleansUpAfterASignal(t *testing.T) {
	cmd := labRun(t, `trap "" TERM; sleep 1000 & echo "$PWD" $!; wait`)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	dir, pid, _ := strings.Cut(strings.TrimSpace(line), " ")
	require.DirExists(t, dir)

	require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
	require.Error(t, cmd.Wait())
	require.Equal(t, 130, cmd.ProcessState.ExitCode())
	require.NoDirExists(t, dir)
	command, _ := os.ReadFile("/proc/" + pid + "/cmdline")
	require.Empty(t, string(command))
}
