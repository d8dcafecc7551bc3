package k3s

import (
	"context"
	"fmt"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

type addonsWant struct {
	Edition int                      `json:"edition"`
	Epoch   int                      `json:"epoch,omitempty"`
	Each    map[string]addon.Summary `json:"each"`
}

type addonsUsing struct {
	Servers Servers   `json:"servers"`
	Addons  addon.Set `json:"addons,omitempty"`
}

var addons = step.Kind[addonsWant, addonsUsing, step.None]{
	Name:   "Addons",
	Sealed: []string{"each"},
	Run: func(ctx context.Context, _ *step.Record[addonsWant, step.None], want addonsWant, using addonsUsing) (step.None, error) {
		if want.Edition == 0 && want.Epoch == 0 {
			return step.None{}, nil // The cluster has never had one.
		}
		api := using.Servers.api()
		defer api.close()
		return step.None{}, using.Addons.Sync(ctx, api.kubectlWith, func(name string) bool { return name != addon.KubeVIP })
	},
}

// holdAddress runs kube-vip and waits for the API to answer at its address. Without one it removes kube-vip.
func (a *api) holdAddress(ctx context.Context, kubeVIP addon.Set, address string) error {
	if err := kubeVIP.Sync(ctx, a.kubectlWith, func(name string) bool { return name == addon.KubeVIP }); err != nil || address == "" {
		return err
	}
	step.Status(ctx, "waiting for the API at %s", address)
	err := poll.Until(ctx, time.Duration(resolve.DefaultTimeout), func(ctx context.Context) error {
		_, err := a.kubectl(ctx, "get", "--raw=/readyz", "--server="+apiURL(address))
		return err
	})
	if err != nil {
		pods, _ := a.kubectl(ctx, "get", "pods", "--namespace=kube-system", "--selector=app.kubernetes.io/name=kube-vip")
		return fmt.Errorf("waiting for the API at %s: %w\n%s", address, err, pods)
	}
	return nil
}
