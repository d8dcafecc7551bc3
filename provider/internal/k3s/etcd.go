package k3s

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// K3s keeps this label and these annotations on a server's Node. The last two ask K3s to take the server out of etcd,
// and confirm that it has done so.
const (
	etcdRole          = "node-role.kubernetes.io/etcd"
	memberAnnotation  = "etcd.k3s.cattle.io/node-name"
	addressAnnotation = "etcd.k3s.cattle.io/node-address"
	removeAnnotation  = "etcd.k3s.cattle.io/remove"
	removedAnnotation = "etcd.k3s.cattle.io/removed-node-name"
)

// removalAnnotation lets the Node that removeMemberWithoutNode creates pass the policy that blocks removed nodes.
const removalAnnotation = "proxk3s/expelling"

var errStillMember = errors.New("it is still a member of etcd")

// leftEtcd says whether K3s has taken a server out of etcd. It compares the member names, because a server that joins
// again keeps the annotation of its earlier removal.
func leftEtcd(n *kube.Node) bool {
	removed, member := n.Metadata.Annotations[removedAnnotation], n.Metadata.Annotations[memberAnnotation]
	return removed != "" && (member == "" || member == removed)
}

type etcdMember struct {
	// Name is the Node's name with a random suffix. A member that never started has no name, and K3s removes it by
	// itself.
	Name     string
	PeerURLs []string
}

// is says whether the member is this server. It compares the name as well as the address, because somebody else's
// server may have taken over the address.
func (m etcdMember) is(server Host) bool {
	suffix, named := strings.CutPrefix(m.Name, server.Name+"-")
	hasAddress := slices.ContainsFunc(m.PeerURLs, func(url string) bool {
		return strings.HasSuffix(url, "//"+net.JoinHostPort(server.IP, "2380"))
	})
	return named && !strings.Contains(suffix, "-") && hasAddress
}

// memberOf returns the name of a server's etcd member, or "" if it has none.
func (a *api) memberOf(ctx context.Context, server Host) (string, error) {
	var etcd struct{ Members []etcdMember }
	err := a.Request(ctx, "/db/info", "", &etcd)
	for _, member := range etcd.Members {
		if member.is(server) {
			return member.Name, nil
		}
	}
	return "", err
}

// removeMemberWithoutNode removes a server that is a member of etcd but has no Node, as when its kubelet never started.
// K3s removes a member only through its Node, so this creates a Node that asks for the removal.
func (l Leave) removeMemberWithoutNode(ctx context.Context, a *api) error {
	server, asked := l.Host, false
	return poll.Until(ctx, l.Timeout, func(ctx context.Context) error {
		member, err := a.memberOf(ctx, server)
		if err != nil || member == "" {
			return err
		}
		node, err := kube.Get[kube.Node](ctx, a, kube.NodesPath, server.Name)
		if err != nil || !asked && node != nil && node.Metadata.Annotations[memberAnnotation] == member {
			return err
		}
		asked = true
		manifest := toYAML(map[string]any{"apiVersion": "v1", "kind": "Node", "metadata": map[string]any{
			"name": server.Name, "labels": map[string]string{etcdRole: "true", config.ClusterLabel: l.Cluster},
			"annotations": map[string]string{
				memberAnnotation: member, addressAnnotation: server.IP,
				removeAnnotation: "true", removalAnnotation: "true",
			},
		}})
		_, err = a.kubectlWith(ctx, manifest,
			"apply", "--server-side", "--force-conflicts", "--request-timeout=20s", "--filename=-")
		return errors.Join(errStillMember, err)
	})
}
