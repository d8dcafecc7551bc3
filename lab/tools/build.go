package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// Program is a main package of the checkout.
type Program struct {
	// Name is the name of the executable.
	Name string
	// Dir is the package's directory.
	Dir string
	// Static makes it independent of the host's C library, so that it runs in guests.
	Static bool
}

// built holds the executables that this process has already compiled.
var built sync.Map

// Build compiles a program, at most once per process, and returns the path of its executable. The executable stays in
// the cache, so Go rebuilds it only when its source changes.
func Build(ctx context.Context, program Program, progress io.Writer) (string, error) {
	c, err := openCache(progress)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(program.Dir))
	executable := filepath.Join(c.dir, "programs", fmt.Sprintf("%x", sum[:6]), program.Name)

	unlock, err := c.lock(ctx, program.Name)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, ok := built.Load(executable); ok {
		return executable, nil
	}

	scratch := filepath.Join(c.dir, program.Name+".partial")
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o755)); err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)

	slow := time.AfterFunc(5*time.Second, func() { fmt.Fprintf(progress, "lab: compiling %s\n", program.Name) })
	defer slow.Stop()
	if err := program.compile(ctx, executable, "GOTMPDIR="+scratch); err != nil {
		return "", err
	}
	built.Store(executable, true)
	return executable, nil
}

func (p Program) compile(ctx context.Context, executable string, env ...string) error {
	if p.Static {
		env = append(env, "CGO_ENABLED=0")
	}
	args := []string{"build", "-C", p.Dir, "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", executable}
	if err := Run(ctx, env, "go", args...); err != nil {
		return fmt.Errorf("compiling %s: %w", p.Name, err)
	}
	return nil
}
