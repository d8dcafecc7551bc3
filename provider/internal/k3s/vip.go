package k3s

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const kubeVIPImage = "ghcr.io/kube-vip/kube-vip:v1.2.3"

//go:embed kube-vip.yaml
var kubeVIPManifest string

// vip is the virtual address of the API.
type vip struct {
	Address string `json:"address"`
	Image   string `json:"image"`
}

// apply runs kube-vip and waits for the address to answer. On nil it removes kube-vip. The objects go
// through the API: a file in the manifests folder of some server would bring back what was removed.
func (v *vip) apply(ctx context.Context, api *api) error {
	verb, manifest := []string{"delete", "--ignore-not-found"}, kubeVIPManifest
	if v != nil {
		verb = []string{"apply", "--server-side", "--force-conflicts", "--field-manager=proxk3s"}
		manifest = strings.NewReplacer("$ADDRESS", v.Address, "$IMAGE", v.Image).Replace(manifest)
	}
	err := poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		_, err := api.kubectlWith(ctx, manifest, append(verb, "--filename=-")...)
		return err
	})
	if err != nil {
		return fmt.Errorf("updating kube-vip: %w", err)
	}
	if v == nil {
		return nil
	}
	step.Status(ctx, "waiting for the API at %s", v.Address)
	err = poll.Until(ctx, time.Duration(spec.DefaultTimeout), func(ctx context.Context) error {
		_, err := api.kubectl(ctx, "get", "--raw=/readyz", "--server="+apiURL(v.Address))
		return err
	})
	if err != nil {
		pods, _ := api.kubectl(ctx, "get", "pods", "--namespace=kube-system", "--selector=app.kubernetes.io/name=kube-vip")
		return fmt.Errorf("waiting for the API at %s: %w\n%s", v.Address, err, pods)
	}
	return nil
}
