package packagetest

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// addEnvironments makes the stacks of examples/environments in the lab's own project.
func (p *project) addEnvironments(stacks ...string) {
	for _, stack := range stacks {
		file, err := os.ReadFile(filepath.Join(checkout, "examples/environments", "Pulumi."+stack+".yaml"))
		require.NoError(p.t, err)
		require.NoError(p.t, p.AddStack(p.t.Context(), stack, toLab.Replace(string(file))))
	}
}

func testEnvironments(p *project) {
	p.addEnvironments("staging", "production")
	p.run("pulumi", "up", "--yes", "--skip-preview", "--stack", "staging")
	require.Contains(p.t, p.run("pulumi", "preview", "--stack", "production"), "production-server-1")

	workload := p.t.TempDir()
	copyForLab(p.t, "examples/workload", workload)
	require.Contains(p.t, p.run(filepath.Join(workload, "deploy.sh"), "--stack", "staging"), "successfully rolled out")
	p.run("pulumi", "destroy", "--yes", "--skip-preview", "--stack", "staging")
}
