package k3s

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	day         = 24 * time.Hour
	caLife      = 3650 * day
	leafLife    = 365 * day
	renewWithin = 120 * day
)

// keyPair is a certificate with its key, parsed and as PEM.
type keyPair struct {
	tls.Certificate
	crt, key []byte
}

func parsePair(crt, key []byte) (keyPair, error) {
	parsed, err := tls.X509KeyPair(crt, key)
	return keyPair{parsed, crt, key}, err
}

// readPair reads base.crt and base.key.
func readPair(base string) (keyPair, error) {
	crt, err := os.ReadFile(base + ".crt")
	if err != nil {
		return keyPair{}, err
	}
	key, err := os.ReadFile(base + ".key")
	if err != nil {
		return keyPair{}, err
	}
	return parsePair(crt, key)
}

func (p keyPair) write(base string) error {
	name := filepath.Base(base)
	return files{name + ".crt": p.crt, name + ".key": p.key}.write(filepath.Dir(base))
}

func newKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), err
}

// sign makes a key and its certificate. The zero keyPair makes it self-signed.
func (p keyPair) sign(cert *x509.Certificate, life time.Duration) (keyPair, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return keyPair{}, err
	}
	if p.Leaf == nil {
		p.Leaf, p.PrivateKey = cert, key
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(life)
	der, err := x509.CreateCertificate(rand.Reader, cert, p.Leaf, key.Public(), p.PrivateKey)
	if err != nil {
		return keyPair{}, err
	}
	return parsePair(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM)
}

// ensureCA reads the CA at base, or creates it.
func ensureCA(base string) (keyPair, error) {
	if exists(base+".crt") && exists(base+".key") {
		return readPair(base)
	}
	ca, err := keyPair{}.sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("k3s-%s@%d", filepath.Base(base), time.Now().Unix())},
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}, caLife)
	if err != nil {
		return ca, err
	}
	return ca, ca.write(base)
}

// leaf describes a client's certificate or, with hosts, a server's.
type leaf struct {
	name   string
	groups []string
	hosts  []string
}

func (l leaf) template() *x509.Certificate {
	cert := &x509.Certificate{
		Subject:     pkix.Name{CommonName: l.name, Organization: l.groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, host := range l.hosts {
		cert.ExtKeyUsage[0] = x509.ExtKeyUsageServerAuth
		if ip := net.ParseIP(host); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return cert
}

// ensure keeps the certificate at base. It issues a new one if that is missing, is signed by another CA, lacks a host
// name or expires soon.
func (l leaf) ensure(base string, ca keyPair) (keyPair, error) {
	old, err := readPair(base)
	if err == nil && old.Leaf.CheckSignatureFrom(ca.Leaf) == nil && time.Until(old.Leaf.NotAfter) > renewWithin &&
		!slices.ContainsFunc(l.hosts, func(host string) bool { return old.Leaf.VerifyHostname(host) != nil }) {
		return old, nil
	}
	pair, err := ca.sign(l.template(), leafLife)
	if err != nil {
		return pair, err
	}
	logf("info", "certificate %s signed by %s: notAfter=%s", pair.Leaf.Subject, ca.Leaf.Subject, pair.Leaf.NotAfter)
	return pair, pair.write(base)
}

// kubeconfig is laid out as K3s's is, since scripts edit it as text.
func kubeconfig(url, name string, ca []byte, user keyPair) []byte {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Appendf(nil, `apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: %[3]s
    server: %[1]s
  name: %[2]s
contexts:
- context:
    cluster: %[2]s
    user: %[2]s
  name: %[2]s
current-context: %[2]s
kind: Config
users:
- name: %[2]s
  user:
    client-certificate-data: %[4]s
    client-key-data: %[5]s
`, url, name, encode(ca), encode(user.crt), encode(user.key))
}
