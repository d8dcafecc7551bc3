// Package pve talks to the API of Proxmox VE.
package pve

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/luthermonson/go-proxmox"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Client uses the first endpoint that answers. It looks for another when that one stops or is cut off.
type Client struct {
	login spec.Proxmox
	http  *http.Client

	mutex    sync.Mutex
	endpoint string
	api      *proxmox.Client
	// defaultPool is nil until DefaultPool has asked.
	defaultPool *string

	destroying sync.Mutex
}

// NewClient returns a client for a login. It makes no request yet.
func NewClient(login spec.Proxmox) *Client {
	trust := &tls.Config{InsecureSkipVerify: login.Insecure}
	if login.CACert != "" {
		trust.RootCAs, _ = x509.SystemCertPool()
		if trust.RootCAs == nil {
			trust.RootCAs = x509.NewCertPool()
		}
		trust.RootCAs.AppendCertsFromPEM([]byte(login.CACert))
	}
	return &Client{login: login, http: &http.Client{
		Timeout: 2 * time.Minute,
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSClientConfig:     trust,
			TLSHandshakeTimeout: 10 * time.Second,
			IdleConnTimeout:     3 * time.Second, // Proxmox drops idle connections after 5.
			MaxIdleConnsPerHost: 16,
		},
	}}
}

// Endpoint is the address in use.
func (c *Client) Endpoint(ctx context.Context) (string, error) {
	_, endpoint, err := c.connect(ctx)
	return endpoint, err
}

func (c *Client) connect(ctx context.Context) (*proxmox.Client, string, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.api != nil {
		return c.api, c.endpoint, c.renewTicket(ctx, c.api)
	}
	switch {
	case len(c.login.Endpoints) == 0:
		return nil, "", spec.Problems{{Path: "proxmox.endpoints",
			Message: "is required; give the API's address, like https://pve1:8006, or set PROXMOX_VE_ENDPOINT"}}
	case c.login.APIToken == "" && (c.login.Username == "" || c.login.Password == ""):
		return nil, "", spec.Problems{{Path: "proxmox.apiToken",
			Message: "is required; run `pulumi config set --secret --path proxmox.apiToken`, " +
				"set PROXMOX_VE_API_TOKEN, or give username and password"}}
	}
	var problems spec.Problems
	for i, endpoint := range c.login.Endpoints {
		api, err := c.try(ctx, endpoint)
		if err == nil {
			c.api, c.endpoint = api, endpoint
			return api, endpoint, nil
		}
		problems.Add(fmt.Sprintf("proxmox.endpoints[%d]", i), "%v; %s", err, remedy(err))
	}
	return nil, "", problems
}

func (c *Client) try(ctx context.Context, endpoint string) (*proxmox.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	login := proxmox.WithCredentials(&proxmox.Credentials{
		Username: c.login.Username, Password: string(c.login.Password),
	})
	if id, secret, isToken := strings.Cut(string(c.login.APIToken), "="); isToken {
		login = proxmox.WithAPIToken(id, secret)
	}
	api := proxmox.NewClient(endpoint+"/api2/json", proxmox.WithHTTPClient(c.http), login)
	if err := c.renewTicket(ctx, api); err != nil {
		return nil, err
	}
	var version struct{ Release string }
	if err := api.Get(ctx, "/version", &version); err != nil {
		return nil, err
	}
	var major, minor int
	_, err := fmt.Sscanf(version.Release, "%d.%d", &major, &minor)
	if err == nil && (major < 8 || major == 8 && minor < 4) {
		return nil, fmt.Errorf("%w: it is %s", errTooOld, version.Release)
	}
	return api, nil
}

var errTooOld = errors.New("this needs Proxmox VE 8.4 or later")

func (c *Client) renewTicket(ctx context.Context, api *proxmox.Client) error {
	if c.login.APIToken != "" {
		return nil
	}
	if err := api.CreateSession(ctx); !errors.Is(err, proxmox.ErrSessionExists) {
		return err
	}
	return nil
}

func remedy(err error) string {
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	_, misnamed := errors.AsType[x509.HostnameError](err)
	switch {
	case untrusted:
		return "put the text of the host's /etc/pve/pve-root-ca.pem in proxmox.caCert"
	case misnamed:
		return "use a name or address that the certificate lists"
	case errors.Is(err, errTooOld):
		return "upgrade it"
	case status(err) == http.StatusUnauthorized:
		return "check proxmox.apiToken, or username and password"
	}
	return "check the address, and that the host is up"
}

// Params are the parameters of a request.
type Params map[string]any

// call makes one request. Its error names the request, since Proxmox's does not.
func (c *Client) call(ctx context.Context, method, path string, params Params, reply any) error {
	api, _, err := c.connect(ctx)
	if err != nil {
		return err
	}
	if params == nil {
		params = Params{}
	}
	switch method {
	case http.MethodGet:
		err = api.GetWithParams(ctx, path, params, reply)
	case http.MethodDelete:
		err = api.DeleteWithParams(ctx, path, params, reply)
	case http.MethodPut:
		err = api.Put(ctx, path, params, reply)
	default:
		err = api.Post(ctx, path, params, reply)
	}
	if _, lost := errors.AsType[*url.Error](err); lost && ctx.Err() == nil {
		c.forget(api)
	}
	switch {
	case status(err) == http.StatusForbidden:
		return fmt.Errorf("%s %s: %w; grant that privilege, as in docs/proxmox.md", method, path, err)
	case ReadOnly(err):
		return fmt.Errorf("%s %s: %w; %s", method, path, err, quorumAdvice)
	case err != nil:
		return fmt.Errorf("%s %s: %w", method, path, err)
	}
	return nil
}

func (c *Client) forget(api *proxmox.Client) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.api == api {
		c.api = nil
	}
}

// status is the HTTP status that Proxmox refused with, or 0.
func status(err error) int {
	if refusal, ok := errors.AsType[*proxmox.APIError](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func errorContains(err error, phrase string) bool {
	return err != nil && strings.Contains(err.Error(), phrase)
}

type contextKey struct{}

// WithClient passes a client to the resources that run under ctx.
func WithClient(ctx context.Context, client *Client) context.Context {
	return context.WithValue(ctx, contextKey{}, client)
}

// From returns the client that WithClient put in ctx.
func From(ctx context.Context) *Client { return ctx.Value(contextKey{}).(*Client) }
