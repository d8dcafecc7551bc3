package lab

import (
	"os"
	"testing"
)

// RequireRoot skips a test that needs a lab when there can be none. Under CI=true it fails instead.
func RequireRoot(t testing.TB) {
	t.Helper()
	switch {
	case os.Geteuid() == 0:
	case os.Getenv("CI") == "true":
		t.Fatal(ErrNoRoot)
	default:
		t.Skip(ErrNoRoot)
	}
}

// StartTest starts a lab that is closed when the test ends. It calls RequireRoot.
func StartTest(t testing.TB, options Options) *Lab {
	t.Helper()
	RequireRoot(t)
	l, err := Start(t.Context(), options)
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
