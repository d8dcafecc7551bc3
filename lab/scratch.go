package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/proxk3s/pulumi-proxk3s/lab/guest"
)

// A lab writes everything below one temporary directory, and holds a lock on it. The kernel releases the lock when the
// process dies. That is how the next lab knows which directories to remove.
const (
	rootPattern = "proxk3s-lab-*"
	guestsDir   = "guests"
)

func (l *Lab) makeRoot() (err error) {
	if err := sweep(); err != nil {
		return err
	}
	l.root, err = os.MkdirTemp("", rootPattern)
	if err != nil {
		return err
	}
	lock, err := lockDir(l.root, syscall.LOCK_EX)
	if err != nil {
		return errors.Join(err, os.Remove(l.root))
	}
	l.undo = append(l.undo, lock.Close, func() error { return removeRoot(l.root) })
	return nil
}

// sweep removes what killed labs have left.
func sweep() error {
	roots, err := filepath.Glob(filepath.Join(os.TempDir(), rootPattern))
	if err != nil {
		return err
	}
	for _, root := range roots {
		// Skip directories of other users, since anybody can create one with this name. Also skip a lab that is just
		// starting, because it may not hold its lock yet.
		if !ownedByRoot(root) || !exists(filepath.Join(root, guestsDir)) {
			continue
		}
		lock, err := lockDir(root, syscall.LOCK_EX|syscall.LOCK_NB)
		if err != nil {
			continue
		}
		if err := errors.Join(removeRoot(root), lock.Close()); err != nil {
			return fmt.Errorf("removing what a killed lab left in %s: %w", root, err)
		}
	}
	return nil
}

func removeRoot(root string) error {
	if err := guest.Sweep(filepath.Join(root, guestsDir)); err != nil {
		return err
	}
	return os.RemoveAll(root)
}

func lockDir(path string, how int) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), how); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

func ownedByRoot(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir() && info.Sys().(*syscall.Stat_t).Uid == 0
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
