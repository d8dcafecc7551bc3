package k3s

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

// serveKubeletCert answers the request with which K3s's agent claims its name. The request alone registers the node
// password. The agent may post a certificate request. Otherwise the answer includes a new key.
func (s *server) serveKubeletCert(r *http.Request) (any, error) {
	id := identity{Name: strings.ToLower(r.Header.Get("k3s-Node-Name")), Password: r.Header.Get("k3s-Node-Password")}
	switch kubelet, isKubelet := kubeletName(r); {
	case id.Name == "":
		return nil, &statusError{http.StatusBadRequest, "node name not set"}
	case id.Password == "":
		return nil, &statusError{http.StatusBadRequest, "node password not set"}
	case isKubelet && kubelet != id.Name:
		return nil, &statusError{http.StatusBadRequest, "header node name does not match auth node name"}
	case !s.ready.Load():
		return nil, &statusError{http.StatusServiceUnavailable, "runtime core not ready"}
	}
	if err := s.ensurePassword(r.Context(), id); err != nil {
		return nil, err
	}
	hosts := []string{id.Name, "localhost", "127.0.0.1", "::1"}
	if ips := r.Header.Get("k3s-Node-IP"); ips != "" {
		for ip := range strings.SplitSeq(ips, ",") {
			if net.ParseIP(ip) == nil {
				return nil, &statusError{http.StatusInternalServerError, fmt.Sprint("invalid node IP address ", ip)}
			}
			hosts = append(hosts, ip)
		}
	}

	cert := leaf{name: id.Name, hosts: hosts}.template()
	body, _ := io.ReadAll(r.Body) // A body that is not a certificate request is ignored.
	request, err := x509.ParseCertificateRequest(body)
	if err != nil || r.Method != http.MethodPost {
		pair, err := s.serverCA.sign(cert, leafLife)
		return slices.Concat(pair.crt, s.serverCA.crt, pair.key), err
	}
	cert.NotBefore, cert.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(leafLife)
	der, err := x509.CreateCertificate(rand.Reader, cert, s.serverCA.Leaf, request.PublicKey, s.serverCA.PrivateKey)
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), s.serverCA.crt...), err
}

// kubeletName is the node that a request's client certificate belongs to.
func kubeletName(r *http.Request) (string, bool) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 ||
		!slices.Contains(r.TLS.PeerCertificates[0].Subject.Organization, "system:nodes") {
		return "", false
	}
	return strings.CutPrefix(r.TLS.PeerCertificates[0].Subject.CommonName, "system:node:")
}
