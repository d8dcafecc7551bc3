package k3s

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
)

const (
	nodesPath   = "/api/v1/nodes"
	volumesPath = "/api/v1/persistentvolumes"
	leasesPath  = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
)

var errNotFound = errors.New("not found")

// request reads an object, or changes it if there is a merge patch.
func (a *api) request(ctx context.Context, path, patch string, reply any) error {
	const script = `flags=()
		[[ -z ${in[patch]} ]] || flags=(--request PATCH --header 'Content-Type: application/merge-patch+json' --data-binary @-)
		request "${in[path]}" --write-out '%{http_code}' "${flags[@]}" < <(printf %s "${in[patch]}")`
	output, err := a.try(ctx, requestScript+script, shell.Values{"path": path, "patch": patch})
	if err != nil {
		return err
	}
	if err = decodeAnswer(output, reply); err != nil && !errors.Is(err, errNotFound) {
		a.close() // Another server may do better.
		return fmt.Errorf("asking Kubernetes for %s: %w", path, err)
	}
	return err
}

// decodeAnswer takes a body that is followed by its HTTP status.
func decodeAnswer(answer string, reply any) error {
	if body, fine := strings.CutSuffix(answer, "200"); fine {
		return json.Unmarshal([]byte(body), reply)
	}
	body, status := answer[:max(0, len(answer)-3)], answer[max(0, len(answer)-3):]
	refusal := struct{ Reason, Message string }{Message: strings.TrimSpace(body)}
	// Only Kubernetes's own word counts, since a node that seems to be gone is made to join again.
	if json.Unmarshal([]byte(body), &refusal) == nil && refusal.Reason == "NotFound" {
		return errNotFound
	}
	return fmt.Errorf("status %s: %s", status, refusal.Message)
}

// get is nil if there is no such object.
func get[T any](ctx context.Context, a *api, path, name string) (object *T, err error) {
	if err = a.request(ctx, path+"/"+name, "", &object); errors.Is(err, errNotFound) {
		return nil, nil
	}
	return object, err
}

func list[T any](ctx context.Context, a *api, path string) ([]T, error) {
	var all struct{ Items []T }
	err := a.request(ctx, path, "", &all)
	return all.Items, err
}
