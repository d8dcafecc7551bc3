package observe

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGitAlsoIgnoresABackupFolderThatExisted(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	require.NoError(t, MakePrivateFolder(folder))
	require.FileExists(t, filepath.Join(folder, ".gitignore"))
}
