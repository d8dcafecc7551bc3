package backup

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	errDamaged    = errors.New("it is damaged, or is no backup or etcd snapshot; use another copy")
	errWrongToken = errors.New("it was made with another server token; give that one with --token-file")
)

// verify makes the checks that K3s would make only after it has moved the cluster's data away. It returns the tokens of
// the snapshot's cluster.
func verify(path string, token spec.Secret) (k3s.Credentials, error) {
	if err := checkHash(path); err != nil {
		return k3s.Credentials{}, err
	}
	// K3s keeps its CAs and passwords under this key, encrypted.
	password := passwordOf(token)
	encrypted, err := lookUp(path, fmt.Sprintf("/bootstrap/%.6x", sha256.Sum256([]byte(password))))
	if err != nil {
		return k3s.Credentials{}, fmt.Errorf("%w (%w)", errDamaged, err)
	}
	var files struct{ PasswdFile struct{ Content []byte } }
	if text, err := decrypt(password, encrypted); err != nil || json.Unmarshal(text, &files) != nil {
		return k3s.Credentials{}, errWrongToken
	}
	logins, _ := csv.NewReader(bytes.NewReader(files.PasswdFile.Content)).ReadAll()
	for _, login := range logins {
		if len(login) > 1 && login[1] == "node" {
			tokens := k3s.Credentials{ServerToken: spec.Secret(password), AgentToken: spec.Secret(login[0])}
			stored, err := lookUp(path, k3s.FormerTokensKey)
			tokens.FormerTokens = k3s.OpenFormerTokens(stored, tokens.ServerToken)
			return tokens, err
		}
	}
	return k3s.Credentials{}, errors.New("it holds no token for agents; restore it with K3s itself")
}

// passwordOf returns the password in a token. The token may have the short form, or the long form of K3s's token file.
func passwordOf(token spec.Secret) string {
	password := strings.TrimSpace(string(token))
	if _, login, long := strings.Cut(password, "::"); long && strings.HasPrefix(password, "K10") {
		_, password, _ = strings.Cut(login, ":")
	}
	return password
}

// checkHash compares the SHA-256 that etcd puts at the end of a snapshot with what comes before it.
func checkHash(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	hash := sha256.New()
	if _, err := io.CopyN(hash, file, info.Size()-sha256.Size); err != nil {
		return err
	}
	trailer, err := io.ReadAll(file)
	if err != nil || info.Size() <= sha256.Size || !bytes.Equal(trailer, hash.Sum(nil)) {
		return errDamaged
	}
	return nil
}

// lookUp returns the last value of a key in a snapshot. etcd stores each revision under its number, as a KeyValue
// message.
func lookUp(path, key string) (value []byte, err error) {
	database, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	defer database.Close()
	const keyField, valueField = 1, 5
	err = database.View(func(tx *bbolt.Tx) error {
		revisions := tx.Bucket([]byte("key"))
		if revisions == nil {
			return errors.New("it has no keys")
		}
		return revisions.ForEach(func(_, message []byte) error {
			if string(field(message, keyField)) == key {
				value = bytes.Clone(field(message, valueField))
			}
			return nil
		})
	})
	return value, err
}

// field returns a bytes field of a protobuf message, or nil.
func field(message []byte, wanted protowire.Number) []byte {
	for {
		number, _, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil
		}
		if number == wanted {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			return value
		}
		message = message[length:]
	}
}

// decrypt decrypts a value of the form salt:base64(nonce + ciphertext).
func decrypt(password string, encrypted []byte) ([]byte, error) {
	salt, encoded, _ := bytes.Cut(encrypted, []byte(":"))
	ciphertext, err := base64.StdEncoding.DecodeString(string(encoded))
	if err != nil {
		return nil, err
	}
	key, err := pbkdf2.Key(sha1.New, password, salt, 4096, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return nil, err
	}
	return aead.Open(nil, nil, ciphertext, nil)
}
