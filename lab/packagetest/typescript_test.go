package packagetest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

func TestTypeScript(t *testing.T) {
	t.Parallel()
	p := newProject(t, lab.Options{Bare: true})
	require.NoError(t, os.CopyFS(filepath.Join(p.dir, "sdk/nodejs"), os.DirFS(filepath.Join(checkout, "sdk/nodejs"))))
	p.dir = filepath.Join(p.dir, "examples/typescript")
	copyForLab(t, "examples/typescript", p.dir)
	copyForLab(t, "lab/packagetest/testdata/node", p.dir)
	outside(t, p.dir, nil, "npm", "install", "--no-audit", "--no-fund")
	outside(t, p.dir, nil, "node_modules/.bin/tsc")

	p.installPlugin()
	p.initStack()
	require.Contains(t, p.run("node", "inline.js", "preview"), "home-server-1")
	p.run("node", "inline.js", "up")
	p.requireCluster()
	p.requirePinned(releases)
	p.destroy()
}
