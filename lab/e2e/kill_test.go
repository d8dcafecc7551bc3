package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// stopMethod is a way to stop a run of Pulumi. Pulumi must be the leader of its own session.
type stopMethod struct {
	name string
	end  func(pulumi *os.Process) error
}

var (
	ctrlC = stopMethod{
		"Ctrl-C, which lets running steps finish", func(p *os.Process) error { return p.Signal(os.Interrupt) },
	}
	ctrlCTwice = stopMethod{"Ctrl-C twice, which does not", func(p *os.Process) error {
		time.AfterFunc(200*time.Millisecond, func() { _ = p.Signal(os.Interrupt) }) // The first may have been enough.
		return p.Signal(os.Interrupt)
	}}
	kill     = stopMethod{"kill -9, after which the plugins live on for a while", (*os.Process).Kill}
	powerCut = stopMethod{"a power cut", func(p *os.Process) error {
		err := p.Kill()
		// Each plugin has a process group of its own, but stays in the session.
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, _ := strconv.Atoi(entry.Name())
			if session, _ := unix.Getsid(pid); pid > 0 && session == p.Pid {
				_ = syscall.Kill(pid, syscall.SIGKILL) // It may be ending by itself.
			}
		}
		return err
	}}
	stopMethods = []stopMethod{ctrlC, ctrlCTwice, kill, powerCut}
)

// interruption says where and how a run is stopped. Its functions are called with each progress line of a resource.
type interruption struct {
	// at picks the line after which the delay begins.
	at    func(line string) bool
	delay time.Duration
	// last, if set, picks a line that stops the run at once. Without it, the run might finish during the delay.
	last   func(line string) bool
	method stopMethod
}

// nth returns a function that becomes true once the pattern's group has matched n different values.
func nth(n int, pattern string) func(line string) bool {
	compiled, seen := regexp.MustCompile(pattern), map[string]bool{}
	return func(line string) bool {
		if match := compiled.FindStringSubmatch(line); match != nil {
			seen[match[1]] = true
		}
		return len(seen) >= n
	}
}

// interruptedRun is the result of runInterrupted.
type interruptedRun struct {
	// reached reports whether Pulumi was still running when it was to be stopped.
	reached bool
	err     error
	output  string
}

var stepLine = regexp.MustCompile(`^ *[-+~]+ +(proxk3s|proxmoxve|command|random):`)

// runInterrupted runs Pulumi and stops it as c says. It then removes the stack's lock, as a user would.
func (s stack) runInterrupted(c interruption, args ...string) (run interruptedRun) {
	command := s.Command(s.Context(), "pulumi",
		slices.Concat(args, []string{"--stack", s.name, "--non-interactive", "--color=never"})...)
	command.Env = slices.Concat(command.Env, []string{"GOGC=400"}, s.env)
	command.SysProcAttr.Setsid = true
	stdout, err := command.StdoutPipe()
	require.NoError(s, err)
	command.Stderr = command.Stdout
	require.NoError(s, command.Start())

	var ending sync.Once
	end := func(after string) {
		ending.Do(func() {
			run.reached = c.method.end(command.Process) == nil
			s.Logf("%s, after:%s", c.method.name, after)
		})
	}
	var output strings.Builder
	var timer *time.Timer
	for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
		line := scanner.Text()
		output.WriteString(line + "\n")
		if !stepLine.MatchString(line) {
			continue
		}
		if c.last != nil && c.last(line) {
			end(line)
		}
		if timer == nil && c.at(line) {
			timer = time.AfterFunc(c.delay, func() { end(line) })
		}
	}
	ending.Do(func() {}) // Pulumi has ended, so a timer that fires now must do nothing.
	run.err, run.output = command.Wait(), output.String()
	s.transcript.WriteString(run.output)
	s.Logf("pulumi %s ended with: %v", args[0], run.err)
	s.cancel()
	return run
}

// cancel does what the manual advises after Pulumi was killed. Its local backend writes a file of attributes beside
// each checkpoint, and cannot read the state while a kill has left that file empty.
func (s stack) cancel() {
	s.Helper()
	require.NoError(s, exec.Command("find", s.Backend, "-name", "*.attrs", "-empty", "-delete").Run())
	s.pulumi("cancel", "--yes")
}
