package k3s

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/robfig/cron/v3"
)

const defaultRetention = 5

// snapshotRequest carries the flags of `k3s etcd-snapshot` to the server.
type snapshotRequest struct {
	Operation string
	Config    config
	Names     []string
}

type snapshotResult struct {
	Created, Deleted []string
}

// snapshotStore is a place where snapshots are kept.
type snapshotStore interface {
	// expired returns the snapshots with this prefix that are beyond the store's retention.
	expired(ctx context.Context, prefix string) ([]string, error)
	remove(ctx context.Context, name string) error
}

func (s *server) serveSnapshot(r *http.Request) (any, error) {
	var request snapshotRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, &statusError{http.StatusBadRequest, err.Error()}
	}
	// Only these two flags fall back on the server's own values.
	ctx, c := r.Context(), config{}
	for _, name := range []string{"etcd-snapshot-compress", "etcd-snapshot-retention"} {
		c[name] = s.config[name]
	}
	maps.Copy(c, request.Config)
	c["data-dir"] = s.config["data-dir"]
	remote, err := s.openBucket(ctx, request.Config)
	if err != nil {
		return nil, &statusError{http.StatusBadRequest, err.Error()}
	}

	var result snapshotResult
	prefix := cmp.Or(c.get("name"), "on-demand")
	if request.Operation == "save" {
		result, err = s.saveSnapshot(ctx, c, prefix, remote)
	} else {
		result = request.apply(ctx, prefix, s.snapshotStores(c, remote))
	}
	if err != nil {
		id := randomHex(6)
		logf("error", "etcd-snapshot error ID %s: %v", id, err)
		return nil, &statusError{
			http.StatusInternalServerError, "Internal error occurred: etcd-snapshot error ID " + id,
		}
	}
	return result, nil
}

func (s *server) snapshotStores(c config, remote *bucket) []snapshotStore {
	if remote == nil {
		return []snapshotStore{s.snapshotDir(c)}
	}
	return []snapshotStore{s.snapshotDir(c), remote}
}

// apply prunes or deletes. Failures are only logged.
func (r snapshotRequest) apply(ctx context.Context, prefix string, stores []snapshotStore) (result snapshotResult) {
	for _, store := range stores {
		names := r.Names
		if r.Operation == "prune" {
			var err error
			if names, err = store.expired(ctx, prefix); err != nil {
				logf("error", "Error applying snapshot retention policy: %v", err)
			}
		}
		for _, name := range names {
			if err := store.remove(ctx, name); err != nil {
				logf("info", "Failed to delete snapshot %s: %v", name, err)
			} else {
				result.Deleted = append(result.Deleted, name)
			}
		}
	}
	return result
}

// saveSnapshot succeeds even if saving or uploading fails. result.Created has the name once for each copy.
func (s *server) saveSnapshot(
	ctx context.Context, c config, prefix string, remote *bucket,
) (result snapshotResult, err error) {
	if !s.snapshotting.TryLock() {
		return result, errors.New("snapshot save already in progress")
	}
	defer s.snapshotting.Unlock()
	dir := s.snapshotDir(c)
	if err := dir.ensure(); err != nil {
		return result, err
	}
	path := filepath.Join(dir.path, fmt.Sprintf("%s-%s-%d", prefix, s.Name, time.Now().Round(time.Second).Unix()))
	if _, err := run(ctx, binDir+"etcdctl", "--endpoints", string(localEtcd), "snapshot", "save", path); err != nil {
		logf("error", "Failed to take etcd snapshot: %v", err)
		return result, nil
	}
	if c.on("etcd-snapshot-compress") {
		if err := errors.Join(compress(path), os.Remove(path)); err != nil {
			return result, fmt.Errorf("failed to compress snapshot: %w", err)
		}
		path += zipSuffix
	}
	var extra struct{ Data map[string]string }
	if s.api.get(ctx, "/api/v1/namespaces/kube-system/configmaps/k3s-etcd-snapshot-extra-metadata", &extra) == nil &&
		len(extra.Data) > 0 {
		if err := writeFile(metadataPath(path), toJSON(extra.Data)); err != nil {
			logf("warning", "Failed to save local snapshot metadata: %v", err)
		}
	}

	created := []string{filepath.Base(path)}
	if remote != nil {
		if err := s.uploadSnapshot(ctx, remote, path); err != nil {
			logf("error", "Error received during snapshot upload to S3: %v", err)
		} else {
			logf("info", "S3 upload complete for %s", created[0])
			created = append(created, created[0])
		}
	}
	result = snapshotRequest{Operation: "prune"}.apply(ctx, prefix, s.snapshotStores(c, remote))
	result.Created = created
	return result, nil
}

// scheduleSnapshots takes the scheduled snapshots, without K3s's jitter of up to five seconds.
func (s *server) scheduleSnapshots(ctx context.Context) {
	c := s.config
	schedule, err := cron.ParseStandard(cmp.Or(c.get("etcd-snapshot-schedule-cron"), "0 */12 * * *"))
	if err != nil || c.on("etcd-disable-snapshots") {
		return // K3s silently ignores a schedule that it cannot parse.
	}
	for {
		next := schedule.Next(time.Now())
		if next.IsZero() || !sleep(ctx, time.Until(next)) {
			return
		}
		remote, err := s.openBucket(ctx, c)
		if err != nil {
			logf("warning", "Unable to initialize S3 client: %v", err)
		}
		if _, err := s.saveSnapshot(ctx, c, cmp.Or(c.get("etcd-snapshot-name"), "etcd-snapshot"), remote); err != nil {
			logf("error", "Failed to take scheduled snapshot: %v", err)
		}
	}
}
