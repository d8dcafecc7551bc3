package observe

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// MakePrivateFolder makes a folder for secrets inside a project, which git ignores unless it has rules of its own.
func MakePrivateFolder(folder string) error {
	rules := filepath.Join(folder, ".gitignore")
	if _, err := os.Stat(rules); err == nil {
		return nil
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	return os.WriteFile(rules, []byte("*\n"), 0o600)
}

func replaceFile(name string, fill func(io.Writer) error) error {
	part, err := os.OpenFile(filepath.Join(filepath.Dir(name), "part"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(fill(part), part.Sync(), part.Close()); err != nil {
		return err
	}
	return os.Rename(part.Name(), name)
}
