package backup

import (
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"filippo.io/age"
	"github.com/stretchr/testify/require"
	gossh "golang.org/x/crypto/ssh"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func clusterWithKeys(authorized ...string) Cluster {
	c := Cluster{observed: &observe.Cluster{}}
	c.Spec.Cluster = &spec.Cluster{SSH: spec.SSH{AuthorizedKeys: authorized}}
	c.observed.Record.Credentials.PrivateKey = ssh.DeriveKey("stack")
	return c
}

func saved(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestWhoOpensABackup(t *testing.T) {
	mine, given := ssh.DeriveKey("mine"), must(age.GenerateX25519Identity())
	locked := must(gossh.MarshalPrivateKeyWithPassphrase(must(gossh.ParseRawPrivateKey([]byte(mine))), "", []byte("pw")))
	read := func(content []byte) []age.Identity {
		return must(Identities(saved(t, content), func(string) (string, error) { return "pw", nil }))
	}
	c := clusterWithKeys(`from="192.0.2.1" ` + ssh.PublicKey(mine) + " me@laptop")
	keys := map[string][]age.Identity{
		"mine": read([]byte(mine)), "mine, locked": read(pem.EncodeToMemory(locked)), "the stack's": c.ownIdentity(),
		"given": read([]byte("# Made today.\n" + given.String() + "\n")), "none": nil,
	}
	snapshot, list := newSnapshot(t), saved(t, []byte("# Ours.\r\n"+given.Recipient().String()+"\r\n"))
	for _, test := range []struct{ recipients, opens []string }{
		{nil, []string{"mine", "mine, locked", "the stack's"}},
		{[]string{given.Recipient().String()}, []string{"given", "the stack's"}},
		{[]string{list, ssh.PublicKey(mine)}, []string{"given", "mine", "mine, locked", "the stack's"}},
	} {
		path := filepath.Join(t.TempDir(), "backup")
		require.NoError(t, write(path, Manifest{ServerToken: "servers"}, map[string]string{snapshotEntry: snapshot},
			must(c.Recipients(test.recipients))...))
		var opens []string
		for name, identities := range keys {
			unpacked, manifest, err := unpack(path, t.TempDir(), identities...)
			if !errors.Is(err, errNoKey) {
				require.NoError(t, err)
				must(verify(unpacked, spec.Secret(manifest.ServerToken)))
				opens = append(opens, name)
			}
		}
		require.ElementsMatch(t, test.opens, opens)

		whole := must(os.ReadFile(path))
		_, _, err := unpack(saved(t, whole[:len(whole)-1]), t.TempDir(), c.ownIdentity()...)
		require.ErrorContains(t, err, "that the file is whole")
	}
}

func TestTheStacksOwnKeyAloneEncryptsNothing(t *testing.T) {
	require.Empty(t, must(clusterWithKeys().Recipients(nil)), "such a backup would be lost with the state")
}

func TestWrongKeysAreRefusedWithoutBeingShown(t *testing.T) {
	private := ssh.DeriveKey("mine")
	for _, given := range []string{"", "missing.pub", "age1typo", string(private), saved(t, []byte(private))} {
		_, err := clusterWithKeys().Recipients([]string{given})
		require.Equal(t, errRecipient, err)
	}
	_, err := Identities(saved(t, []byte(ssh.PublicKey(private))), nil)
	require.ErrorContains(t, err, "holds no private key")
}

func TestAnEncryptedBackupIsToldByItsWholeName(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]bool{
		"home-20260301-120000.zip.age": true, "home-before-upgrade.zip.age": true,
		"homelab-20260301-120000.zip.age": false, "home-2-20260301-120000.zip.age": false,
	} {
		require.Equal(t, want, isNamedFor(file, "home"), file)
	}
}
