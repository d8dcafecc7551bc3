package k3s

import (
	"context"
	"fmt"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
)

// SyncVIP applies kube-vip, and waits for the API to answer at the address. If the set is empty, it removes kube-vip.
func (s Servers) SyncVIP(ctx context.Context, kubeVIP addon.Set, address string) error {
	a := s.api()
	defer a.close()
	isKubeVIP := func(name string) bool { return name == addon.KubeVIP }
	if err := kubeVIP.Sync(ctx, a.kubectlWith, isKubeVIP); err != nil || address == "" {
		return err
	}
	resource.Progress(ctx, "waiting for the API at %s", address)
	err := poll.Until(ctx, time.Duration(config.DefaultTimeout), func(ctx context.Context) error {
		_, err := a.kubectl(ctx, "get", "--raw=/readyz", "--server="+APIURL(address))
		return err
	})
	if err != nil {
		pods, _ := a.kubectl(ctx, "get", "pods", "--namespace=kube-system",
			"--selector=app.kubernetes.io/name=kube-vip")
		return fmt.Errorf("waiting for the API at %s: %w\n%s", address, err, pods)
	}
	return nil
}

// InstallAddons applies the add-ons that differ, and deletes nothing.
func (s Servers) InstallAddons(ctx context.Context, addons addon.Set) error {
	api := s.api()
	defer api.close()
	return addons.Install(ctx, api.kubectlWith)
}

// SyncAddons applies the add-ons that differ, and deletes those that are gone. It leaves kube-vip to SyncVIP.
func (s Servers) SyncAddons(ctx context.Context, addons addon.Set) error {
	api := s.api()
	defer api.close()
	return addons.Sync(ctx, api.kubectlWith, func(name string) bool { return name != addon.KubeVIP })
}
