package ssh

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/pem"

	"golang.org/x/crypto/ssh"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// DeriveKey makes an Ed25519 key in OpenSSH's format from a random seed. It does not use ssh.MarshalPrivateKey, which
// adds random bytes and so would show a change on every run.
func DeriveKey(seed string) spec.Secret {
	sum := sha256.Sum256([]byte(seed))
	private := ed25519.NewKeyFromSeed(sum[:])
	public := []byte(private.Public().(ed25519.PublicKey))

	body := ssh.Marshal(struct {
		Check1, Check2  uint32
		Type            string
		Public, Private []byte
		Comment         string
	}{Type: ssh.KeyAlgoED25519, Public: public, Private: private, Comment: "proxk3s"})
	for padding := byte(1); len(body)%8 != 0; padding++ {
		body = append(body, padding)
	}
	file := ssh.Marshal(struct {
		Cipher, KDF, KDFOptions string
		Keys                    uint32
		Public, Private         []byte
	}{Cipher: "none", KDF: "none", Keys: 1, Private: body, Public: ssh.Marshal(struct {
		Type string
		Key  []byte
	}{ssh.KeyAlgoED25519, public})})
	return spec.Secret(pem.EncodeToMemory(&pem.Block{
		Type: "OPENSSH PRIVATE KEY", Bytes: append([]byte("openssh-key-v1\x00"), file...),
	}))
}

// PublicKey returns the authorized_keys line for a private key, or "" if the key cannot be parsed.
func PublicKey(private spec.Secret) string {
	signer, err := ssh.ParsePrivateKey([]byte(private))
	if err != nil {
		return ""
	}
	return keyLine(signer.PublicKey())
}

// ParseHostKey reads a .pub file, and drops its comment.
func ParseHostKey(file string) (string, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(file))
	if err != nil {
		return "", err
	}
	return keyLine(key), nil
}
