// Package kubeconfig connects to a cluster with its kubeconfig, and merges that into the user's own. It is the only
// package that imports client-go, and the components do not import it, so Pulumi programs compile faster.
package kubeconfig

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
)

// API is a client of a cluster's Kubernetes API.
type API struct{ config rest.Config }

// Open reads a kubeconfig. It makes no request yet.
func Open(kubeconfig string) (API, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	if err != nil {
		return API{}, errUnreadable
	}
	config.Timeout = 10 * time.Second
	return API{*config}, nil
}

// errUnreadable replaces the parser's error, which may quote the private key.
var errUnreadable = errors.New(
	"the stack's kubeconfig cannot be read; raise the servers' restart to have it exported again")

// Endpoint is the API's URL.
func (a API) Endpoint() string { return a.config.Host }

// Certificate returns the client certificate, as PEM.
func (a API) Certificate() []byte { return a.config.CertData }

// WithDialer returns a client with the same credentials that connects to endpoint with dial, and uses no proxy.
func (a API) WithDialer(dial func(context.Context, string, string) (net.Conn, error), endpoint string) API {
	a.config.Host, a.config.Dial = endpoint, dial
	a.config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return a
}

// Request implements kube.Client.
func (a API) Request(ctx context.Context, path, patch string, reply any) error {
	client, err := rest.HTTPClientFor(&a.config)
	if err != nil {
		return err
	}
	method := http.MethodGet
	if patch != "" {
		method = http.MethodPatch
	}
	request, err := http.NewRequestWithContext(ctx, method, a.config.Host+path, strings.NewReader(patch))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return kube.Decode(strconv.Itoa(response.StatusCode), body, reply)
}
