package pve

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/netip"
	"time"
)

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// authority is the cluster's own CA.
type authority struct{ tls.Certificate }

// CACert returns the certificate, in PEM, that the hosts' certificates are signed with.
func (s *Simulator) CACert() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.ca.Leaf.Raw})
}

// listCertificates lists only the CA. Proxmox also lists the host's own certificate, after the CA.
func (c *call) listCertificates() (any, error) {
	ca := c.ca.Leaf
	return []object{
		{
			"filename": "pve-root-ca.pem", "pem": string(c.CACert()), "notbefore": ca.NotBefore.Unix(),
			"notafter": ca.NotAfter.Unix(),
		},
	}, nil
}

func newAuthority() (*authority, error) {
	cert, err := sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "Proxmox Virtual Environment"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil)
	return &authority{cert}, err
}

func (a *authority) issue(h Host) (tls.Certificate, error) {
	return sign(&x509.Certificate{
		Subject:     pkix.Name{CommonName: h.Name},
		DNSNames:    []string{h.Name, "localhost"},
		IPAddresses: []net.IP{h.Address.AsSlice(), loopback.AsSlice()},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a)
}

// sign makes a key and its certificate, self-signed if there is no issuer.
func sign(template *x509.Certificate, issuer *authority) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	if issuer == nil {
		issuer = &authority{tls.Certificate{Leaf: template, PrivateKey: key}}
	}
	template.NotBefore, template.NotAfter = time.Now().AddDate(0, 0, -1), time.Now().AddDate(1, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
