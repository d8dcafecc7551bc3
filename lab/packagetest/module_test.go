package packagetest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module   = "github.com/proxk3s/pulumi-proxk3s"
	releases = "github://api.github.com/proxk3s/pulumi-proxk3s"
)

// publish makes a git repository of the working tree, as if it were committed and tagged.
func publish(t *testing.T, dir string) (commit string) {
	t.Helper()
	outside(t, "", nil, "git", "init", "--quiet", "--bare", "--initial-branch=main", dir)
	git := func(args ...string) string {
		return outside(t, checkout, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, "git", append([]string{
			"--git-dir", dir, "--work-tree", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com",
		}, args...)...)
	}
	git("add", "--all")
	git("commit", "--quiet", "--message", "Publish")
	git("tag", "v"+version(t))
	return git("rev-parse", "HEAD")
}

// buildOutside compiles programs of the checkout in a module of their own, which gets proxk3s with
// `go get`. It returns their folder.
func buildOutside(t *testing.T, programs ...string) string {
	t.Helper()
	repository, dir, bin := t.TempDir(), t.TempDir(), t.TempDir()
	commit := publish(t, repository)
	// With the tag, Go would cache this working tree as if it were the release.
	outside(t, repository, nil, "git", "tag", "--delete", "v"+version(t))
	for _, program := range programs {
		copyForLab(t, program, filepath.Join(dir, filepath.Base(program)))
	}

	env := []string{
		"GOWORK=off", "GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://" + module,
	}
	goCommand := func(args ...string) string { return outside(t, dir, env, "go", args...) }
	goCommand("mod", "init", "example.com/user")
	goCommand("get", module+"@"+commit)
	download := goCommand("list", "-m", "-f", "{{.Dir}}\n{{.GoMod}}", module)
	t.Cleanup(func() {
		source, goMod, _ := strings.Cut(download, "\n")
		files, _ := filepath.Glob(strings.TrimSuffix(goMod, "mod") + "*")
		for _, path := range append(files, source) {
			require.NoError(t, os.RemoveAll(path))
		}
	})
	goCommand("build", "-mod=mod", "-ldflags=-s -w", "-o", bin, "./...")
	return bin
}
