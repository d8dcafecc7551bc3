package k3s

import (
	"context"
	"slices"
)

const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// awaitCloudController is the wait with which K3s's network policy controller starts.
func awaitCloudController(ctx context.Context, api client, name string) error {
	return retry(ctx, "Network policy controller waiting for removal of "+uninitializedTaint+" taint", func() error {
		var n node
		err := api.get(ctx, nodesPath+"/"+name, &n)
		if slices.ContainsFunc(n.Spec.Taints, func(t taint) bool { return t.Key == uninitializedTaint }) {
			err = errNotReady
		}
		return err
	})
}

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
