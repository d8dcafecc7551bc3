package k3s

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// group runs the components that K3s has in one process: when one ends, all do.
type group struct {
	fail context.CancelCauseFunc
	// versionFlag, if set, makes a Kubernetes component report K3s's version.
	versionFlag string
	// cleanups run in reverse order when the group ends.
	cleanups []func()
}

// supervise starts a server or an agent, and runs until it is stopped or a component fails.
func supervise(
	ctx context.Context, flags flagSet, args []string, start func(context.Context, *group, config) error,
) error {
	c, _, err := flags.load(args)
	if err != nil {
		return err
	}
	logf("info", "Starting k3s %s (%s)", version(), commit())
	for _, name := range unsimulatedFlags {
		if value := c.get(name); value != "" && value != "false" {
			return notSimulated("--" + name)
		}
	}
	ctx, fail := context.WithCancelCause(ctx)
	g := &group{fail: fail}
	// Kubernetes lets only the suffix of its version be overridden.
	actual, err := run(ctx, binDir+"kubelet", "--version")
	if release, _, _ := strings.Cut(version(), "+"); actual == "Kubernetes "+release {
		g.versionFlag = version()
	}
	if err == nil {
		err = start(ctx, g, c)
	}
	if err != nil {
		fail(err)
	}
	<-ctx.Done()
	for _, cleanup := range slices.Backward(g.cleanups) {
		cleanup()
	}
	return context.Cause(ctx)
}

// startKubernetes starts a Kubernetes component.
func (g *group) startKubernetes(name string, flags map[string]string, overrides ...string) {
	flags["version"] = g.versionFlag
	args := commandLine(flags, overrides...)
	logf("info", "Running %s %s", name, strings.Join(args, " "))
	g.start(exec.Command(binDir+name, args...), syscall.SIGKILL, nil)
}

// start runs cmd until the group ends and sends it the stop signal. If cmd ends first, the group
// fails, with the reason that explain finds in the end of its output, or else with its last message.
func (g *group) start(cmd *exec.Cmd, stop syscall.Signal, explain func(output string) error) {
	var output tail
	if cmd.Stderr == nil {
		cmd.Stderr = io.MultiWriter(&output, os.Stderr)
	}
	// Memory is plentiful and CPU is not. Only k3s itself may tell systemd that it is ready.
	cmd.Env = append(os.Environ(), "GOGC=400", "NOTIFY_SOCKET=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second

	started, done := make(chan error), make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // Pdeathsig is sent when the parent thread ends, not the process.
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		_ = cmd.Wait()
		if explain != nil {
			err = explain(output.String())
		}
		if err == nil {
			err = fmt.Errorf("%s exited: %s: %s", filepath.Base(cmd.Path), cmd.ProcessState, output.lastMessage())
		}
		g.fail(err)
	}()
	if err := <-started; err != nil {
		g.fail(err)
		return
	}
	g.cleanups = append(g.cleanups, func() {
		_ = cmd.Process.Signal(stop)
		defer time.AfterFunc(3*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		<-done
	})
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-256<<10):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(bytes.TrimSpace(t.data))
}

// lastMessage returns the last line, or several if the later ones are indented.
func (t *tail) lastMessage() string {
	s := strings.NewReplacer("\n\t", " ", "\n ", " ").Replace(t.String())
	return s[strings.LastIndexByte(s, '\n')+1:]
}

// notifyReady lets `systemctl start` return.
func notifyReady() error {
	socket := os.Getenv("NOTIFY_SOCKET")
	if socket == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", socket)
	if err != nil {
		return err
	}
	_, err = io.WriteString(conn, "READY=1\n")
	return errors.Join(err, conn.Close())
}
