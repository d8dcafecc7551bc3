//go:build soak

package packagetest

import (
	"path/filepath"
	"testing"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

func TestMainJobInGo(t *testing.T) {
	p := newProject(t, lab.Options{Bare: true})
	p.installPlugin()
	p.runBinary(filepath.Join(buildOutside(t, "examples/go"), "go"))
	p.mainJob(releases)
}

func TestMainJobInTypeScript(t *testing.T) {
	p := newProject(t, lab.Options{Bare: true})
	p.installPlugin()
	p.compileTypeScript()
	p.initStack()
	p.run("node", "inline.js", "up")
	p.requireCluster()
	p.requirePinned(releases)
	p.destroy()
}

// mainJob takes an example from a bare host to a cluster and back.
func (p *project) mainJob(downloadURL string) {
	p.t.Helper()
	p.initStack()
	p.run("pulumi", "up", "--yes")
	p.requireCluster()
	p.requirePinned(downloadURL)
	p.run("pulumi", "preview", "--expect-no-changes")
	p.destroy()
}
