package packagetest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// testSharedTemplate runs all that clones the template of examples/environments.
func testSharedTemplate(t *testing.T) {
	p := newProject(t, lab.Options{})
	for _, stack := range []string{"templates", "staging", "production"} {
		file, err := os.ReadFile(filepath.Join(checkout, "examples/environments", "Pulumi."+stack+".yaml"))
		require.NoError(t, err)
		require.NoError(t, p.AddStack(t.Context(), stack, toLab.Replace(string(file))))
	}
	p.run("pulumi", "up", "--yes", "--skip-preview", "--stack", "templates")

	step := func(name string, test func(*project)) {
		t.Run(name, func(t *testing.T) {
			own := *p
			own.t = t
			test(&own)
			require.True(t, p.hasVM(9000), "the template is gone")
		})
	}
	step("environments and workload", testEnvironments)
}

func testEnvironments(p *project) {
	p.run("pulumi", "up", "--yes", "--skip-preview", "--stack", "staging")
	require.Contains(p.t, p.run("pulumi", "preview", "--stack", "production"), "production-server-1")

	workload := p.t.TempDir()
	copyForLab(p.t, "examples/workload", workload)
	require.Contains(p.t, p.run(filepath.Join(workload, "deploy.sh"), "--stack", "staging"), "successfully rolled out")
	p.run("pulumi", "destroy", "--yes", "--skip-preview", "--stack", "staging")
}
