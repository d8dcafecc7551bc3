package kube

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	require.NoError(t, json.Unmarshal([]byte(text), &object))
	return &object
}

func TestOnlyAReadyAfterTheStartCounts(t *testing.T) {
	t.Parallel()
	started := time.Date(2026, 1, 1, 0, 0, 10, 5e8, time.UTC)
	for condition, want := range map[string]bool{
		`"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:11Z"`:       true,
		`"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:10Z"`:       false,
		`"type": "Ready", "status": "True", "lastHeartbeatTime": null`:                         false,
		`"type": "Ready", "status": "False", "lastHeartbeatTime": "2026-01-01T00:00:11Z"`:      false,
		`"type": "EtcdIsVoter", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:11Z"`: false,
	} {
		node := parse[Node](t, `{"status": {"conditions": [{`+condition+`}]}}`)
		assert.Equal(t, want, node.ReportedReadySince(started), condition)
	}
}

func TestNodePatches(t *testing.T) {
	t.Parallel()
	declare := func(labels map[string]string, taints ...string) func(*Node, NodePatch) {
		return func(node *Node, patch NodePatch) { SetLabelsAndTaints(node, patch, labels, taints) }
	}
	const theirs = `{"key": "k", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}`
	const annotated = `{"metadata": {"annotations": {"proxk3s/labels": "a b", "proxk3s/taints": "k:NoSchedule"}},
		"spec": {"taints": [{"key": "k", "value": "old", "effect": "NoSchedule"}, ` + theirs + `]}}`
	for name, test := range map[string]struct {
		node string
		edit func(*Node, NodePatch)
		// want is the patch's labels, annotations and spec.
		want string
	}{
		"nothing is declared": {`{"spec": {"taints": [` + theirs + `]}}`, declare(nil), `[{}, {}, {}]`},
		"a taint from registration is not doubled": {
			`{"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}`,
			declare(map[string]string{"a": ""}, "k:NoSchedule"),
			`[{"a": ""}, {"proxk3s/labels": "a", "proxk3s/taints": "k:NoSchedule"},
				{"taints": [{"key": "k", "effect": "NoSchedule"}]}]`,
		},
		"labels and taints changed": {
			annotated, declare(map[string]string{"b": "2", "c": "3"}, "k=new:NoSchedule"),
			`[{"a": null, "b": "2", "c": "3"}, {"proxk3s/labels": "b c", "proxk3s/taints": "k:NoSchedule"},
				{"taints": [{"key": "k", "value": "new", "effect": "NoSchedule"}, ` + theirs + `]}]`,
		},
		"labels and taints removed": {
			annotated, declare(nil),
			`[{"a": null, "b": null}, {"proxk3s/labels": null, "proxk3s/taints": null}, {"taints": [` + theirs + `]}]`,
		},
		"a cordon": {`{}`, Cordon, `[{}, {"proxk3s/cordoned": "true"}, {"unschedulable": true}]`},
		"our cordon lifted": {
			`{"metadata": {"annotations": {"proxk3s/cordoned": "true"}}, "spec": {"unschedulable": true}}`, Uncordon,
			`[{}, {"proxk3s/cordoned": null}, {"unschedulable": null}]`,
		},
		"the user's cordon is not taken over": {`{"spec": {"unschedulable": true}}`, Cordon, `[{}, {}, {}]`},
		"the user's cordon is not lifted":     {`{"spec": {"unschedulable": true}}`, Uncordon, `[{}, {}, {}]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			patch := NodePatch{map[string]any{}, map[string]any{}, map[string]any{}}
			test.edit(parse[Node](t, test.node), patch)
			got, err := json.Marshal([]any{patch.labels, patch.annotations, patch.spec})
			require.NoError(t, err)
			assert.JSONEq(t, test.want, string(got))
		})
	}
}
