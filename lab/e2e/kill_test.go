package e2e

import (
	"bufio"
	"os"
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

// way is one to end a run of Pulumi, which leads a session of its own.
type way struct {
	name string
	end  func(pulumi *os.Process) error
}

var (
	ctrlC = way{
		"Ctrl-C, which lets running steps finish", func(p *os.Process) error { return p.Signal(os.Interrupt) },
	}
	ctrlCTwice = way{"Ctrl-C twice, which does not", func(p *os.Process) error {
		time.AfterFunc(200*time.Millisecond, func() { _ = p.Signal(os.Interrupt) }) // The first may have been enough.
		return p.Signal(os.Interrupt)
	}}
	kill     = way{"kill -9, after which the plugins live on for a while", (*os.Process).Kill}
	powerCut = way{"a power cut", func(p *os.Process) error {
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
	ways = []way{ctrlC, ctrlCTwice, kill, powerCut}
)

// cut says where and how a run is ended. Its functions are given each line that tells of a step.
type cut struct {
	// at picks the line after which the delay begins.
	at    func(line string) bool
	delay time.Duration
	// last, if set, picks a line that ends the run at once, as it might otherwise finish first.
	last func(line string) bool
	way  way
}

// nth matches the line with which a pattern's group has had n different values.
func nth(n int, pattern string) func(line string) bool {
	compiled, seen := regexp.MustCompile(pattern), map[string]bool{}
	return func(line string) bool {
		if match := compiled.FindStringSubmatch(line); match != nil {
			seen[match[1]] = true
		}
		return len(seen) >= n
	}
}

// cutRun is what became of a run that was to be cut short.
type cutRun struct {
	// reached says that Pulumi was still running when the cut came.
	reached bool
	err     error
	output  string
}

var stepLine = regexp.MustCompile(`^ *[-+~]+ +(proxk3s|proxmoxve|command|random):`)

// cutShort runs Pulumi, ends it as the cut says, and takes its lock away as its user would.
func (s stack) cutShort(c cut, args ...string) (run cutRun) {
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
			run.reached = c.way.end(command.Process) == nil
			s.Logf("%s, after:%s", c.way.name, after)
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
	ending.Do(func() {}) // A cut that is still to come is too late.
	run.err, run.output = command.Wait(), output.String()
	s.transcript.WriteString(run.output)
	s.Logf("pulumi %s ended with: %v", args[0], run.err)
	s.pulumi("cancel", "--yes")
	return run
}
