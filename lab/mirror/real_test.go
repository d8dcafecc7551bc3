package mirror

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const realVersion = "v1.34.3+k3s1"

// downloaded creates the folder of a release, as a user would after downloading it.
func downloaded(t *testing.T) (dir, release string) {
	dir = t.TempDir()
	release = filepath.Join(dir, realVersion)
	require.NoError(t, os.Mkdir(release, 0o755))
	files := folder{k3sBinary: []byte("real"), k3sImages: []byte("images")}
	files[k3sChecksums] = checksums(files, "%s  %s\n")
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(release, name), content, 0o644))
	}
	return dir, release
}

func TestRealK3sIsServedAsItIsAndAlone(t *testing.T) {
	dir, _ := downloaded(t)
	releases, err := ReadK3s(dir)
	require.NoError(t, err)
	m := New([]byte("stand-in"))
	m.ServeK3s(releases)

	require.Equal(t, "real", fetch(t, m, "/k3s/v1.34.3%2Bk3s1/k3s"))
	require.Equal(t, "images", fetch(t, m, "/k3s/v1.34.3%2Bk3s1/"+k3sImages))
	require.Contains(t, fetch(t, m, "/k3s/v1.34.3%2Bk3s1/"+k3sChecksums), digest([]byte("real"))+"  k3s\n")
	status, _ := get(m, "/k3s/v1.34.4%2Bk3s1/k3s")
	require.Equal(t, http.StatusNotFound, status)

	defer m.Corrupt("/k3s/" + realVersion + "/k3s")()
	require.NotEqual(t, "real", fetch(t, m, "/k3s/v1.34.3%2Bk3s1/k3s"))
}

func TestABadFolderOfK3sIsNamed(t *testing.T) {
	dir, release := downloaded(t)
	refused := func(dir, phrase string) {
		t.Helper()
		_, err := ReadK3s(dir)
		require.ErrorContains(t, err, phrase)
	}
	refused(filepath.Join(dir, "absent"), "no such file")
	refused(release, "put the files of each in a folder named like")

	require.NoError(t, os.WriteFile(filepath.Join(release, k3sBinary), []byte("re"), 0o644))
	refused(dir, "does not list the checksum of the k3s")
	require.NoError(t, os.Remove(filepath.Join(release, k3sImages)))
	refused(dir, "lacks "+k3sImages)
}
