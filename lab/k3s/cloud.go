package k3s

import (
	"context"
	"slices"
)

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// initializeNode does the work of K3s's cloud controller. It sets the provider ID, which can never change, unless the
// kubelet has set one. It also removes the taint that another cloud controller would have waited for.
func (s *server) initializeNode(ctx context.Context, n node) error {
	taints := slices.DeleteFunc(slices.Clone(n.Spec.Taints), func(t taint) bool { return t.Key == uninitializedTaint })
	if n.Spec.ProviderID != "" && len(taints) == len(n.Spec.Taints) {
		return nil
	}
	spec := object{"taints": taints}
	if n.Spec.ProviderID == "" {
		spec["providerID"] = "k3s://" + n.Metadata.Name
	}
	return s.api.patch(ctx, n.path(), object{
		"metadata": object{"resourceVersion": n.Metadata.ResourceVersion}, "spec": spec,
	})
}
