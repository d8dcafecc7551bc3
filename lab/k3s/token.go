package k3s

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"
)

// token is a cluster's password and, in the secure form, the hash of its CA.
type token struct {
	caHash   string
	password string
}

var bootstrapToken = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// parseToken reads a bare password or K10<hash>::<user>:<password>. The user is dropped, because
// K3s logs in as "server" or "node" by its own role, whatever the token says.
func parseToken(s string) (token, error) {
	if s == "" {
		return token{}, errors.New("token must not be empty")
	}
	if bootstrapToken.MatchString(s) {
		return token{}, notSimulated("a token in the bootstrap format")
	}
	secure, ok := strings.CutPrefix(s, "K10")
	if !ok {
		return token{password: s}, nil
	}
	hash, login, _ := strings.Cut(secure, "::")
	_, password, _ := strings.Cut(login, ":")
	if password == "" {
		return token{}, errors.New("invalid token format")
	}
	if hash != "" && len(hash) != 2*sha256.Size {
		return token{}, errors.New("invalid token CA hash length")
	}
	return token{caHash: hash, password: password}, nil
}

func secureToken(ca []byte, user, password string) string {
	return fmt.Sprintf("K10%s::%s:%s", digest(ca), user, password)
}

// verify accepts any CA for a short token.
func (t token) verify(ca []byte) error {
	if t.caHash != "" && t.caHash != digest(ca) {
		return fmt.Errorf("token CA hash does not match the Cluster CA certificate hash: %s != %s", t.caHash,
			digest(ca))
	}
	return nil
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// secret returns the setting name, or else the contents of name-file, which may take a while to appear.
func (c config) secret(ctx context.Context, name string) (string, error) {
	path := c.get(name + "-file")
	if path == "" {
		return c.get(name), nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 4*time.Minute,
		errors.New("timeout while trying to read the file "+path))
	defer cancel()
	var data []byte
	err := retry(ctx, "Waiting for file", func() (err error) {
		data, err = os.ReadFile(path)
		return err
	})
	return strings.TrimSpace(string(data)), err
}
