package inventory

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// WriteFiles writes the stack's key, the bastions' keys and the known hosts to a folder, and returns an inventory that
// uses them. It writes no password.
func WriteFiles(entries []Entry, key spec.Secret, folder string) (Inventory, error) {
	inventory := New(entries, filepath.ToSlash(folder))
	files := map[string]string{knownHostsFile: KnownHosts(entries), keyFile: string(key)}
	for _, entry := range entries {
		if b := entry.Login.Bastion; b != nil && b.PrivateKey != "" {
			files[bastionKeyFile(b)] = string(b.PrivateKey)
		}
	}
	err := os.MkdirAll(folder, 0o700)
	for name, text := range files {
		if err == nil {
			err = writePrivate(filepath.Join(folder, name), strings.TrimSpace(text)+"\n") // OpenSSH needs the newline.
		}
	}
	return inventory, err
}

// writePrivate replaces a file atomically, because Ansible may be reading it.
func writePrivate(path, text string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".part")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	err = errors.Join(err, file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
