package k3s

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
)

// bucket holds the snapshots of all servers, which share its retention.
type bucket struct {
	api          *minio.Client
	name, folder string
	flags        config
}

func (b *bucket) key(name ...string) string { return path.Join(b.folder, path.Join(name...)) }

func (b *bucket) within(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, s3Timeout(b.flags))
}

// objects lists the snapshots whose keys have a prefix.
func (b *bucket) objects(ctx context.Context, prefix string) (all []minio.ObjectInfo, err error) {
	ctx, cancel := b.within(ctx)
	defer cancel()
	for info := range b.api.ListObjects(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if info.Size > 0 && path.Base(path.Dir(info.Key)) != metadataDir {
			all = append(all, info)
		}
		err = errors.Join(err, info.Err)
	}
	return all, err
}

// expired sorts by the time of the upload, not by the time in the name.
func (b *bucket) expired(ctx context.Context, prefix string) ([]string, error) {
	retention := b.flags.number("etcd-s3-retention", defaultRetention)
	if retention < 1 {
		return nil, nil
	}
	objects, err := b.objects(ctx, b.key(prefix))
	if err != nil {
		return nil, err
	}
	var all []snapshot
	for _, info := range objects {
		all = append(all, snapshot{Name: path.Base(info.Key), Created: info.LastModified})
	}
	return expiredSnapshots(all, "", retention), nil
}

func (b *bucket) remove(ctx context.Context, name string) error {
	ctx, cancel := b.within(ctx)
	defer cancel()
	if _, err := b.api.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{}); err != nil {
		return err
	}
	return errors.Join(
		b.api.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{}),
		b.api.RemoveObject(ctx, b.name, b.key(metadataDir, name), minio.RemoveObjectOptions{}))
}

func (s *server) uploadSnapshot(ctx context.Context, b *bucket, file string) error {
	var system struct{ Metadata metadata }
	if err := s.api.get(ctx, "/api/v1/namespaces/kube-system", &system); err != nil {
		return err
	}
	ctx, cancel := b.within(ctx)
	defer cancel()
	put := func(key, file, contentType string) error {
		_, err := b.api.FPutObject(ctx, b.name, key, file, minio.PutObjectOptions{ContentType: contentType,
			UserMetadata: map[string]string{
				"K3s-Cluster-Id": system.Metadata.UID, "K3s-Node-Name": s.Name,
				"K3s-Token-Hash": tokenHash(s.passwords["server"]),
			}})
		return err
	}
	if extra := metadataPath(file); exists(extra) {
		if err := put(b.key(metadataDir, path.Base(file)), extra, "application/json"); err != nil {
			logf("warning", "Failed to upload snapshot metadata to S3: %v", err)
		}
	}
	if strings.HasSuffix(file, zipSuffix) {
		return put(b.key(path.Base(file)), file, "application/zip")
	}
	return put(b.key(path.Base(file)), file, "application/octet-stream")
}

// downloadSnapshot brings a snapshot into the local directory, and returns its path.
func (s *server) downloadSnapshot(ctx context.Context, name string) (string, error) {
	logf("info", "Retrieving etcd snapshot %s from S3", name)
	b, err := s.openBucket(ctx, s.config)
	if err != nil {
		return "", err
	}
	dir := s.snapshotDir(s.config)
	if err := dir.ensure(); err != nil {
		return "", err
	}
	ctx, cancel := b.within(ctx)
	defer cancel()
	file := path.Join(dir.path, name)
	if err := b.api.FGetObject(ctx, b.name, b.key(name), file, minio.GetObjectOptions{}); err != nil {
		return "", fmt.Errorf("failed to download snapshot from S3: %w", err)
	}
	err = b.api.FGetObject(ctx, b.name, b.key(metadataDir, name), metadataPath(file), minio.GetObjectOptions{})
	if err != nil && minio.ToErrorResponse(err).StatusCode != http.StatusNotFound {
		return "", fmt.Errorf("failed to download snapshot from S3: %w", err)
	}
	return file, os.Chmod(file, 0o600)
}
