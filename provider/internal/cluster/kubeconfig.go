package cluster

import (
	"context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

type kubeconfigSpec struct {
	Name     string `json:"name"`
	Endpoint string `json:"endpoint"`
	// Rollouts makes the file be read again after a server restarts, because K3s renews its certificate then.
	Rollouts map[string]int `json:"rolls"`
	// RestoreGeneration makes the file be read again after a restore, which may bring another CA.
	RestoreGeneration int `json:"epoch,omitempty"`
}

var kubeconfig = resource.Type[kubeconfigSpec, k3s.Servers, string]{
	Name:         "Kubeconfig",
	SecretStatus: true,
	Run: func(
		ctx context.Context, _ *resource.Record[kubeconfigSpec, string], want kubeconfigSpec, servers k3s.Servers,
	) (string, error) {
		return servers.Kubeconfig(ctx, want.Name, want.Endpoint)
	},
}

// Kubeconfig returns the kubeconfig that the last run exported, or "".
func Kubeconfig(prior *state.Prior) string {
	if last := kubeconfig.Last(prior, "kubeconfig"); last != nil {
		return last.Status
	}
	return ""
}
