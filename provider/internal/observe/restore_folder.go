package observe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
)

const intentFile = "intent.json"

// RestoreFolder is where a stack's restore waits while there is no server to keep it, from the project's folder.
// It is among the backups, since it is as secret as they are.
func RestoreFolder(stack string) string {
	return filepath.Join("backups", "restoring-"+path.Base(stack))
}

// KeepRestore puts a restore in its folder, in place of any other. It counts only once it is whole.
func KeepRestore(folder string, reset k3s.Reset) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	snapshot, err := os.Open(reset.Snapshot.Source)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	reset.Snapshot.Source = "snapshot-" + strconv.Itoa(reset.RestoreGeneration)
	err = replaceFile(filepath.Join(folder, reset.Snapshot.Source), func(to io.Writer) error {
		_, err := io.Copy(to, snapshot)
		return err
	})
	if err != nil {
		return err
	}
	return replaceFile(filepath.Join(folder, intentFile), func(to io.Writer) error {
		return json.NewEncoder(to).Encode(reset)
	})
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

// keptRestore is nil unless the folder holds a restore of this cluster.
func keptRestore(folder, cluster string) (*k3s.Reset, error) {
	text, err := os.ReadFile(filepath.Join(folder, intentFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var reset k3s.Reset
	if err == nil {
		err = json.Unmarshal(text, &reset)
	}
	if err == nil {
		reset.Folder, err = filepath.Abs(folder)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the unfinished restore in %s: %w; run `proxk3s restore` again", folder, err)
	}
	if reset.Cluster != cluster {
		return nil, nil
	}
	reset.Snapshot.Source = filepath.Join(reset.Folder, filepath.Base(reset.Snapshot.Source))
	return &reset, nil
}
