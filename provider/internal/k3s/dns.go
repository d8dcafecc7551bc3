package k3s

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// K3s runs one CoreDNS pod, so cluster DNS stops whenever its node is drained or dies. K3s's manifest spreads the pods
// over hosts and leaves their number alone. This file adds a second pod, and a budget that makes a drain keep one.

const (
	deploymentsPath = "/apis/apps/v1/namespaces/kube-system/deployments"
	budgetsPath     = "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets"

	dnsBudgetName = "proxk3s-coredns"
	dnsBudget     = `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: ` + dnsBudgetName + `, namespace: kube-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {k8s-app: kube-dns}}
`
	// scaledAnnotation says that the second pod is ours to take away again.
	scaledAnnotation = "proxk3s/scaled"
)

// coreDNS is the part of CoreDNS's Deployment that is read here.
type coreDNS struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct {
		Replicas int
		Template struct {
			Spec struct{ Tolerations []toleration }
		}
	}
}

type toleration struct{ Key, Effect string }

// disruptionBudget is the part of a PodDisruptionBudget that is read here.
type disruptionBudget struct {
	Metadata struct{ Name string }
	Spec     struct {
		Selector struct{ MatchLabels map[string]string }
	}
}

// fits says whether the node's taints let CoreDNS run there. The taints that show a node's condition do not count.
func (d coreDNS) fits(node *kube.Node) bool {
	return !slices.ContainsFunc(node.Spec.Taints, func(taint map[string]any) bool {
		key, effect := fmt.Sprint(taint["key"]), fmt.Sprint(taint["effect"])
		tolerated := slices.ContainsFunc(d.Spec.Template.Spec.Tolerations, func(t toleration) bool {
			return (t.Key == "" || t.Key == key) && (t.Effect == "" || t.Effect == effect)
		})
		return !tolerated && effect != "PreferNoSchedule" && !strings.HasPrefix(key, "node.kubernetes.io/")
	})
}

// wants returns the number of pods that CoreDNS should have, and whether it should have our budget. A number that the
// user has set is kept. There is no budget while a second pod has no node to run on, as it would block a drain.
func (d coreDNS) wants(nodes []*kube.Node, budgets []disruptionBudget) (replicas int, budget bool) {
	fitting, usable := 0, 0
	for _, node := range nodes {
		if d.fits(node) {
			fitting++
		}
		if d.fits(node) && node.Ready() && (!node.Spec.Unschedulable || node.CordonedByUs()) {
			usable++
		}
	}
	replicas = d.Spec.Replicas
	switch {
	case replicas == 1 && fitting > 1:
		replicas = 2
	case replicas == 2 && fitting < 2 && d.Metadata.Annotations[scaledAnnotation] != "":
		replicas = 1
	}
	// Kubernetes cannot evict a pod that has two budgets.
	usersOwn := slices.ContainsFunc(budgets, func(b disruptionBudget) bool {
		return b.Metadata.Name != dnsBudgetName && b.Spec.Selector.MatchLabels["k8s-app"] == "kube-dns"
	})
	return replicas, replicas > 1 && usable >= replicas && !usersOwn
}

// SpreadDNS fits CoreDNS to the nodes that the cluster has now.
func (s Servers) SpreadDNS(ctx context.Context) error {
	api := s.api()
	defer api.close()
	if err := poll.Until(ctx, commandTimeout, api.spreadDNS); err != nil {
		return fmt.Errorf("spreading CoreDNS over the nodes: %w", err)
	}
	return nil
}

func (a *api) spreadDNS(ctx context.Context) error {
	dns, err := kube.Get[coreDNS](ctx, a, deploymentsPath, "coredns")
	if err != nil {
		return err
	}
	budgets, err := kube.List[disruptionBudget](ctx, a, budgetsPath)
	if err != nil {
		return err
	}
	wanted := false
	// A CoreDNS that K3s did not deploy is the user's.
	if dns != nil && dns.Metadata.Annotations["objectset.rio.cattle.io/owner-name"] == "coredns" {
		if wanted, err = a.scaleDNS(ctx, *dns, budgets); err != nil {
			return err
		}
	}
	exists := slices.ContainsFunc(budgets, func(b disruptionBudget) bool { return b.Metadata.Name == dnsBudgetName })
	switch {
	case wanted && !exists:
		_, err = a.kubectlWith(ctx, dnsBudget, "apply", "--filename=-")
	case !wanted && exists:
		_, err = a.kubectlWith(ctx, dnsBudget, "delete", "--ignore-not-found", "--filename=-")
	}
	return err
}

// scaleDNS sets the number of pods, and says whether they should have the budget.
func (a *api) scaleDNS(ctx context.Context, dns coreDNS, budgets []disruptionBudget) (budget bool, err error) {
	nodes, err := kube.List[*kube.Node](ctx, a, kube.NodesPath)
	if err != nil {
		return false, err
	}
	replicas, budget := dns.wants(nodes, budgets)
	if replicas != dns.Spec.Replicas {
		const patch = `{"metadata": {"annotations": {%q: "true"}}, "spec": {"replicas": %d}}`
		err = a.Request(ctx, deploymentsPath+"/coredns", fmt.Sprintf(patch, scaledAnnotation, replicas), &struct{}{})
	}
	return budget, err
}
