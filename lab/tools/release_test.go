package tools

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReleaseIsBuiltFromHistory(t *testing.T) {
	t.Setenv("PROXK3S_LAB_CACHE", t.TempDir())
	full := t.TempDir()
	run := func(name string, args ...string) string {
		command := exec.Command(name, args...)
		command.Dir = full
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return strings.TrimSpace(string(output))
	}
	commit := func(word string) string {
		source := `package main; func main() { print("` + word + `") }`
		require.NoError(t, os.WriteFile(filepath.Join(full, "main.go"), []byte(source), 0o644))
		run("git", "add", ".")
		run("git", "-c", "user.name=lab", "-c", "user.email=lab@lab.test", "-c", "commit.gpgSign=false",
			"commit", "--message", word)
		return run("git", "rev-parse", "HEAD")
	}
	run("git", "init")
	run("go", "mod", "init", "lab.test/word")
	old := commit("old")
	commit("new")
	shallow := t.TempDir()
	run("git", "clone", "--depth=1", "file://"+full, shallow)
	programs := []Program{{Name: "word", Dir: "."}}

	for _, checkout := range []string{shallow, t.TempDir()} {
		_, err := Release(t.Context(), checkout, old, programs, io.Discard)
		require.ErrorIs(t, err, ErrNoCommit)
	}
	dir, err := Release(t.Context(), full, old, programs, io.Discard)
	require.NoError(t, err)
	require.Equal(t, "old", run(filepath.Join(dir, "bin", "word")))
}
