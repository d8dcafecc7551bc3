package k3s

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// This file is for a cluster that something else founded, and that may still have nodes of its own.

var errNameTaken = errors.New("the cluster has a node of this name already, which was not touched; rename the cluster, the pool or the machine")

func (n *kubeNode) foreign() bool { return n.Metadata.Labels[resolve.ClusterLabel] == "" }

func (n *kubeNode) isServer() bool { return n.Metadata.Labels[etcdRole] != "" }

func (s Servers) isForeign(ctx context.Context, name string, timeout time.Duration) (foreign bool, err error) {
	api := s.api()
	defer api.close()
	err = poll.Until(ctx, timeout, func(ctx context.Context) error {
		node, err := get[kubeNode](ctx, api, nodesPath, name)
		foreign = node != nil && node.foreign()
		return err
	})
	return foreign, err
}

// knock is the entry of the first server, which has no way to the API yet. It makes sure of the tokens
// and of its name first, since a server that is wrong about either is a member of etcd before it finds out.
func (j *joiner) knock(ctx context.Context) (join map[string]any, force bool, err error) {
	door := j.Founding.Join
	hash, _ := resolve.JoinParts(*door)
	status, err := j.self.Try(ctx, knockScript, shell.Values{"url": door.URL, "hash": hash, "token": string(j.Founding.AgentToken), "name": j.Host.Name})
	switch {
	case shell.Failed(err):
		err = poll.Final(err)
	case err != nil || status == "200":
	case status == "401":
		err = poll.Final(errors.New("the cluster refuses the token; check cluster.join.token, and if its agents have a token of their own, set cluster.agentToken to that"))
	case status == "403":
		err = poll.Final(errNameTaken)
	default:
		err = fmt.Errorf("%s answers with status %s", door.URL, status)
	}
	return map[string]any{"server": door.URL, "token": string(door.Token)}, false, err
}

type bondWant struct {
	Incarnation int `json:"incarnation"`
	// Login digests how the server is reached, so that the record follows that.
	Login string `json:"login"`
}

// bond is recorded before a server joins, and takes it out of etcd when the stack is destroyed.
// Otherwise the servers that remain would be left without a quorum.
var bond = step.Kind[bondWant, Host, Host]{
	Name:   "Bond",
	Secret: true,
	Sealed: []string{"login"},
	Run: func(_ context.Context, _ *step.Record[bondWant, Host], _ bondWant, host Host) (Host, error) {
		return host, nil
	},
	Delete: func(ctx context.Context, last step.Record[bondWant, Host]) error {
		seceding.Lock()
		defer seceding.Unlock()
		if err := last.Got.secede(ctx); err != nil {
			return fmt.Errorf("%s: leaving the cluster that it joined: %w", last.Got.Name, err)
		}
		return nil
	},
}

// seceding has servers leave one at a time.
var seceding sync.Mutex

// secede takes the server out, and the stack's agents with it. One that a roster has retired is stopped already.
func (h Host) secede(ctx context.Context) error {
	self, api := h.open(), Servers{h}.api()
	defer self.Close()
	defer api.close()
	state, answered := probe(ctx, h)
	if !answered {
		step.Warn(ctx, "%s does not answer; if the cluster that it joined still lists it, run `kubectl delete node %[1]s` there", h.Name)
	}
	if !state.working {
		return nil
	}
	var nodes []kubeNode
	err := poll.Until(ctx, commandTimeout, func(ctx context.Context) (err error) {
		nodes, err = list[kubeNode](ctx, api, nodesPath)
		return err
	})
	if err != nil || !slices.ContainsFunc(nodes, func(n kubeNode) bool { return n.foreign() && n.isServer() }) {
		return err
	}
	own := slices.IndexFunc(nodes, func(n kubeNode) bool { return n.Metadata.Name == h.Name && !n.foreign() })
	if own < 0 {
		return nil
	}
	step.Status(ctx, "taking %s out of etcd", h.Name)
	cluster := nodes[own].Metadata.Labels[resolve.ClusterLabel]
	agents := fmt.Sprintf("--selector=%s=%s,!%s", resolve.ClusterLabel, cluster, etcdRole)
	if _, err := api.kubectl(ctx, "delete", "nodes", "--wait=false", agents); err != nil {
		return err
	}
	if err := self.hold(ctx, false); err != nil {
		return err
	}
	// A server that has been removed leaves a tombstone, and may end by itself.
	const left = `[[ -e /var/lib/rancher/k3s/server/db/etcd/tombstone ]] || ! systemctl is-active --quiet k3s || fail "it is still a member of etcd"`
	err = poll.Until(ctx, time.Duration(resolve.DefaultTimeout), func(ctx context.Context) error {
		if _, err := self.Try(ctx, left, nil); err == nil {
			return nil
		}
		// etcd lets no live member go while a dead one counts against its quorum.
		doomed := []string{"delete", "nodes", "--wait=false", "--ignore-not-found", h.Name}
		nodes, _ := list[kubeNode](ctx, api, nodesPath)
		for _, n := range nodes {
			if n.Metadata.Labels[resolve.ClusterLabel] == cluster && !n.ready() {
				doomed = append(doomed, n.Metadata.Name)
			}
		}
		_, _ = api.kubectl(ctx, doomed...) // Its own success may cut the answer off.
		return errStillMember
	})
	if err != nil {
		return err
	}
	return self.hold(ctx, true)
}
