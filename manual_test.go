package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// This runs the manual's commands that save secrets, in a Git repository with the project's
// .gitignore and the usual umask.
func TestTheManualLeavesNoSecretReadableOrReadyToCommit(t *testing.T) {
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	ignore, err := filepath.Abs(".gitignore")
	require.NoError(t, err)
	writes := regexp.MustCompile(`(?m)^\(?(umask \d+; )?pulumi .*--show-secrets.*>.*$`)
	reads := regexp.MustCompile(`--token-file ([\w.]+)`)
	script := `git init --quiet; cat "$1" >.git/info/exclude; umask 022; pulumi() { echo secret; }`
	for _, page := range append(pages, "README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, line := range writes.FindAllString(string(text), -1) {
			script += "\n" + line
		}
		for _, match := range reads.FindAllStringSubmatch(string(text), -1) {
			script += "\ninstall -m 600 /dev/null " + match[1]
		}
	}
	script += "\ntest -s kubeconfig; git status --porcelain; find . -name .git -prune -o -type f ! -perm 600 -print"
	command := exec.Command("bash", "-ec", script, "manual", ignore)
	command.Dir = t.TempDir()
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Empty(t, string(output))
}
