package backup

import (
	"context"
	"crypto/x509"
	"io"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// bucket talks to S3 from this machine and not through a server, so that it works when no server is left.
type bucket spec.S3

func (b bucket) client() (*minio.Client, error) {
	host, secure := config.S3Host(spec.S3(b))
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	if secure && b.CACert != "" {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(b.CACert))
	}
	login := credentials.NewStaticV4(string(b.AccessKey), string(b.SecretKey), "")
	return minio.New(host, &minio.Options{
		Creds: login, Secure: secure, Region: b.Region, Transport: transport, MaxRetries: 3,
	})
}

func (b bucket) Snapshots(ctx context.Context) (all []k3s.Snapshot, err error) {
	client, err := b.client()
	if err != nil {
		return nil, err
	}
	folder := strings.TrimLeft(path.Clean("/"+b.Folder)+"/", "/")
	for object := range client.ListObjectsIter(ctx, b.Bucket, minio.ListObjectsOptions{Prefix: folder}) {
		if object.Err != nil {
			return nil, object.Err
		}
		if !strings.HasSuffix(object.Key, "/") {
			all = append(all, k3s.Snapshot{Name: path.Base(object.Key), Size: object.Size, Time: object.LastModified})
		}
	}
	return all, nil
}

func (b bucket) FetchSnapshot(ctx context.Context, name string, to io.Writer) error {
	client, err := b.client()
	if err != nil {
		return err
	}
	object, err := client.GetObject(ctx, b.Bucket, strings.TrimPrefix(path.Join(b.Folder, name), "/"),
		minio.GetObjectOptions{})
	if err != nil {
		return err
	}
	defer object.Close()
	_, err = io.Copy(to, object)
	return err
}
