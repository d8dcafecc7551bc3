package k3s

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// The add-ons' passwords follow from the first server token, which a rotation takes out of use. So the former tokens
// are also kept in the cluster, where each snapshot holds them. They are encrypted with the new token, in a ConfigMap:
// a Secret may be encrypted at rest, and so be unreadable in a snapshot.

const formerTokensName = "proxk3s-former-tokens"

// FormerTokensKey is that ConfigMap's key in etcd.
const FormerTokensKey = "/registry/configmaps/kube-system/" + formerTokensName

// sealedTokens matches one of its values: a salt and the encrypted tokens.
var sealedTokens = regexp.MustCompile(`sealed\.(\w+)\.([0-9a-f]+)\.`)

// storeFormerTokens adds an entry to the ConfigMap. The older ones stay, since a rotation may not finish.
func (a *api) storeFormerTokens(ctx context.Context, c Credentials) error {
	salt := rand.Text()
	sealed, err := c.sealFormerTokens(salt)
	if err != nil {
		return err
	}
	object := fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": %q}, "data": {%q: %q}}`,
		formerTokensName, salt, sealed)
	_, err = a.kubectlWith(ctx, object,
		"apply", "--namespace=kube-system", "--server-side", "--field-manager=proxk3s-"+salt, "--filename=-")
	return err
}

func (c Credentials) sealFormerTokens(salt string) (string, error) {
	aead, err := tokenCipher(c.ServerToken, salt)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("sealed.%s.%x.", salt, aead.Seal(nil, nil, []byte(c.FormerTokens), nil)), nil
}

// OpenFormerTokens reads the ConfigMap as etcd stores it. It returns "" if no entry is for this server token.
func OpenFormerTokens(stored []byte, token spec.Secret) spec.Secret {
	for _, entry := range sealedTokens.FindAllStringSubmatch(string(stored), -1) {
		aead, keyErr := tokenCipher(token, entry[1])
		sealed, hexErr := hex.DecodeString(entry[2])
		if cmp.Or(keyErr, hexErr) != nil {
			continue
		}
		if tokens, err := aead.Open(nil, nil, sealed, nil); err == nil {
			return spec.Secret(tokens)
		}
	}
	return ""
}

// tokenCipher is slow on purpose, since a user may have chosen a weak token.
func tokenCipher(token spec.Secret, salt string) (cipher.AEAD, error) {
	key, err := pbkdf2.Key(sha256.New, string(token), []byte(salt), 600_000, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
