package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// These annotations record what proxk3s has set on a Node. They are written in the same request as the change itself,
// so that the two always agree.
const (
	cordonedAnnotation = "proxk3s/cordoned"
	labelsAnnotation   = "proxk3s/labels"
	taintsAnnotation   = "proxk3s/taints"
)

const patchTimeout = 2 * time.Minute

// NodePatch is a JSON merge patch, in which nil removes a key.
type NodePatch struct{ labels, annotations, spec map[string]any }

// PatchNode reads a Node, and applies the patch that edit fills in. If somebody else changed the Node in the meantime,
// it starts again.
func PatchNode(ctx context.Context, client Client, name string, edit func(*Node, NodePatch)) error {
	return poll.Until(ctx, patchTimeout, func(ctx context.Context) error {
		node, err := Get[Node](ctx, client, NodesPath, name)
		if err != nil {
			return err
		}
		if node == nil {
			err := fmt.Errorf("the cluster has no Node %s; raise that node's restart to register it again", name)
			return poll.Final(err)
		}
		patch := NodePatch{map[string]any{}, map[string]any{}, map[string]any{}}
		edit(node, patch)
		if len(patch.labels)+len(patch.annotations)+len(patch.spec) == 0 {
			return nil
		}
		text, err := json.Marshal(map[string]any{
			"metadata": map[string]any{
				"resourceVersion": node.Metadata.ResourceVersion, "labels": patch.labels,
				"annotations": patch.annotations,
			},
			"spec": patch.spec,
		})
		if err == nil {
			err = client.Request(ctx, NodesPath+"/"+name, string(text), node)
		}
		return err
	})
}

// Cordon cordons a Node. If the user has already cordoned it, the cordon stays theirs, and Uncordon does not lift it.
func Cordon(node *Node, patch NodePatch) {
	if !node.Spec.Unschedulable {
		patch.spec["unschedulable"], patch.annotations[cordonedAnnotation] = true, "true"
	}
}

// Uncordon lifts only a cordon that proxk3s set.
func Uncordon(node *Node, patch NodePatch) {
	if node.CordonedByUs() {
		patch.spec["unschedulable"], patch.annotations[cordonedAnnotation] = nil, nil
	}
}

// SetLabelsAndTaints sets the labels and taints that the stack declares, and removes those that it no longer declares.
// K3s itself never removes a label, and sets taints only at registration.
func SetLabelsAndTaints(node *Node, patch NodePatch, labels map[string]string, taints []string) {
	annotate := func(key string, words []string) (before []string) {
		before = strings.Fields(node.Metadata.Annotations[key])
		if len(words) > 0 {
			patch.annotations[key] = strings.Join(words, " ")
		} else if len(before) > 0 {
			patch.annotations[key] = nil
		}
		return before
	}
	for _, key := range annotate(labelsAnnotation, slices.Sorted(maps.Keys(labels))) {
		patch.labels[key] = nil
	}
	for key, value := range labels {
		patch.labels[key] = value
	}

	var ours []string
	all := []any{}
	for _, text := range taints {
		taint := config.ParseTaint(text)
		ours, all = append(ours, taint.ID()), append(all, taint)
	}
	ours = append(ours, annotate(taintsAnnotation, ours)...)
	if len(ours) == 0 {
		return
	}
	for _, taint := range node.Spec.Taints {
		if !slices.Contains(ours, fmt.Sprintf("%v:%v", taint["key"], taint["effect"])) {
			all = append(all, taint)
		}
	}
	patch.spec["taints"] = all
}

// CordonedByUs says whether proxk3s cordoned the Node.
func (n *Node) CordonedByUs() bool { return n.Metadata.Annotations[cordonedAnnotation] != "" }
