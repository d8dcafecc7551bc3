package k3s

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// K3s's marks on a server's Node, and its requests and receipts for taking that server out of etcd.
const (
	etcdRole    = "node-role.kubernetes.io/etcd"
	memberNote  = "etcd.k3s.cattle.io/node-name"
	addressNote = "etcd.k3s.cattle.io/node-address"
	removeNote  = "etcd.k3s.cattle.io/remove"
	removedNote = "etcd.k3s.cattle.io/removed-node-name"
)

var errStillMember = errors.New("it is still a member of etcd")

// leftEtcd looks at the member's name too, since a server that rejoins keeps its old receipt.
func (n *kubeNode) leftEtcd() bool {
	removed, member := n.Metadata.Annotations[removedNote], n.Metadata.Annotations[memberNote]
	return removed != "" && (member == "" || member == removed)
}

// memberAt names etcd's member at an address. It is empty if there is none, or one that never started, which K3s drops by itself.
func (a *api) memberAt(ctx context.Context, address string) (string, error) {
	var etcd struct {
		Members []struct {
			Name     string
			PeerURLs []string
		}
	}
	err := a.request(ctx, "/db/info", "", &etcd)
	for _, member := range etcd.Members {
		if slices.ContainsFunc(member.PeerURLs, func(url string) bool { return strings.HasSuffix(url, "//"+net.JoinHostPort(address, "2380")) }) {
			return member.Name, nil
		}
	}
	return "", err
}

// expelNodeless is for a server that got its vote in etcd but has no Node, as when its kubelet never started.
// K3s removes members only by way of their Nodes, so this one is given a Node that asks for that.
func (a *api) expelNodeless(ctx context.Context, server Host, timeout time.Duration) error {
	asked := false
	return poll.Until(ctx, timeout, func(ctx context.Context) error {
		member, err := a.memberAt(ctx, server.IP)
		if err != nil || member == "" {
			return err
		}
		node, err := get[kubeNode](ctx, a, nodesPath, server.Name)
		if err != nil || !asked && node != nil && node.Metadata.Annotations[memberNote] == member {
			return err
		}
		asked = true
		_, err = a.kubectlWith(ctx, toYAML(map[string]any{"apiVersion": "v1", "kind": "Node", "metadata": map[string]any{
			"name": server.Name, "labels": map[string]string{etcdRole: "true"},
			"annotations": map[string]string{memberNote: member, addressNote: server.IP, removeNote: "true"},
		}}), "apply", "--server-side", "--force-conflicts", "--request-timeout=20s", "--filename=-")
		return errors.Join(errStillMember, err)
	})
}
