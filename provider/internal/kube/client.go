// Package kube reads and changes Kubernetes objects. It does not import client-go, which would add minutes
// to the first compile of every Pulumi program.
package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

// The paths of the collections that are read here.
const (
	NodesPath   = "/api/v1/nodes"
	VolumesPath = "/api/v1/persistentvolumes"
	LeasesPath  = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
)

// Client sends requests to the Kubernetes API. Package k3s has one that goes through a server over SSH,
// and the proxk3s command has one that connects with a kubeconfig.
type Client interface {
	// Request reads the object at path, or changes it if there is a JSON merge patch. It passes the answer to Decode.
	Request(ctx context.Context, path, patch string, reply any) error
}

// ErrNotFound means that Kubernetes has no such object.
var ErrNotFound = errors.New("not found")

// Decode reads the API's answer into reply. status is its HTTP status code.
func Decode(status string, body []byte, reply any) error {
	if status == "200" {
		return json.Unmarshal(body, reply)
	}
	refusal := struct{ Reason, Message string }{Message: string(bytes.TrimSpace(body))}
	// Only a 404 from Kubernetes itself counts, because a node whose Node seems to be gone is made to join again.
	if json.Unmarshal(body, &refusal) == nil && refusal.Reason == "NotFound" {
		return ErrNotFound
	}
	return fmt.Errorf("status %s: %s", status, refusal.Message)
}

// Get reads one object of a collection. It gives nil if there is no such object.
func Get[T any](ctx context.Context, client Client, path, name string) (*T, error) {
	var object *T
	err := client.Request(ctx, path+"/"+name, "", &object)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return object, err
}

// List reads a whole collection.
func List[T any](ctx context.Context, client Client, path string) ([]T, error) {
	var all struct{ Items []T }
	err := client.Request(ctx, path, "", &all)
	return all.Items, err
}
