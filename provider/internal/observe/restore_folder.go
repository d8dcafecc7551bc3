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

const restoreFile = "intent.json"

// RestoreFolder is where a cluster's restore is saved while there is no server to store it. The path is relative to the
// folder that the program runs in. It is among the backups, since it is as secret as they are.
func RestoreFolder(stack, cluster string) string {
	return filepath.Join("backups", "restoring-"+path.Base(stack)+"-"+cluster)
}

// SaveRestore saves a restore in folder, and replaces any earlier one. The file that describes the restore is written
// last, so a partly saved restore is never used.
func SaveRestore(folder string, reset k3s.Reset) error {
	if err := errors.Join(MakePrivateFolder(filepath.Dir(folder)), MakePrivateFolder(folder)); err != nil {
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
	return replaceFile(filepath.Join(folder, restoreFile), func(to io.Writer) error {
		return json.NewEncoder(to).Encode(reset)
	})
}

// savedRestore reads the restore that SaveRestore saved. It returns nil if the folder has none for this cluster.
func savedRestore(folder, cluster string) (*k3s.Reset, error) {
	text, err := os.ReadFile(filepath.Join(folder, restoreFile))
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
