package backup

import (
	"archive/zip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newSnapshot writes an etcd snapshot of a cluster whose tokens are "servers" and "agents". K3s's bootstrap key has an
// older, empty revision too.
func newSnapshot(t *testing.T) string {
	files := must(json.Marshal(map[string]any{
		"PasswdFile": map[string][]byte{
			"Content": []byte("servers,server,server,k3s:server\nagents,node,node,k3s:agent\n"),
		},
	}))
	aead := must(cipher.NewGCM(must(aes.NewCipher(must(pbkdf2.Key(sha1.New, "servers", []byte("salt"), 4096, 32))))))
	nonce := make([]byte, aead.NonceSize())
	sum := sha256.Sum256([]byte("servers"))

	path := filepath.Join(t.TempDir(), "snapshot")
	database := must(bbolt.Open(path, 0o600, nil))
	require.NoError(t, database.Update(func(tx *bbolt.Tx) error {
		revisions := must(tx.CreateBucket([]byte("key")))
		for i, value := range []string{
			"", "salt:" + base64.StdEncoding.EncodeToString(aead.Seal(nonce, nonce, files, nil)),
		} {
			message := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType),
				"/bootstrap/"+hex.EncodeToString(sum[:])[:12])
			message = protowire.AppendVarint(protowire.AppendTag(message, 2, protowire.VarintType), 300)
			message = protowire.AppendString(protowire.AppendTag(message, 5, protowire.BytesType), value)
			require.NoError(t, revisions.Put([]byte{byte(i)}, message))
		}
		return nil
	}))
	require.NoError(t, database.Close())
	content := must(os.ReadFile(path))
	hash := sha256.Sum256(content)
	require.NoError(t, os.WriteFile(path, append(content, hash[:]...), 0o600))
	return path
}

// zipped writes a zip file. entries are pairs of a name and its content.
func zipped(t *testing.T, entries ...string) string {
	path := filepath.Join(t.TempDir(), "file.zip")
	require.NoError(t, createFile(path, func(to io.Writer) error {
		archive := zip.NewWriter(to)
		for i := 0; i < len(entries); i += 2 {
			must(io.WriteString(must(archive.Create(entries[i])), entries[i+1]))
		}
		return archive.Close()
	}))
	return path
}

func open(t *testing.T, path string, token spec.Secret) (k3s.Credentials, *Manifest, error) {
	snapshot, manifest, err := unpack(path, t.TempDir())
	if err != nil {
		return k3s.Credentials{}, nil, err
	}
	tokens, err := verify(snapshot, token)
	return tokens, manifest, err
}

func TestEveryKindOfFileGivesItsTokens(t *testing.T) {
	plain := newSnapshot(t)
	backup := filepath.Join(t.TempDir(), "new", "backup.zip")
	require.NoError(t, write(backup, Manifest{Format: format}, map[string]string{snapshotEntry: plain}))
	require.ErrorContains(t, write(backup, Manifest{}, nil), "exists, and was not touched")

	for _, path := range []string{plain, backup, zipped(t, "on-demand-1", string(must(os.ReadFile(plain))))} {
		for _, token := range []spec.Secret{"servers", "K10abc::server:servers\r\n"} {
			tokens, manifest, err := open(t, path, token)
			require.NoError(t, err)
			require.Equal(t, k3s.Credentials{ServerToken: "servers", AgentToken: "agents"}, tokens)
			require.Equal(t, path == backup, manifest != nil)
		}
		_, _, err := open(t, path, "agents")
		require.ErrorIs(t, err, errWrongToken)
	}
}

// Users keep their backups, so a manifest in format 1 must stay readable.
func TestFirstFormatOpens(t *testing.T) {
	const manifestJSON = `{"format":1,"cluster":"home","time":"2026-03-01T12:00:00Z","version":"v1.36.4+k3s1",` +
		`"fixed":{"cluster.name":"home"},"serverToken":"servers"}`
	snapshot := string(must(os.ReadFile(newSnapshot(t))))
	_, manifest, err := open(t, zipped(t, "snapshot", snapshot, "manifest.json", manifestJSON), "servers")
	require.NoError(t, err)
	require.Equal(t, []any{"home", 2026, "servers"},
		[]any{manifest.Cluster, manifest.Time.Year(), manifest.ServerToken})

	problems := manifest.mismatches(config.WithDefaults(spec.Stack{
		Cluster: &spec.Cluster{Name: "other", Version: "v1.35.0+k3s1", Pools: map[string]spec.Pool{"a": {Count: 1}}},
	}))
	require.ErrorContains(t, problems.Err(), "cluster.name: is other, and the backup's is home")
	require.ErrorContains(t, problems.Err(), "cluster.version: is older than the backup's v1.36.4+k3s1")
}

func TestDamagedFilesAreReported(t *testing.T) {
	good := must(os.ReadFile(newSnapshot(t)))
	file := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		return path
	}
	for name, path := range map[string]string{
		"empty":       file(nil),
		"cut":         file(good[:len(good)-1]),
		"flipped":     file(append([]byte{^good[0]}, good[1:]...)),
		"no manifest": zipped(t, "snapshot", string(good), "other", ""),
		"no snapshot": zipped(t, "manifest.json", `{"format":1}`, "other", ""),
		"empty zip":   zipped(t),
	} {
		_, _, err := open(t, path, "servers")
		require.ErrorIs(t, err, errDamaged, name)
	}
	_, _, err := open(t, zipped(t, "manifest.json", `{"format":2}`, "snapshot", ""), "servers")
	require.ErrorContains(t, err, "newer proxk3s")
}
