package pve

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
)

var isPasswordHash = matches(`\$([156]|2[ay])(\$.+){2}`)

// hashPassword keeps a guest's password out of its config and seed.
func hashPassword(password string) string {
	if password == "" || isPasswordHash(password) {
		return password
	}
	return sha256Crypt([]byte(password), []byte(rand.Text()[:8]))
}

// sha256Crypt is crypt(3)'s method $5$, which a guest must be able to verify.
func sha256Crypt(key, salt []byte) string {
	sum := func(parts ...[]byte) []byte {
		digest := sha256.Sum256(bytes.Join(parts, nil))
		return digest[:]
	}
	stretch := func(digest []byte, n int) []byte { return bytes.Repeat(digest, n/len(digest)+1)[:n] }
	pick := func(first bool, a, b []byte) []byte {
		if first {
			return a
		}
		return b
	}

	alternate := sum(key, salt, key)
	parts := [][]byte{key, salt, stretch(alternate, len(key))}
	for n := len(key); n > 0; n /= 2 {
		parts = append(parts, pick(n%2 == 1, alternate, key))
	}
	digest := sum(parts...)
	p := stretch(sum(bytes.Repeat(key, len(key))), len(key))
	s := stretch(sum(bytes.Repeat(salt, 16+int(digest[0]))), len(salt))
	for round := range 5000 {
		odd := round%2 == 1
		digest = sum(pick(odd, p, digest), pick(round%3 != 0, s, nil), pick(round%7 != 0, p, nil), pick(odd, digest, p))
	}

	const alphabet = "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	text := []byte("$5$" + string(salt) + "$")
	encode := func(bits, characters int) {
		for range characters {
			text, bits = append(text, alphabet[bits%64]), bits/64
		}
	}
	for i := range 10 {
		at := func(offset int) int { return int(digest[(21*i+offset)%30]) }
		encode(at(0)<<16|at(10)<<8|at(20), 4)
	}
	encode(int(digest[31])<<8|int(digest[30]), 3)
	return string(text)
}
