package tools

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCacheBuildsEachRecipeOnceAndKeepsNoFailure(t *testing.T) {
	c := cache{dir: t.TempDir(), progress: io.Discard}
	var builds atomic.Int32
	r := recipe{name: "tool", key: "one", build: func(_ context.Context, dir string) error {
		build := builds.Add(1)
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(build)), nil, 0o644); err != nil || build > 1 {
			return err
		}
		return errors.New("disk full")
	}}
	ensure := func(ctx context.Context) error {
		_, err := c.ensure(ctx, r)
		return err
	}

	require.ErrorContains(t, ensure(t.Context()), "disk full")
	require.NoError(t, Together(t.Context(), ensure, ensure, ensure))
	dir, err := c.ensure(t.Context(), r)
	require.NoError(t, err)
	require.EqualValues(t, 2, builds.Load())
	require.NoFileExists(t, filepath.Join(dir, "1"))
	require.FileExists(t, filepath.Join(dir, "2"))

	r.key = "two"
	dir, err = c.ensure(t.Context(), r)
	require.NoError(t, err)
	require.FileExists(t, filepath.Join(dir, "3"))
}

func TestReleaseDownloadsAreVerified(t *testing.T) {
	site := t.TempDir()
	write := func(path string, content []byte) {
		path = filepath.Join(site, path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, content, 0o755))
	}
	bin := "kubernetes/v" + KubernetesVersion + "/bin/linux/" + runtime.GOARCH + "/"
	for _, name := range kubernetesPrograms {
		write(bin+name, []byte(name))
		write(bin+name+".sha256", fmt.Appendf(nil, "%x", sha256.Sum256([]byte(name))))
	}
	release, folder := "etcd/v"+EtcdVersion+"/", "etcd-v"+EtcdVersion+"-linux-"+runtime.GOARCH
	for _, name := range etcdPrograms {
		write(folder+"/"+name, []byte(name))
	}
	write("linux-"+runtime.GOARCH+"/helm", []byte("helm"))
	args := []string{"-C", site, "-czf", filepath.Join(site, "archive"), folder, "linux-" + runtime.GOARCH}
	require.NoError(t, Run(t.Context(), nil, "tar", args...))
	archive, err := os.ReadFile(filepath.Join(site, "archive"))
	require.NoError(t, err)
	write(release+folder+".tar.gz", archive)
	write(release+"SHA256SUMS", fmt.Appendf(nil, "0123  other.zip\n%x  %s.tar.gz\n", sha256.Sum256(archive), folder))
	helm := "helm-v" + HelmVersion + "-linux-" + runtime.GOARCH + ".tar.gz"
	write(helm, archive)
	write(helm+".sha256sum", fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive), helm))

	server := httptest.NewServer(http.FileServer(http.Dir(site)))
	defer server.Close()
	upstream := releases{kubernetes: server.URL + "/kubernetes", etcd: server.URL + "/etcd", helm: server.URL}

	dir := t.TempDir()
	require.NoError(t, upstream.install(t.Context(), dir))
	for _, name := range []string{"kubelet", "etcdctl", "helm"} {
		content, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Equal(t, name, string(content))
	}

	write(release+folder+".tar.gz", append(archive, 0))
	require.ErrorContains(t, upstream.install(t.Context(), t.TempDir()), ".tar.gz does not match its checksum")
	write(bin+"kubelet", []byte("damaged"))
	require.ErrorContains(t, upstream.install(t.Context(), t.TempDir()), "kubelet does not match its checksum")
}
