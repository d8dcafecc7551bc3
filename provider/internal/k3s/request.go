package k3s

import (
	"context"
	"errors"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// Request implements kube.Client, with curl on a server that works.
func (a *api) Request(ctx context.Context, path, patch string, reply any) error {
	const script = `flags=()
		[[ -z ${in[patch]} ]] || flags=(--request PATCH \
			--header 'Content-Type: application/merge-patch+json' --data-binary @-)
		request "${in[path]}" --write-out '%{http_code}' "${flags[@]}" < <(printf %s "${in[patch]}")`
	output, err := a.try(ctx, requestScript+script, ssh.Values{"path": path, "patch": patch})
	if err != nil {
		return err
	}
	err = decodeAnswer(output, reply)
	if err != nil && !errors.Is(err, kube.ErrNotFound) {
		a.close() // Another server may do better.
		return fmt.Errorf("asking Kubernetes for %s: %w", path, err)
	}
	return err
}

// decodeAnswer reads what curl printed: the body, and then the three digits of the HTTP status.
func decodeAnswer(answer string, reply any) error {
	end := max(0, len(answer)-3)
	return kube.Decode(answer[end:], []byte(answer[:end]), reply)
}
