package k3s

import (
	"context"
	"slices"
	"time"
)

// The parts of Kubernetes' objects that are used here.

const nodesPath = "/api/v1/nodes"

type metadata struct {
	Name              string
	Namespace         string
	UID               string
	ResourceVersion   string
	CreationTimestamp time.Time
	DeletionTimestamp *time.Time
	Labels            map[string]string
	Annotations       map[string]string
	Finalizers        []string
	OwnerReferences   []struct{ UID string }
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

func hasCondition(conditions []condition, kind string) bool {
	return slices.ContainsFunc(conditions, func(c condition) bool { return c.Type == kind && c.Status == "True" })
}

type taint struct {
	Key       string `json:"key"`
	Value     string `json:"value,omitempty"`
	Effect    string `json:"effect"`
	TimeAdded string `json:"timeAdded,omitempty"`
}

type node struct {
	Metadata metadata
	Spec     struct {
		PodCIDRs      []string
		ProviderID    string
		Unschedulable bool
		Taints        []taint
	}
	Status struct {
		Addresses  []struct{ Type, Address string }
		Conditions []condition
	}
}

func (n node) ready() bool { return hasCondition(n.Status.Conditions, "Ready") }

func (n node) path() string { return nodesPath + "/" + n.Metadata.Name }

// update changes the node's metadata, unless somebody else has changed the node since it was read.
func (n node) update(ctx context.Context, api client, changes object) error {
	changes["resourceVersion"] = n.Metadata.ResourceVersion
	return api.patch(ctx, n.path(), object{"metadata": changes})
}

func (n node) internalIP(v6 bool) string {
	for _, a := range n.Status.Addresses {
		if a.Type == "InternalIP" && isIPv6(a.Address) == v6 {
			return a.Address
		}
	}
	return ""
}
