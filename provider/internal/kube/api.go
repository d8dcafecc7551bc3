// Package kube is all that uses client-go. Only the proxk3s command imports it, which keeps client-go
// out of what Pulumi compiles.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
)

// API is a way to a cluster's API.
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

// errUnreadable stands in for the parser's error, which may quote the private key.
var errUnreadable = errors.New("the stack's kubeconfig cannot be read; raise the servers' restart to have it exported anew")

// Endpoint is the API's URL.
func (a API) Endpoint() string { return a.config.Host }

// Certificate is the client's, as PEM.
func (a API) Certificate() []byte { return a.config.CertData }

// Through is the same API at a URL that dial reaches.
func (a API) Through(dial func(context.Context, string, string) (net.Conn, error), endpoint string) API {
	a.config.Host, a.config.Dial = endpoint, dial
	a.config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return a
}

// Node is as much of a Kubernetes Node as is needed here. The typed clients take minutes to compile.
type Node struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Unschedulable bool
		Taints        []resolve.Taint
	}
	Status struct{ Conditions []metav1.Condition }
}

// Condition is the one of this type, or the zero value.
func (n Node) Condition(name string) metav1.Condition {
	for _, condition := range n.Status.Conditions {
		if condition.Type == name {
			return condition
		}
	}
	return metav1.Condition{}
}

// Nodes lists the cluster's Nodes by name.
func (a API) Nodes(ctx context.Context) (map[string]Node, error) {
	client, err := rest.HTTPClientFor(&a.config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.config.Host+"/api/v1/nodes", nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("listing Nodes: %s", response.Status)
	}
	var list struct{ Items []Node }
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	nodes := map[string]Node{}
	for _, node := range list.Items {
		nodes[node.Name] = node
	}
	return nodes, nil
}
