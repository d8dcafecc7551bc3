package k3s

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
)

func TestCoreDNSGetsASecondPodAndABudgetThatCannotBlockADrain(t *testing.T) {
	t.Parallel()
	node := func(ready string, taints ...string) *kube.Node {
		n := &kube.Node{}
		n.Status.Conditions = []kube.Condition{{Type: "Ready", Status: ready}}
		for _, key := range taints {
			n.Spec.Taints = append(n.Spec.Taints, map[string]any{"key": key, "effect": "NoSchedule"})
		}
		return n
	}
	up, cordoned := node("True"), node("True")
	cordoned.Spec.Unschedulable = true
	var usersBudget disruptionBudget
	usersBudget.Spec.Selector.MatchLabels = map[string]string{"k8s-app": "kube-dns"}

	for name, test := range map[string]struct {
		second    *kube.Node
		has, want int
		scaled    string
		budgets   []disruptionBudget
		budget    bool
	}{
		"two nodes":           {second: up, has: 1, want: 2, budget: true},
		"a tolerated taint":   {second: node("True", "CriticalAddonsOnly"), has: 1, want: 2, budget: true},
		"another taint":       {second: node("True", "gpu"), has: 1, want: 1},
		"a taint added later": {second: node("True", "gpu"), has: 2, scaled: "true", want: 1},
		"the user's two pods": {second: node("True", "gpu"), has: 2, want: 2},
		"the user's five":     {second: up, has: 5, scaled: "true", want: 5},
		"turned off":          {second: up, has: 0, want: 0},
		"a dead node":         {second: node("Unknown", "node.kubernetes.io/unreachable"), has: 2, scaled: "true", want: 2},
		"the user's cordon":   {second: cordoned, has: 2, want: 2},
		"the user's budget":   {second: up, has: 1, budgets: []disruptionBudget{usersBudget}, want: 2},
	} {
		var dns coreDNS
		dns.Spec.Replicas, dns.Metadata.Annotations = test.has, map[string]string{scaledAnnotation: test.scaled}
		dns.Spec.Template.Spec.Tolerations = []toleration{{Key: "CriticalAddonsOnly"}}
		replicas, budget := dns.wants([]*kube.Node{up, test.second}, test.budgets)
		assert.Equal(t, []any{test.want, test.budget}, []any{replicas, budget}, name)
	}
}
