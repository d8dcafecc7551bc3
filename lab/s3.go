package lab

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/proxk3s/pulumi-proxk3s/lab/tools"
)

// S3 is a bucket in the lab's network. It is served over plain HTTP.
type S3 struct {
	// Endpoint is host:port.
	Endpoint                     string
	Bucket, AccessKey, SecretKey string

	api *minio.Client
}

// SeaweedFS creates sockets with fixed names in /tmp, so each instance gets its own /tmp, which also holds the data.
// The program is opened before the mount, because the mount may hide it.
const seaweedScript = `exec 3<"$0" && mount -t tmpfs tmpfs /tmp && cd /tmp && exec /proc/self/fd/3 "$@"`

// StartS3 starts SeaweedFS with one empty bucket. A lab can call it only once. The server runs until Close, or until
// guest.Sweep cleans up after a killed lab.
func (l *Lab) StartS3(ctx context.Context) (S3, error) {
	weed, err := tools.SeaweedFS(ctx, os.Stderr)
	if err != nil {
		return S3{}, err
	}
	s := S3{Endpoint: Gateway + ":8333", Bucket: "snapshots", AccessKey: rand.Text(), SecretKey: rand.Text()}
	s.api, err = minio.New(s.Endpoint, &minio.Options{
		Creds: credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""), Region: "us-east-1",
		Transport: l.Client().Transport, MaxRetries: 1,
	})
	if err != nil {
		return S3{}, err
	}

	cmd := l.Guests.HostCommand(context.WithoutCancel(ctx), "unshare", "--mount", "sh", "-c", seaweedScript, weed,
		"server", "-dir=/tmp", "-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.port=8081",
		"-s3", "-s3.ip.bind="+Gateway, "-s3.port.iceberg=0")
	cmd.Env = []string{
		"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "GOGC=400", "AWS_ACCESS_KEY_ID=" + s.AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + s.SecretKey,
	}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return S3{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // It ends only if it is killed or fails, and its output says why.
		cancel()
		close(exited)
	}()
	stop := func() error {
		_ = cmd.Process.Kill() // it may have ended
		<-exited
		return nil
	}
	for {
		err = s.api.MakeBucket(ctx, s.Bucket, minio.MakeBucketOptions{})
		if err == nil {
			l.undo = append(l.undo, stop)
			return s, nil
		}
		if ctx.Err() != nil {
			return S3{}, fmt.Errorf("SeaweedFS did not start: %w\n%s", errors.Join(err, stop()), &output)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

// Keys lists the bucket's objects.
func (s S3) Keys(ctx context.Context) (keys []string, err error) {
	for object := range s.api.ListObjects(ctx, s.Bucket, minio.ListObjectsOptions{Recursive: true}) {
		keys, err = append(keys, object.Key), errors.Join(err, object.Err)
	}
	return keys, err
}
