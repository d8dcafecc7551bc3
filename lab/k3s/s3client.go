package k3s

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

func s3Timeout(c config) time.Duration {
	timeout, _ := time.ParseDuration(c.get("etcd-s3-timeout"))
	return cmp.Or(timeout, 5*time.Minute)
}

// openBucket returns nil without etcd-s3. A bucket that has answered once is not checked again
// until K3s restarts, so from then on an outage no longer fails `etcd-snapshot save`.
func (s *server) openBucket(ctx context.Context, c config) (*bucket, error) {
	if !c.on("etcd-s3") {
		return nil, nil
	}
	flags, err := s.s3Flags(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("failed to initialize S3 client: %w", err)
	}
	key := string(toJSON(flags))
	if known, ok := s.buckets.Load(key); ok {
		return known.(*bucket), nil
	}
	b, err := newBucket(ctx, flags)
	if err != nil {
		return nil, fmt.Errorf("failed to initialize S3 client: %w", err)
	}
	s.buckets.Store(key, b)
	return b, nil
}

// s3Flags returns the settings for S3. Those in etcd-s3-config-secret count only if no other S3 flag is set.
func (s *server) s3Flags(ctx context.Context, c config) (config, error) {
	flags := maps.Clone(c)
	maps.DeleteFunc(flags, func(name string, _ []string) bool {
		return !strings.HasPrefix(name, "etcd-s3-") || name == "etcd-s3-retention" || name == "etcd-s3-config-secret"
	})
	name, unset := c.get("etcd-s3-config-secret"), len(flags) == 0
	flags["etcd-s3-retention"] = []string{cmp.Or(c.get("etcd-s3-retention"), c.get("etcd-snapshot-retention"))}
	switch {
	case !unset:
		return flags, nil
	case name == "":
		return nil, errors.New("s3 configuration was not set")
	case s.config.on("cluster-reset"):
		return nil, errors.New(
			"cannot use S3 config secret when restoring snapshot; configuration must be set in CLI or config file")
	}
	var secret struct{ Data map[string][]byte }
	if err := s.api.get(ctx, secretsPath+"/"+name, &secret); err != nil {
		return nil, fmt.Errorf("failed to get config from etcd-s3-config-secret %q: %w", name, err)
	}
	for key, value := range secret.Data {
		flags[key] = []string{string(value)}
		switch key {
		case "etcd-s3-endpoint-ca":
			flags[key] = []string{base64.StdEncoding.EncodeToString(value)}
		case "etcd-s3-endpoint-ca-name":
			return nil, notSimulated(key)
		}
	}
	return flags, nil
}

func newBucket(ctx context.Context, c config) (*bucket, error) {
	name, endpoint, key := c.get("etcd-s3-bucket"), c.get("etcd-s3-endpoint"), c.get("etcd-s3-access-key")
	if name == "" {
		return nil, errors.New("s3 bucket name was not set")
	}
	// Without these, K3s would contact Amazon and a cloud's metadata service.
	if endpoint == "" || key == "" {
		return nil, notSimulated("S3 without an endpoint and an access key")
	}
	transport, err := s3Transport(c)
	if err != nil {
		return nil, err
	}
	lookups := map[string]minio.BucketLookupType{"dns": minio.BucketLookupDNS, "path": minio.BucketLookupPath}
	api, err := minio.New(endpoint, &minio.Options{
		Creds:        credentials.NewStaticV4(key, c.get("etcd-s3-secret-key"), c.get("etcd-s3-session-token")),
		Secure:       !c.on("etcd-s3-insecure"),
		Region:       cmp.Or(c.get("etcd-s3-region"), "us-east-1"),
		Transport:    transport,
		BucketLookup: lookups[strings.ToLower(c.get("etcd-s3-bucket-lookup-type"))],
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, s3Timeout(c))
	defer cancel()
	if found, err := api.BucketExists(ctx, name); err != nil {
		return nil, fmt.Errorf("failed to test for existence of bucket %s: %w", name, err)
	} else if !found {
		return nil, fmt.Errorf("bucket %s does not exist", name)
	}
	return &bucket{api: api, name: name, folder: c.get("etcd-s3-folder"), flags: c}, nil
}

func s3Transport(c config) (*http.Transport, error) {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableCompression: true, IdleConnTimeout: time.Minute,
		TLSClientConfig: &tls.Config{InsecureSkipVerify: c.on("etcd-s3-skip-ssl-verify")},
	}
	if proxy := c.get("etcd-s3-proxy"); proxy == "none" {
		transport.Proxy = nil
	} else if proxy != "" {
		u, err := url.Parse(proxy)
		if err != nil || u.Scheme == "" || u.Host == "" {
			return nil, errors.New("proxy URL must include scheme and host")
		}
		transport.Proxy = http.ProxyURL(u)
	}
	authorities := strings.Fields(c.get("etcd-s3-endpoint-ca"))
	if len(authorities) == 0 || c.on("etcd-s3-skip-ssl-verify") {
		return transport, nil
	}
	roots, loaded := x509.NewCertPool(), false
	for _, authority := range authorities {
		// A path that happens to be valid base64 is never opened.
		data, err := base64.StdEncoding.DecodeString(authority)
		if err != nil {
			data, err = os.ReadFile(authority)
			if err != nil {
				return nil, err
			}
		}
		loaded = roots.AppendCertsFromPEM(data) || loaded
	}
	if !loaded {
		return nil, errors.New("no certificates loaded from etcd-s3-endpoint-ca")
	}
	transport.TLSClientConfig.RootCAs = roots
	return transport, nil
}
