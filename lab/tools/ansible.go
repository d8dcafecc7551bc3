package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

const ansibleVersion = "13.4.0"

// launcher replaces a program's #! line. That line has the path of Python, which changes when the cache renames
// the finished directory.
const launcher = `#!/bin/sh
bin=${0%/*}/../conda/bin
PATH=$PATH:$bin exec "$bin/python" "$bin/${0##*/}" "$@"
`

// Ansible installs Ansible with its collections, and returns a folder for PATH.
func Ansible(ctx context.Context, progress io.Writer) (string, error) {
	c, err := openCache(progress)
	if err != nil {
		return "", err
	}
	packages := []string{"ansible=" + ansibleVersion, "requests", "netaddr", "openssh"}
	dir, err := c.ensure(ctx, recipe{
		name:  "ansible",
		title: "installing Ansible " + ansibleVersion,
		key:   fmt.Sprint(packages, launcher),
		build: func(ctx context.Context, dir string) error {
			if _, err := exec.LookPath("micromamba"); err != nil {
				return errors.New("the lab's Ansible comes from conda-forge: put micromamba on PATH")
			}
			// Compiling every collection would take minutes.
			create := []string{
				"create", "--yes", "--no-pyc", "--prefix", filepath.Join(dir, "conda"), "--override-channels",
				"--channel", "conda-forge",
			}
			err := Run(ctx, nil, "micromamba", append(create, packages...)...)
			err = errors.Join(err, os.Mkdir(filepath.Join(dir, "bin"), 0o755))
			for _, name := range []string{"ansible", "ansible-inventory", "ansible-playbook"} {
				err = errors.Join(err, os.WriteFile(filepath.Join(dir, "bin", name), []byte(launcher), 0o755))
			}
			return err
		},
	})
	return filepath.Join(dir, "bin"), err
}
