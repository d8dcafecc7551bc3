package tools

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
)

// Version 4.18 is not used, because it keeps a core busy from its first minute on.
const seaweedVersion = "4.09"

// SeaweedFS installs the S3 server SeaweedFS, and returns the path of its program.
func SeaweedFS(ctx context.Context, progress io.Writer) (string, error) {
	c, err := openCache(progress)
	if err != nil {
		return "", err
	}
	dir, err := c.ensure(ctx, recipe{
		name:  "seaweedfs",
		title: "installing SeaweedFS " + seaweedVersion,
		key:   seaweedVersion,
		build: func(ctx context.Context, dir string) error {
			if _, err := exec.LookPath("micromamba"); err != nil {
				return errors.New("the lab's S3 server comes from conda-forge: put micromamba on PATH")
			}
			return condaInstall(ctx, dir, []string{"weed"}, "seaweedfs="+seaweedVersion)
		},
	})
	return filepath.Join(dir, "weed"), err
}
