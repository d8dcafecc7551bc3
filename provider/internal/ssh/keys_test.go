package ssh

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// If the same seed gave another key, every stack would be locked out of its nodes.
func TestDeriveKeyNeverChanges(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPFl4eX3wpDlLy7e8/urYMuudL/TJ0+OXuHeM0XJVKFm",
		PublicKey(DeriveKey("seed")))
	assert.NotEqual(t, PublicKey(DeriveKey("seed")), PublicKey(DeriveKey("seed2")))
}

func TestOpenSSHReadsADerivedKey(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("ssh-keygen"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs ssh-keygen")
	}
	path := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(path, []byte(DeriveKey("seed")), 0o600))
	public, err := exec.Command("ssh-keygen", "-y", "-f", path).Output()
	require.NoError(t, err)
	line, err := ParseHostKey(string(public))
	require.NoError(t, err)
	assert.Equal(t, PublicKey(DeriveKey("seed")), line)
}
