package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// ErrNoCommit says that a checkout lacks the history that a release is built from.
var ErrNoCommit = errors.New("this checkout lacks that commit; run `git fetch --unshallow`, or use a full clone")

// Release unpacks a commit of the checkout's history and compiles the programs. Their Dir is relative to the root of
// the repository. It returns the folder of the source code, which has the executables in bin.
func Release(ctx context.Context, checkout, commit string, programs []Program, progress io.Writer) (string, error) {
	c, err := openCache(progress)
	if err != nil {
		return "", err
	}
	git := func(args ...string) error {
		// The lab runs as root, and git does not trust a repository that belongs to another user.
		return Run(ctx, nil, "git", append([]string{"-c", "safe.directory=" + checkout, "-C", checkout}, args...)...)
	}
	return c.ensure(ctx, recipe{
		name:  "release",
		title: fmt.Sprintf("building commit %.7s", commit),
		key:   fmt.Sprint(commit, programs),
		build: func(ctx context.Context, dir string) error {
			if err := git("cat-file", "-e", commit+"^{commit}"); err != nil {
				return fmt.Errorf("%w (%w)", ErrNoCommit, err)
			}
			archive := filepath.Join(dir, "source.tar")
			defer os.Remove(archive)
			if err := git("archive", "--output", archive, commit); err != nil {
				return err
			}
			if err := Run(ctx, nil, "tar", "--no-same-owner", "-C", dir, "-xf", archive); err != nil {
				return err
			}
			for _, program := range programs {
				program.Dir = filepath.Join(dir, program.Dir)
				if err := program.compile(ctx, filepath.Join(dir, "bin", program.Name), "GOWORK=off"); err != nil {
					return err
				}
			}
			return nil
		},
	})
}
