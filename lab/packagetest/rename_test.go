package packagetest

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
)

// TestRenames renames and moves a protected cluster, a protected machine and their template, with the
// program in testdata/rename.
func TestRenames(t *testing.T) {
	p := newProject(t, lab.Options{})
	p.installPlugin()
	dir := filepath.Join(t.TempDir(), "rename")
	copyForLab(t, "lab/packagetest/testdata/rename", dir)
	program := filepath.Join(dir, "rename")
	outside(t, checkout, nil, "go", "build", "-o", program, filepath.Join(dir, "main.go"))
	p.runBinary(program)
	p.initStack()
	up := func(env ...string) (string, error) {
		args := slices.Concat(env, []string{
			"GOGC=400", "pulumi", "up", "--yes", "--skip-preview", "--non-interactive", "--color=never",
		})
		output, err := p.command("env", args...).CombinedOutput()
		return string(output), err
	}
	output, err := up("NAME=a")
	require.NoError(t, err, output)
	machines := p.PVE.Snapshot()

	// Only the program's own parent component and the plugin's Arguments resources may change.
	change := regexp.MustCompile(`(?m)^ *[-+~]+ +(\S+) (\S+) (creat|delet|updat|replac)`)
	changesNothing := func(env ...string) {
		t.Helper()
		output, err := up(env...)
		require.NoError(t, err, output)
		require.Regexp(t, `\d\d unchanged`, output)
		for _, found := range change.FindAllStringSubmatch(output, -1) {
			require.Regexp(t, `^my:|:Arguments$`, found[1], output)
		}
		require.Equal(t, machines, p.PVE.Snapshot())
	}
	// refused requires that a rename without aliases is refused. It then adds the advised alias for
	// each component in turn.
	refused := func(env ...string) {
		t.Helper()
		aliases := []string{"ALIAS=urn"}
		for _, token := range []string{"UbuntuTemplate", "K3sCluster", "Machine"} {
			before := p.resources("proxk3s:index:" + token)
			output, err := up(append(env, strings.Join(aliases, " "))...)
			require.Error(t, err, output)
			require.Contains(t, output, `aliases: ["`+before[0].URN+`"]`)
			require.Len(t, p.resources("proxk3s:index:"+token), 1, "the refused one is not in state")
			aliases = append(aliases, before[0].URN)
		}
		changesNothing(append(env, strings.Join(aliases, " "))...)
	}

	changesNothing("NAME=b", "ALIAS=name a")
	changesNothing("NAME=b", "PARENT=my:index:Site", "ALIAS=root")
	changesNothing("NAME=c", "PARENT=my:index:Home", "ALIAS=parent my:index:Site b")
	refused("NAME=d")

	// This run fails after Pulumi has renamed the cluster, but before it has renamed any of its children.
	output, err = up("NAME=e", "ALIAS=name d", "VERSION=v1.32.1+k3s1")
	require.Error(t, err, output)
	require.Contains(t, p.resources("proxk3s:index:K3sCluster")[0].URN, "::e-k3s")
	require.Contains(t, p.resources("proxk3s:index:ClusterState")[0].URN, "::d-k3s")
	changesNothing("NAME=e", "ALIAS=name d")

	changesNothing("SDK=1", "NAME=f", "ALIAS=name e")
	refused("SDK=1", "NAME=f", "PARENT=my:index:Site")
	changesNothing("SDK=1", "NAME=g", "PARENT=my:index:Home", "ALIAS=parent my:index:Site f")
	p.run("env", "SDK=1", "NAME=g", "PARENT=my:index:Home", "pulumi", "preview", "--expect-no-changes")

	require.Error(t, p.command("pulumi", "destroy", "--yes", "--skip-preview", "--continue-on-error").Run())
	require.Equal(t, machines, p.PVE.Snapshot(), "protect")
	changesNothing("SDK=1", "NAME=g", "PARENT=my:index:Home")
}
