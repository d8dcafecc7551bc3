package k3s

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// object is a JSON object, written in place.
type object = map[string]any

func logf(level, format string, args ...any) {
	fmt.Fprintf(os.Stderr, "time=%q level=%s msg=%q\n", time.Now().Format(time.RFC3339), level,
		fmt.Sprintf(format, args...))
}

// throttledLog logs the errors of a loop. It repeats the same error only every five seconds.
type throttledLog struct {
	last string
	at   time.Time
}

func (n *throttledLog) log(what string, err error) {
	if err.Error() != n.last || time.Since(n.at) > 5*time.Second {
		n.last, n.at = err.Error(), time.Now()
		logf("info", "%s: %v", what, err)
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// retry calls try until it succeeds. Like K3s, it has no deadline.
func retry(ctx context.Context, what string, try func() error) error {
	var n throttledLog
	start := time.Now()
	for {
		err := try()
		if err == nil {
			return nil
		}
		// Retry quickly at first, and less often the longer it fails.
		waited := time.Since(start)
		if waited > time.Second && ctx.Err() == nil {
			n.log(what, err)
		}
		if !sleep(ctx, min(50*time.Millisecond+waited/20, time.Second)) {
			return context.Cause(ctx)
		}
	}
}

// every calls do at each interval until ctx ends.
func every(ctx context.Context, interval time.Duration, what string, do func(context.Context) error) {
	var n throttledLog
	for sleep(ctx, interval) {
		if err := do(ctx); err != nil && ctx.Err() == nil {
			n.log(what, err)
		}
	}
}

// run runs a short command and returns its output.
func run(ctx context.Context, name string, args ...string) (string, error) {
	out, err := exec.CommandContext(ctx, name, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, bytes.TrimSpace(out))
	}
	return strings.TrimSpace(string(out)), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writeFile replaces a file in one step, so that a kill never leaves half of it. Only root can read it.
func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

// files holds the contents of files by their names within some directory.
type files map[string][]byte

func (f files) write(dir string) error {
	for name, data := range f {
		if err := writeFile(filepath.Join(dir, name), data); err != nil {
			return err
		}
	}
	return nil
}

// readOrCreate returns the text of a file. If the file is missing, it is created with value.
func readOrCreate(path, value string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, writeFile(path, []byte(value+"\n"))
	}
	return strings.TrimSpace(string(data)), err
}

func randomHex(digits int) string {
	b := make([]byte, digits/2)
	rand.Read(b)
	return hex.EncodeToString(b)
}

// errorContains reports whether err, which comes from another program, contains text.
func errorContains(err error, text string) bool {
	return err != nil && strings.Contains(err.Error(), text)
}
