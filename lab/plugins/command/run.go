package command

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	p "github.com/pulumi/pulumi-go-provider"
	"golang.org/x/crypto/ssh"
)

const refusedVariable = "Unable to set '%s'. The SSH server's AcceptEnv does not allow it."

// run runs a script, if there is one, and keeps its output. Once started, it has no deadline and cannot be cancelled.
func (s *state) run(ctx context.Context, script *string) error {
	if script == nil {
		return nil
	}
	client, err := s.Connection.dial(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	if err := s.setEnvironment(ctx, session); err != nil {
		return err
	}
	if s.Stdin != nil {
		session.Stdin = strings.NewReader(*s.Stdin)
	}

	var stdout, stderr, both transcript
	log, flush := statusLog(ctx)
	session.Stdout = io.MultiWriter(&stdout, &both, s.logFor("stdout", log))
	session.Stderr = io.MultiWriter(&stderr, &both, s.logFor("stderr", log))
	err = session.Run(*script)
	flush()
	if err != nil {
		// Whatever logging says, a failure shows the script and all that it printed.
		return fmt.Errorf("%w: running %q:\n%s", err, *script, both.text)
	}
	s.Stdout, s.Stderr = stdout.trimmed(), stderr.trimmed()
	return nil
}

func (s *state) setEnvironment(ctx context.Context, session *ssh.Session) error {
	for name, value := range s.Environment {
		if err := session.Setenv(name, value); err != nil {
			p.GetLogger(ctx).Errorf(refusedVariable, name)
			return fmt.Errorf("could not set environment variable %q: %w", name, err)
		}
	}
	if s.PassOutput != nil && !*s.PassOutput {
		return nil
	}
	for name, value := range map[string]string{"PULUMI_COMMAND_STDOUT": s.Stdout, "PULUMI_COMMAND_STDERR": s.Stderr} {
		if value != "" && session.Setenv(name, value) != nil {
			p.GetLogger(ctx).Warningf(refusedVariable, name)
		}
	}
	return nil
}

func (s *state) logFor(stream string, log io.Writer) io.Writer {
	if s.Logging == nil || *s.Logging == stream || *s.Logging == "stdoutAndStderr" {
		return log
	}
	return io.Discard
}

// statusLog shows each line as the resource's status. A line over 64 KiB blocks the writer, as in the real plugin.
func statusLog(ctx context.Context) (log io.Writer, flush func()) {
	r, w := io.Pipe()
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := bufio.NewScanner(r); lines.Scan(); {
			p.GetLogger(ctx).InfoStatus(lines.Text())
		}
	})
	return w, func() {
		w.Close()
		reading.Wait()
	}
}

// transcript collects output from several goroutines.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	return len(b), nil
}

func (t *transcript) trimmed() string { return strings.TrimSuffix(string(t.text), "\n") }
