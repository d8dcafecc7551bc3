package k3s

import (
	"context"
	"time"
)

// The parts of Kubernetes' objects that are used here.

const nodesPath = "/api/v1/nodes"

type metadata struct {
	Name              string
	UID               string
	ResourceVersion   string
	CreationTimestamp time.Time
	DeletionTimestamp *time.Time
	Labels            map[string]string
	Annotations       map[string]string
	Finalizers        []string
	OwnerReferences   []struct{ UID string }
}

type node struct {
	Metadata metadata
	Spec     struct{ PodCIDR string }
	Status   struct {
		Addresses  []struct{ Type, Address string }
		Conditions []struct{ Type, Reason string }
	}
}

func (n node) path() string { return nodesPath + "/" + n.Metadata.Name }

// update changes the node's metadata, unless somebody else has changed the node since it was read.
func (n node) update(ctx context.Context, api client, changes object) error {
	changes["resourceVersion"] = n.Metadata.ResourceVersion
	return api.patch(ctx, n.path(), object{"metadata": changes})
}

func (n node) internalIP() string {
	for _, a := range n.Status.Addresses {
		if a.Type == "InternalIP" {
			return a.Address
		}
	}
	return ""
}
