package k3s

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// This file has what nodes need because of cloud controllers and storage drivers.

// cloudTaint is on a new Node until an external cloud controller has found its machine. An agent's K3s does not finish
// starting before that, and any node's K3s exits after 15 minutes of it.
const cloudTaint = "node.cloudprovider.kubernetes.io/uninitialized"

var errCloudTaint = errors.New("its Node still has the taint " + cloudTaint + ", which the cloud controller removes; " +
	"find that in `k3s kubectl get pods --namespace=kube-system` on a server, read its log with `kubectl logs`, " +
	"fix its settings, and run `pulumi up` again")

func hasCloudTaint(node *kube.Node) bool {
	return node != nil &&
		slices.ContainsFunc(node.Spec.Taints, func(taint map[string]any) bool { return taint["key"] == cloudTaint })
}

const cloudLeaseRole = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: proxk3s-cloud-controller-lease, namespace: kube-system}
rules: [{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: proxk3s-cloud-controller-lease, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: proxk3s-cloud-controller-lease}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: k3s-cloud-controller-manager}]
`

// KeepCloudLease lets K3s's own cloud controller keep its lease during a roll that turns it off. The first server that
// starts without it deletes its role. Another server would then lose the lease and exit, just as the next goes down.
func (s Servers) KeepCloudLease(ctx context.Context) error {
	api := s.api()
	defer api.close()
	return poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		_, err := api.kubectlWith(ctx, cloudLeaseRole, "apply", "--filename=-")
		return err
	})
}

//go:embed scripts/replace_nodes.sh
var replaceNodesScript ssh.Script

// correctProviderIDs gives the snapshot's Nodes the provider IDs of the machines that they now run on. A storage driver
// would otherwise attach their volumes to the old machines. The ID of a Node cannot change, so the Node is replaced.
func (r Reset) correctProviderIDs(ctx context.Context) error {
	api := Servers{r.Server}.api()
	defer api.close()
	return poll.Until(ctx, time.Duration(config.DefaultTimeout), func(ctx context.Context) error {
		nodes, err := kube.List[rawNode](ctx, api, kube.NodesPath)
		if err != nil {
			return err
		}
		values := ssh.Values{"nodes": ""}
		if copies := withProviderIDs(nodes, r.ProviderIDs); len(copies) > 0 {
			list, _ := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": copies}) // It came from JSON.
			values["nodes"] = string(list)
		}
		_, err = r.run(ctx, r.Server, replaceNodesScript, values)
		return err
	})
}

// rawNode has all that a copy of a Node keeps.
type rawNode struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec map[string]any `json:"spec"`
}

// withProviderIDs returns corrected copies of the Nodes that have a wrong ID.
func withProviderIDs(nodes []rawNode, ids map[string]string) (copies []rawNode) {
	for _, node := range nodes {
		has, want := node.Spec["providerID"], ids[node.Metadata.Name]
		if want != "" && has != nil && fmt.Sprint(has) != want {
			node.APIVersion, node.Kind, node.Spec["providerID"] = "v1", "Node", want
			copies = append(copies, node)
		}
	}
	return copies
}
