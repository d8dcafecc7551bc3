package pve

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Relay lets the ProxmoxVE provider reach a Proxmox whose CA is private. That provider can only trust
// the system's CAs or check nothing, so it is pointed at this listener on loopback, which passes its
// requests on over verified TLS. The provider holds the relay's key and never the real credentials.
type Relay struct {
	Port int    `json:"port"`
	Key  string `json:"key"`
}

// NewRelay derives a relay from a secret and a login. It stays the same from run to run, because
// `pulumi refresh` configures providers from state.
func NewRelay(secret string, login spec.Proxmox) Relay {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "%q %q %q %q %q", login.Endpoints, string(login.APIToken), login.Username,
		string(login.Password), login.CACert)
	sum := mac.Sum(nil)
	port := login.RelayPort
	if port == 0 {
		port = 20000 + int(binary.BigEndian.Uint32(sum[28:])%12000) // Below every system's ephemeral ports.
	}
	return Relay{Port: port, Key: hex.EncodeToString(sum[:16])}
}

func (r Relay) address() string { return fmt.Sprintf("127.0.0.1:%d", r.Port) }

// Login is what the ProxmoxVE provider is configured with.
func (r Relay) Login() spec.Proxmox {
	return spec.Proxmox{
		Endpoints: []string{"https://" + r.address()}, APIToken: spec.Secret("relay@proxk3s!relay=" + r.Key),
		Insecure: true,
	}
}

// Serve relays in the background until ctx ends. If another run of the same stack has the port, that run's relay serves
// both, and this one takes over when it ends.
func (r Relay) Serve(ctx context.Context, client *Client) error {
	seed := sha256.Sum256([]byte(r.Key))
	key := ed25519.NewKeyFromSeed(seed[:])
	certificate := &x509.Certificate{NotAfter: time.Now().AddDate(1, 0, 0)}
	signed, err := x509.CreateCertificate(rand.Reader, certificate, certificate, key.Public(), key)
	if err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{signed}, PrivateKey: key}}}
	listener, err := tls.Listen("tcp", r.address(), config)
	if err != nil && !r.heldBySameStack(key) {
		return fmt.Errorf("the relay for proxmox.caCert cannot listen: %w; set proxmox.relayPort to a free port", err)
	}
	server := &http.Server{
		Handler: r.handler(client), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() {
		for err != nil && ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond)
			listener, err = tls.Listen("tcp", r.address(), config)
		}
		if err == nil {
			_ = server.Serve(listener) // It ends only with ctx.
		}
	}()
	return nil
}

func (r Relay) heldBySameStack(key ed25519.PrivateKey) bool {
	connection, err := tls.DialWithDialer(&net.Dialer{Timeout: 5 * time.Second}, "tcp", r.address(),
		&tls.Config{InsecureSkipVerify: true})
	if err != nil {
		return false
	}
	defer connection.Close()
	return key.Public().(ed25519.PublicKey).Equal(connection.ConnectionState().PeerCertificates[0].PublicKey)
}

func (r Relay) handler(client *Client) http.HandlerFunc {
	token := string(r.Login().APIToken)
	return func(w http.ResponseWriter, request *http.Request) {
		if !hmac.Equal([]byte(request.Header.Get("Authorization")), []byte("PVEAPIToken="+token)) {
			http.Error(w, "wrong relay key", http.StatusUnauthorized)
			return
		}
		response, err := r.forward(request, client)
		if err != nil {
			response = &http.Response{
				ProtoMajor: 1, ProtoMinor: 1, Body: http.NoBody,
				StatusCode: http.StatusBadGateway, Status: strings.Join(strings.Fields(err.Error()), " "),
			}
		}
		defer response.Body.Close()
		// Proxmox's error text is in the status line, which only a hijacked connection can set.
		if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer connection.Close()
			response.Close = true
			_ = response.Write(connection) // The caller notices a reply that is cut short.
		}
	}
}

// forward does not rely on the key alone. In a refresh, the provider sends that to whoever has the port.
func (r Relay) forward(request *http.Request, client *Client) (*http.Response, error) {
	if err := requireSameUser(request.Context(), request.RemoteAddr, r.address()); err != nil {
		return nil, fmt.Errorf("the relay for proxmox.caCert serves only the user who runs Pulumi: %w; "+
			"if that is you, install the CA system-wide, and remove caCert", err)
	}
	return client.forward(request)
}

func (c *Client) forward(incoming *http.Request) (*http.Response, error) {
	// A hijack ends the incoming context, while the reply is still being read.
	ctx := context.WithoutCancel(incoming.Context())
	api, endpoint, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, incoming.Method, endpoint+incoming.RequestURI, incoming.Body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = incoming.ContentLength
	for _, name := range []string{"Accept", "Content-Type"} {
		request.Header[name] = incoming.Header[name]
	}
	if session := api.Session(); session != nil {
		request.Header.Set("Cookie", "PVEAuthCookie="+session.Ticket)
		request.Header.Set("CSRFPreventionToken", session.CSRFPreventionToken)
	} else {
		request.Header.Set("Authorization", "PVEAPIToken="+string(c.login.APIToken))
	}
	response, err := c.http.Do(request)
	if err != nil {
		c.forget(api)
	}
	return response, err
}
