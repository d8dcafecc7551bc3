package kube

import (
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
)

// Node is the part of a Kubernetes Node that proxk3s reads.
type Node struct {
	Metadata struct {
		Name, ResourceVersion, DeletionTimestamp string
		Labels, Annotations                      map[string]string
	}
	Spec struct {
		Unschedulable bool
		// Taints stay raw, so that other people's taints are sent back with all their fields.
		Taints []map[string]any
	}
	Status struct {
		Conditions []Condition
		Addresses  []struct{ Type, Address string }
	}
}

// Condition is one of a Node's conditions.
type Condition struct {
	Type, Status, Reason, Message string
	// LastHeartbeatTime is by the node's own clock, and rounded down to the second.
	LastHeartbeatTime time.Time
}

// Condition finds a condition by its type. One that the Node lacks has no Status.
func (n *Node) Condition(name string) Condition {
	for _, condition := range n.Status.Conditions {
		if condition.Type == name {
			return condition
		}
	}
	return Condition{Message: "it has not reported yet"}
}

// InternalIP returns the Node's first address of that type in one of the two IP families.
func (n *Node) InternalIP(ipv6 bool) string {
	for _, each := range n.Status.Addresses {
		if each.Type == "InternalIP" && strings.Contains(each.Address, ":") == ipv6 {
			return each.Address
		}
	}
	return ""
}

// Ready says whether the Node's Ready condition is true.
func (n *Node) Ready() bool { return n.Condition("Ready").Status == "True" }

// ReportedReadySince says whether the kubelet has reported the Node as Ready after this moment.
func (n *Node) ReportedReadySince(moment time.Time) bool {
	return n.Ready() && n.Condition("Ready").LastHeartbeatTime.After(moment)
}

// ChangedLabels returns the keys of those labels that the Node does not have with their value.
func (n *Node) ChangedLabels(labels map[string]string) []string {
	return slices.DeleteFunc(config.SortedKeys(labels), func(key string) bool {
		value, has := n.Metadata.Labels[key]
		return has && value == labels[key]
	})
}

// MissingTaints returns those taints that the Node does not have with their value.
func (n *Node) MissingTaints(taints []string) []string {
	return slices.DeleteFunc(slices.Clone(taints), func(taint string) bool { return n.HasTaint(config.ParseTaint(taint)) })
}

// HasTaint says whether the Node has this taint, with its value.
func (n *Node) HasTaint(want config.Taint) bool {
	return slices.ContainsFunc(n.Spec.Taints, func(taint map[string]any) bool {
		value, _ := taint["value"].(string)
		return taint["key"] == want.Key && value == want.Value && taint["effect"] == want.Effect
	})
}
