package lab

import (
	"errors"
	"os"
	"testing"

	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// RequireRoot skips the test unless it runs as root, which a lab needs. With CI=true the test fails instead.
func RequireRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		skip(t, ErrNoRoot)
	}
}

func skip(t testing.TB, reason error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// StartTest starts a lab that is closed when the test ends. It calls RequireRoot. It also skips or fails the test in
// the same way if the checkout's history lacks the release.
func StartTest(t testing.TB, options Options) *Lab {
	t.Helper()
	RequireRoot(t)
	l, err := Start(t.Context(), options)
	if errors.Is(err, tools.ErrNoCommit) {
		skip(t, err)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}
