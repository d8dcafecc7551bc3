package packagetest

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// compileTypeScript makes the project the TypeScript example, which `node inline.js OPERATION` then runs.
func (p *project) compileTypeScript() {
	require.NoError(p.t, os.CopyFS(filepath.Join(p.dir, "sdk/nodejs"), os.DirFS(filepath.Join(checkout, "sdk/nodejs"))))
	p.dir = filepath.Join(p.dir, "examples/typescript")
	copyForLab(p.t, "examples/typescript", p.dir)
	copyForLab(p.t, "lab/packagetest/testdata/node", p.dir)
	outside(p.t, p.dir, nil, "npm", "install", "--no-audit", "--no-fund")
	outside(p.t, p.dir, nil, "node_modules/.bin/tsc")
}
