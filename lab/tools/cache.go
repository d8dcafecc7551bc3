package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// cache is a directory of finished installations.
type cache struct {
	dir      string
	progress io.Writer
}

// recipe says how to fill one directory of the cache.
type recipe struct {
	name  string
	title string
	// key is everything that the result depends on.
	key   string
	build func(ctx context.Context, dir string) error
}

func openCache(progress io.Writer) (cache, error) {
	dir := os.Getenv("PROXK3S_LAB_CACHE")
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return cache{}, fmt.Errorf("%w: set PROXK3S_LAB_CACHE to a directory for the lab's tools", err)
		}
		dir = filepath.Join(base, "proxk3s-lab")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return cache{}, err
	}
	return cache{dir, progress}, os.MkdirAll(dir, 0o755)
}

// ensure returns the recipe's directory, and builds it if it is missing. A failed build leaves no directory.
func (c cache) ensure(ctx context.Context, r recipe) (string, error) {
	unlock, err := c.lock(ctx, r.name)
	if err != nil {
		return "", err
	}
	defer unlock()

	sum := sha256.Sum256([]byte(r.key))
	dir := filepath.Join(c.dir, fmt.Sprintf("%s-%x", r.name, sum[:6]))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}

	partial := filepath.Join(c.dir, r.name+".partial")
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755)); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)

	fmt.Fprintf(c.progress, "lab: %s\n", r.title)
	start := time.Now()
	if err := r.build(ctx, partial); err != nil {
		return "", fmt.Errorf("installing %s: %w", r.name, err)
	}
	fmt.Fprintf(c.progress, "lab: %s is ready after %s\n", r.name, time.Since(start).Round(time.Second))
	return dir, os.Rename(partial, dir)
}

// lock waits until no other installer, in any process, works on name.
func (c cache) lock(ctx context.Context, name string) (unlock func(), err error) {
	file, err := os.Create(filepath.Join(c.dir, name+".lock"))
	if err != nil {
		return nil, err
	}
	for tries := 0; ; tries++ {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { file.Close() }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			file.Close()
			return nil, fmt.Errorf("locking %s: %w", file.Name(), errors.Join(err, ctx.Err()))
		}
		if tries == 10 {
			fmt.Fprintf(c.progress, "lab: waiting for another lab to install %s\n", name)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
