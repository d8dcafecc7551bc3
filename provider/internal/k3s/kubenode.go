package k3s

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
)

// What is ours on a Node is noted on the Node itself, in the same request, so that the two cannot part.
const (
	cordonedNote = "proxk3s/cordoned"
	labelsNote   = "proxk3s/labels"
	taintsNote   = "proxk3s/taints"
)

// kubeNode is as much of a Kubernetes Node as is needed here.
type kubeNode struct {
	Metadata struct {
		Name, ResourceVersion, DeletionTimestamp string
		Labels, Annotations                      map[string]string
	}
	Spec struct {
		Unschedulable bool
		// Taints stay raw, so that other people's are sent back whole.
		Taints []map[string]any
	}
	Status struct {
		Conditions []nodeCondition
	}
}

type nodeCondition struct {
	Type, Status, Message string
	// LastHeartbeatTime is by the node's own clock, and rounded down to the second.
	LastHeartbeatTime time.Time
}

func (n *kubeNode) condition(name string) (status, message string) {
	for _, condition := range n.Status.Conditions {
		if condition.Type == name {
			return condition.Status, condition.Message
		}
	}
	return "", "it has not reported yet"
}

func (n *kubeNode) ready() bool {
	status, _ := n.condition("Ready")
	return status == "True"
}

func (n *kubeNode) reportedReadySince(moment time.Time) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c nodeCondition) bool {
		return c.Type == "Ready" && c.Status == "True" && c.LastHeartbeatTime.After(moment)
	})
}

// nodePatch is a JSON merge patch, in which nil removes a key.
type nodePatch struct{ labels, annotations, spec map[string]any }

// patchNode applies what edit makes of the Node, unless somebody else changed that meanwhile.
func (a *api) patchNode(ctx context.Context, name string, edit func(*kubeNode, nodePatch)) error {
	return poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		node, err := get[kubeNode](ctx, a, nodesPath, name)
		if err != nil {
			return err
		}
		if node == nil {
			return poll.Final(fmt.Errorf("the cluster has no Node %s; raise that node's restart to register it again", name))
		}
		patch := nodePatch{map[string]any{}, map[string]any{}, map[string]any{}}
		if edit(node, patch); len(patch.labels)+len(patch.annotations)+len(patch.spec) == 0 {
			return nil
		}
		text, err := json.Marshal(map[string]any{
			"metadata": map[string]any{"resourceVersion": node.Metadata.ResourceVersion, "labels": patch.labels, "annotations": patch.annotations},
			"spec":     patch.spec,
		})
		if err == nil {
			err = a.request(ctx, nodesPath+"/"+name, string(text), node)
		}
		return err
	})
}

// cordon leaves a cordon of the user's as theirs.
func cordon(node *kubeNode, patch nodePatch) {
	if !node.Spec.Unschedulable {
		patch.spec["unschedulable"], patch.annotations[cordonedNote] = true, "true"
	}
}

func uncordon(node *kubeNode, patch nodePatch) {
	if node.Metadata.Annotations[cordonedNote] != "" {
		patch.spec["unschedulable"], patch.annotations[cordonedNote] = nil, nil
	}
}

// mark sets the labels and taints that the stack declares, and removes those that it used to.
// K3s itself would never remove a label, and sets taints only at registration.
func mark(node *kubeNode, patch nodePatch, labels map[string]string, taints []string) {
	note := func(key string, words []string) (before []string) {
		if before = strings.Fields(node.Metadata.Annotations[key]); len(words) > 0 {
			patch.annotations[key] = strings.Join(words, " ")
		} else if len(before) > 0 {
			patch.annotations[key] = nil
		}
		return before
	}
	for _, key := range note(labelsNote, slices.Sorted(maps.Keys(labels))) {
		patch.labels[key] = nil
	}
	for key, value := range labels {
		patch.labels[key] = value
	}

	var ours []string
	all := []any{}
	for _, text := range taints {
		taint := resolve.ParseTaint(text)
		ours, all = append(ours, taint.ID()), append(all, taint)
	}
	if ours = append(ours, note(taintsNote, ours)...); len(ours) == 0 {
		return
	}
	for _, taint := range node.Spec.Taints {
		if !slices.Contains(ours, fmt.Sprintf("%v:%v", taint["key"], taint["effect"])) {
			all = append(all, taint)
		}
	}
	patch.spec["taints"] = all
}
