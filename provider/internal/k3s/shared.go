package k3s

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// This file is for a cluster that something else bootstrapped, and that may still have nodes of its own.

var errNameTaken = errors.New(
	"the cluster has a node of this name already, which was not touched; rename the cluster, the pool or the machine")

func isForeign(n *kube.Node) bool { return n.Metadata.Labels[config.ClusterLabel] == "" }

func isServer(n *kube.Node) bool { return n.Metadata.Labels[etcdRole] != "" }

func (s Servers) isForeign(ctx context.Context, name string, timeout time.Duration) (foreign bool, err error) {
	api := s.api()
	defer api.close()
	err = poll.Until(ctx, timeout, func(ctx context.Context) error {
		node, err := kube.Get[kube.Node](ctx, api, kube.NodesPath, name)
		foreign = node != nil && isForeign(node)
		return err
	})
	return foreign, err
}

// checkJoin is the entry of the first server, which has no way to the API yet. It makes sure of the tokens
// and of its name first, since a server that is wrong about either is a member of etcd before it finds out.
func (j *joiner) checkJoin(ctx context.Context) (join map[string]any, force bool, err error) {
	door := j.Bootstrap.Join
	hash, _ := config.JoinParts(*door)
	status, err := j.self.Try(ctx, checkJoinScript, ssh.Values{
		"url": door.URL, "hash": hash, "token": string(j.Bootstrap.AgentToken), "name": j.Host.Name,
	})
	switch {
	case ssh.Failed(err):
		err = poll.Final(err)
	case err != nil || status == "200":
	case status == "401":
		err = poll.Final(errors.New("the cluster refuses the token; " +
			"check cluster.join.token, and if its agents have a token of their own, set cluster.agentToken to that"))
	case status == "403":
		err = poll.Final(errNameTaken)
	default:
		err = fmt.Errorf("%s answers with status %s", door.URL, status)
	}
	return map[string]any{"server": door.URL, "token": string(door.Token)}, false, err
}

// LeaveEtcd takes the server out, and the stack's agents with it. One that a roster has retired is stopped already.
func (h Host) LeaveEtcd(ctx context.Context) error {
	self, api := h.open(), Servers{h}.api()
	defer self.Close()
	defer api.close()
	state, answered := probe(ctx, h)
	if !answered {
		resource.Warn(ctx,
			"%s does not answer; if the cluster that it joined still lists it, run `kubectl delete node %[1]s` there",
			h.Name)
	}
	if !state.working {
		return nil
	}
	var nodes []*kube.Node
	err := poll.Until(ctx, commandTimeout, func(ctx context.Context) (err error) {
		nodes, err = kube.List[*kube.Node](ctx, api, kube.NodesPath)
		return err
	})
	if err != nil || !slices.ContainsFunc(nodes, func(n *kube.Node) bool { return isForeign(n) && isServer(n) }) {
		return err
	}
	own := slices.IndexFunc(nodes, func(n *kube.Node) bool { return n.Metadata.Name == h.Name && !isForeign(n) })
	if own < 0 {
		return nil
	}
	resource.Progress(ctx, "taking %s out of etcd", h.Name)
	cluster := nodes[own].Metadata.Labels[config.ClusterLabel]
	agents := fmt.Sprintf("--selector=%s=%s,!%s", config.ClusterLabel, cluster, etcdRole)
	if _, err := api.kubectl(ctx, "delete", "nodes", "--wait=false", agents); err != nil {
		return err
	}
	if err := self.disable(ctx, false); err != nil {
		return err
	}
	// A server that has been removed leaves a tombstone, and may end by itself.
	const left = `[[ -e /var/lib/rancher/k3s/server/db/etcd/tombstone ]] || ! systemctl is-active --quiet k3s || fail "it is still a member of etcd"`
	err = poll.Until(ctx, time.Duration(config.DefaultTimeout), func(ctx context.Context) error {
		if _, err := self.Try(ctx, left, nil); err == nil {
			return nil
		}
		// etcd lets no live member go while a dead one counts against its quorum.
		doomed := []string{"delete", "nodes", "--wait=false", "--ignore-not-found", h.Name}
		nodes, _ := kube.List[*kube.Node](ctx, api, kube.NodesPath)
		for _, n := range nodes {
			if n.Metadata.Labels[config.ClusterLabel] == cluster && !n.Ready() {
				doomed = append(doomed, n.Metadata.Name)
			}
		}
		_, _ = api.kubectl(ctx, doomed...) // Its own success may cut the answer off.
		return errStillMember
	})
	if err != nil {
		return err
	}
	return self.disable(ctx, true)
}
