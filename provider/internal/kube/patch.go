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

// What is ours on a Node is noted on the Node itself, in the same request, so that the two cannot part.
const (
	cordonedNote = "proxk3s/cordoned"
	labelsNote   = "proxk3s/labels"
	taintsNote   = "proxk3s/taints"
)

const patchTimeout = 2 * time.Minute

// NodePatch is a JSON merge patch, in which nil removes a key.
type NodePatch struct{ labels, annotations, spec map[string]any }

// PatchNode applies what edit makes of the Node, unless somebody else changed that meanwhile.
func PatchNode(ctx context.Context, client Client, name string, edit func(*Node, NodePatch)) error {
	return poll.Until(ctx, patchTimeout, func(ctx context.Context) error {
		node, err := Get[Node](ctx, client, NodesPath, name)
		if err != nil {
			return err
		}
		if node == nil {
			return poll.Final(fmt.Errorf("the cluster has no Node %s; raise that node's restart to register it again",
				name))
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

// Cordon leaves a cordon of the user's as theirs.
func Cordon(node *Node, patch NodePatch) {
	if !node.Spec.Unschedulable {
		patch.spec["unschedulable"], patch.annotations[cordonedNote] = true, "true"
	}
}

// Uncordon lifts only a cordon that proxk3s set.
func Uncordon(node *Node, patch NodePatch) {
	if node.CordonedByUs() {
		patch.spec["unschedulable"], patch.annotations[cordonedNote] = nil, nil
	}
}

// SetLabelsAndTaints sets the labels and taints that the stack declares, and removes those that it used to.
// K3s itself would never remove a label, and sets taints only at registration.
func SetLabelsAndTaints(node *Node, patch NodePatch, labels map[string]string, taints []string) {
	note := func(key string, words []string) (before []string) {
		before = strings.Fields(node.Metadata.Annotations[key])
		if len(words) > 0 {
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
		taint := config.ParseTaint(text)
		ours, all = append(ours, taint.ID()), append(all, taint)
	}
	ours = append(ours, note(taintsNote, ours)...)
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
func (n *Node) CordonedByUs() bool { return n.Metadata.Annotations[cordonedNote] != "" }
