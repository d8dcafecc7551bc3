package k3s

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	_ "github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/all" // Registers the platforms.
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestLocalFilesFindsAReleaseInALocalMirror(t *testing.T) {
	t.Parallel()
	type files = map[string]string
	const release = "v1.36.4+k3s1/"
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte("binary")))
	for name, test := range map[string]struct {
		has    files
		arch   string
		images bool
		// sent has the source of each file on the node.
		sent files
		says string
	}{
		"a version's folder": {
			has:  files{release + "k3s": "binary", release + "sha256sum-amd64.txt": sum + " *k3s\r\n", "k3s": "other"},
			sent: files{stagedBinary: release + "k3s"},
		},
		"the user's own build": {has: files{"k3s": "binary"}, sent: files{stagedBinary: "k3s"}},
		"ARM with images": {
			has: files{"k3s-arm64": "binary", "k3s-airgap-images-arm64.tar.gz": ""}, arch: "arm64", images: true,
			sent: files{stagedBinary: "k3s-arm64", imagesFolder + "proxk3s.tar.gz": "k3s-airgap-images-arm64.tar.gz"},
		},
		"a damaged copy": {
			has: files{"k3s": "bina", "sha256sum-amd64.txt": sum + "  dist/k3s\n"}, says: "does not have the checksum",
		},
		"another processor": {has: files{"k3s": "binary"}, arch: "arm", says: "k3s-armhf"},
		"no images":         {has: files{"k3s": "binary"}, images: true, says: "k3s-airgap-images-amd64.tar.zst"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mirror := t.TempDir()
			for path, content := range test.has {
				require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(mirror, path)), 0o700))
				require.NoError(t, os.WriteFile(filepath.Join(mirror, path), []byte(content), 0o600))
			}
			var problems spec.Problems
			uploads, local := LocalFiles(&spec.Cluster{Mirror: mirror, Images: test.images},
				config.Node{Version: "v1.36.4+k3s1"}, test.arch, guest.FileCache{}, &problems)
			if test.says != "" {
				require.Len(t, problems, 1)
				assert.Contains(t, problems[0].Message, test.says)
				return
			}
			require.NoError(t, problems.Err())
			sent := files{}
			for path, upload := range uploads {
				sent[path] = strings.TrimPrefix(upload.Source, mirror+"/")
			}
			assert.Equal(t, test.sent, sent)
			assert.Equal(t, sum, local.Binary)
		})
	}
}

func TestAChangedArchiveIsSentWithoutARestart(t *testing.T) {
	t.Parallel()
	archive := filepath.Join(t.TempDir(), "app.tar")
	cluster := &spec.Cluster{Mirror: "https://mirror.test", ImageArchives: []string{archive}}
	digests := map[string]bool{}
	for _, content := range []string{"one", "two", "one"} {
		require.NoError(t, os.WriteFile(archive, []byte(content), 0o600))
		_, local := LocalFiles(cluster, config.Node{}, "", guest.FileCache{}, new(spec.Problems))
		assert.Empty(t, local.Binary)
		digests[local.All] = true
	}
	assert.Len(t, digests, 2)
}
