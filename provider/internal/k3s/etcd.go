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

// K3s's marks on a server's Node, and its requests and receipts for taking that server out of etcd.
const (
	etcdRole    = "node-role.kubernetes.io/etcd"
	memberNote  = "etcd.k3s.cattle.io/node-name"
	addressNote = "etcd.k3s.cattle.io/node-address"
	removeNote  = "etcd.k3s.cattle.io/remove"
	removedNote = "etcd.k3s.cattle.io/removed-node-name"
)

// removalNote lets the Node of expelNodeless past the policy that keeps removed nodes out.
const removalNote = "proxk3s/expelling"

var errStillMember = errors.New("it is still a member of etcd")

// leftEtcd looks at the member's name too, since a server that rejoins keeps its old receipt.
func leftEtcd(n *kube.Node) bool {
	removed, member := n.Metadata.Annotations[removedNote], n.Metadata.Annotations[memberNote]
	return removed != "" && (member == "" || member == removed)
}

type etcdMember struct {
	// Name is its Node's with a random suffix. One that never started has none, and K3s drops it by itself.
	Name     string
	PeerURLs []string
}

// is looks at the name too, since somebody else's server may have taken the address over.
func (m etcdMember) is(server Host) bool {
	suffix, named := strings.CutPrefix(m.Name, server.Name+"-")
	return named && !strings.Contains(suffix, "-") &&
		slices.ContainsFunc(m.PeerURLs, func(url string) bool {
			return strings.HasSuffix(url, "//"+net.JoinHostPort(server.IP, "2380"))
		})
}

// memberOf names a server's member of etcd. It is empty if there is none.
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

// removeMemberWithoutNode is for a server that got its vote in etcd but has no Node, as when its kubelet never started.
// K3s removes members only by way of their Nodes, so this one is given a Node that asks for that.
func (d Leave) removeMemberWithoutNode(ctx context.Context, a *api) error {
	server, asked := d.Host, false
	return poll.Until(ctx, d.Timeout, func(ctx context.Context) error {
		member, err := a.memberOf(ctx, server)
		if err != nil || member == "" {
			return err
		}
		node, err := kube.Get[kube.Node](ctx, a, kube.NodesPath, server.Name)
		if err != nil || !asked && node != nil && node.Metadata.Annotations[memberNote] == member {
			return err
		}
		asked = true
		_, err = a.kubectlWith(ctx,
			toYAML(map[string]any{"apiVersion": "v1", "kind": "Node", "metadata": map[string]any{
				"name": server.Name, "labels": map[string]string{etcdRole: "true", config.ClusterLabel: d.Cluster},
				"annotations": map[string]string{
					memberNote: member, addressNote: server.IP, removeNote: "true", removalNote: "true",
				},
			}}), "apply", "--server-side", "--force-conflicts", "--request-timeout=20s", "--filename=-")
		return errors.Join(errStillMember, err)
	})
}
