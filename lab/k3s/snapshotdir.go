package k3s

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	zipSuffix   = ".zip"
	metadataDir = ".metadata"
)

type snapshot struct {
	Name    string
	Created time.Time
}

// snapshotTime is the time in a snapshot's name, where there is one.
func snapshotTime(name string, modified time.Time) time.Time {
	name = strings.TrimSuffix(name, zipSuffix)
	if seconds, err := strconv.ParseInt(name[strings.LastIndexByte(name, '-')+1:], 10, 64); err == nil {
		return time.Unix(seconds, 0)
	}
	return modified
}

// expiredSnapshots matches by prefix, so pruning "pre" also deletes "pre-upgrade". A retention of 0 keeps all.
func expiredSnapshots(all []snapshot, prefix string, retention int) []string {
	slices.SortStableFunc(all, func(a, b snapshot) int { return a.Created.Compare(b.Created) })
	var names []string
	for _, s := range all {
		if retention > 0 && strings.HasPrefix(s.Name, prefix) {
			names = append(names, s.Name)
		}
	}
	return names[:min(len(names), max(0, len(names)-retention))]
}

// snapshotDir holds a server's own snapshots.
type snapshotDir struct {
	path      string
	isDefault bool
	retention int
}

func (s *server) snapshotDir(c config) snapshotDir {
	usual := c.path("server/db/snapshots")
	path := cmp.Or(c.get("etcd-snapshot-dir"), usual)
	return snapshotDir{path, path == usual, c.number("etcd-snapshot-retention", defaultRetention)}
}

// ensure makes only the default directory. Any other has to exist.
func (d snapshotDir) ensure() error {
	if d.isDefault {
		return os.MkdirAll(d.path, 0o700)
	}
	if _, err := os.Stat(d.path); err != nil {
		return fmt.Errorf("failed to get etcd-snapshot-dir: %w", err)
	}
	return nil
}

func (d snapshotDir) list() (all []snapshot, err error) {
	if err := d.ensure(); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || info.IsDir() {
			continue
		}
		all = append(all, snapshot{Name: info.Name(), Created: snapshotTime(info.Name(), info.ModTime())})
	}
	return all, err
}

func (d snapshotDir) expired(_ context.Context, prefix string) ([]string, error) {
	all, err := d.list()
	return expiredSnapshots(all, prefix, d.retention), err
}

func (d snapshotDir) remove(_ context.Context, name string) error {
	path := filepath.Join(d.path, filepath.Base(name))
	return errors.Join(os.Remove(path), os.RemoveAll(metadataPath(path)))
}

// metadataPath is beside the snapshot's directory, not in it.
func metadataPath(snapshot string) string {
	return filepath.Join(snapshot, "../..", metadataDir, filepath.Base(snapshot))
}

func compress(path string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	// Writing to memory cannot fail.
	w, _ := archive.CreateHeader(&zip.FileHeader{Name: filepath.Base(path), Method: zip.Deflate, Modified: time.Now()})
	_, _ = w.Write(content)
	archive.Close()
	return writeFile(path+zipSuffix, packed.Bytes())
}

// decompress leaves the snapshot beside its archive, and returns its path.
func decompress(path string) (string, error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return "", err
	}
	defer archive.Close()
	if len(archive.File) != 1 {
		return "", errors.New("unexpected compressed etcd snapshot contents")
	}
	content, err := fs.ReadFile(archive, archive.File[0].Name)
	if err != nil {
		return "", err
	}
	path = strings.TrimSuffix(path, zipSuffix)
	return path, writeFile(path, content)
}
