package pve

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Certificate is what an endpoint shows before anyone logs in. None of it is verified.
type Certificate struct {
	// Chain starts with the endpoint's own certificate.
	Chain []*x509.Certificate
	// Release is empty if the login page does not show it.
	Release Release
}

var releaseInPage = regexp.MustCompile(`pvemanagerlib\.js\?ver=(\d+\.\d+)`)

// FetchCertificate fetches an endpoint's login page. It sends no credentials, and so accepts any certificate.
func FetchCertificate(ctx context.Context, endpoint string) (Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint+"/", nil)
	if err != nil {
		return Certificate{}, err
	}
	// The transport follows no redirect, which could bring another server's certificate.
	response, err := NewClient(spec.Proxmox{Insecure: true}).http.Transport.RoundTrip(request)
	if err != nil {
		return Certificate{}, fmt.Errorf("%s does not answer: %w; %s", endpoint, err, remedy(err))
	}
	defer response.Body.Close()
	if response.TLS == nil {
		return Certificate{}, fmt.Errorf("%s would get the credentials unencrypted; use https://", endpoint)
	}
	certificate := Certificate{Chain: response.TLS.PeerCertificates}
	page, _ := io.ReadAll(io.LimitReader(response.Body, 1<<16)) // The release is only a hint.
	if match := releaseInPage.FindSubmatch(page); match != nil {
		certificate.Release = Release(match[1])
	}
	return certificate, nil
}

// Fingerprint returns the fingerprint of the endpoint's certificate, as Proxmox shows it.
func (c Certificate) Fingerprint() string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(c.Chain[0].Raw)), " ", ":")
}

// PEM is the endpoint's certificate. As a caCert, it trusts that certificate alone.
func (c Certificate) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Chain[0].Raw}))
}

// Verify checks the certificate for a host name against caCert. If caCert is empty, it uses the system's CAs.
func (c Certificate) Verify(name, caCert string) error {
	options := x509.VerifyOptions{DNSName: name, Intermediates: x509.NewCertPool()}
	for _, certificate := range c.Chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if caCert != "" {
		options.Roots = x509.NewCertPool()
		options.Roots.AppendCertsFromPEM([]byte(caCert))
	}
	if _, err := c.Chain[0].Verify(options); err != nil {
		return fmt.Errorf("%w; %s", err, remedy(err))
	}
	return nil
}

// RootCA is the certificate of the Proxmox cluster's own CA, which its hosts do not send in a handshake.
func (c *Client) RootCA(ctx context.Context) (string, error) {
	var certificates []struct{ Filename, PEM string }
	err := c.get(ctx, "/nodes/localhost/certificates/info", nil, &certificates)
	for _, certificate := range certificates {
		if certificate.Filename == "pve-root-ca.pem" {
			return certificate.PEM, nil
		}
	}
	return "", err
}
