package k3s

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha1"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBootstrapFormat(t *testing.T) {
	data := bootstrapData{"PasswdFile": {time.Unix(0, 0).UTC(), []byte("abc")}}
	value, err := data.encrypt("secret")
	require.NoError(t, err)

	salt, encoded, _ := strings.Cut(string(value), ":")
	sealed, err := base64.StdEncoding.DecodeString(encoded)
	require.NoError(t, err)
	key, err := pbkdf2.Key(sha1.New, "secret", []byte(salt), 4096, 32)
	require.NoError(t, err)
	block, err := aes.NewCipher(key)
	require.NoError(t, err)
	gcm, err := cipher.NewGCM(block)
	require.NoError(t, err)
	plain, err := gcm.Open(nil, sealed[:12], sealed[12:], nil)
	require.NoError(t, err)
	assert.JSONEq(t, `{"PasswdFile": {"Timestamp": "1970-01-01T00:00:00Z", "Content": "YWJj"}}`, string(plain))

	entries := map[string][]byte{"/bootstrap/2bb80d537b1d": value}
	again, err := decryptBootstrap(entries, "secret")
	require.NoError(t, err)
	assert.Equal(t, data, again)
	_, err = decryptBootstrap(entries, "other")
	assert.ErrorIs(t, err, errOtherToken)
}

func TestChangedAgentTokenStopsTheNextStart(t *testing.T) {
	dir, bootstrapped := t.TempDir(), time.Now().Add(-time.Minute)
	path := dir + "/cred/passwd"
	data := bootstrapData{"PasswdFile": {bootstrapped, []byte("b,node,node,k3s:agent\na,server,server,k3s:server\n")}}
	require.NoError(t, data.reconcile(dir))
	require.NoError(t, writePasswords(path, map[string]string{"server": "a", "node": "b"}))
	require.NoError(t, data.reconcile(dir))

	require.NoError(t, writePasswords(path, map[string]string{"server": "a", "node": "c"}))
	require.ErrorContains(t, data.reconcile(dir), "passwd newer than datastore")

	require.NoError(t, os.Chtimes(path, bootstrapped, bootstrapped))
	require.NoError(t, data.reconcile(dir))
	restored, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, data["PasswdFile"].Content, restored)
}

func TestResetRefusals(t *testing.T) {
	for want, args := range map[string]string{
		"--cluster-reset required": "--cluster-reset-restore-path=a --token=b",
		"server URL is set":        "--cluster-reset --server=https://peer:6443",
		"please pass --token":      "--cluster-reset --cluster-reset-restore-path=a --token-file=b",
	} {
		c, _, err := serverFlags.parse(append(strings.Fields(args), "--data-dir", t.TempDir()))
		require.NoError(t, err)
		assert.ErrorContains(t, checkResetFlags(c), want)
	}
}

func TestS3TrustsOnlyTheGivenCA(t *testing.T) {
	site := httptest.NewUnstartedServer(http.NotFoundHandler())
	site.Config.ErrorLog = quiet
	site.StartTLS()
	defer site.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})
	file := t.TempDir() + "/ca.crt"
	require.NoError(t, writeFile(file, ca))
	for flag, want := range map[string]string{
		"--s3-folder=a":            "unknown authority",
		"--s3-skip-ssl-verify":     "bucket backups does not exist",
		"--s3-endpoint-ca=" + file: "bucket backups does not exist",
		"--s3-endpoint-ca=" + base64.StdEncoding.EncodeToString(ca): "bucket backups does not exist",
	} {
		c, _, err := snapshotFlags.parse([]string{
			flag, "--s3-endpoint", site.Listener.Addr().String(), "--s3-bucket=backups",
			"--s3-access-key=a", "--s3-secret-key=b",
		})
		require.NoError(t, err)
		_, err = newBucket(t.Context(), c)
		assert.ErrorContains(t, err, want, flag)
	}
}
