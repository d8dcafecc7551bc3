package k3s

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// forceVariable is the environment variable that names the nodes whose disruption budgets one run may ignore.
const forceVariable = "PROXK3S_FORCE_DRAIN"

// Leave says how a node is taken out of service.
type Leave struct {
	Host Host `json:"host"`
	// Cluster is as an arrival's.
	Cluster string `json:"cluster"`
	// Drain is false for a node that is down already.
	Drain bool `json:"drain,omitempty"`
	// Alive says that K3s works on it.
	Alive bool `json:"alive,omitempty"`
	// Outside says that what it holds is not of this cluster as it is now.
	Outside bool `json:"outside,omitempty"`
	// Remove takes it out of the cluster as well.
	Remove bool `json:"remove,omitempty"`
	// Shared says that the cluster may have a Node of this name that is somebody else's.
	Shared       bool          `json:"shared,omitempty"`
	DrainTimeout time.Duration `json:"drainTimeout,omitempty"`
	Timeout      time.Duration `json:"timeout"`
}

func (d Leave) Run(ctx context.Context, servers Servers) error {
	name := d.Host.Name
	others := servers.Without(name)
	if d.Shared {
		if foreign, err := servers.isForeign(ctx, name, d.Timeout); foreign || err != nil {
			return err
		}
	}
	if d.Host.Server && d.Alive {
		resource.Progress(ctx, "checking the other servers before %s goes down", name)
		if err := others.awaitAll(ctx, d.Timeout); err != nil {
			return fmt.Errorf("%s stays in service, as another server is down: %w", name, err)
		}
	}
	if d.Remove && d.Drain {
		if err := d.awaitReplicas(ctx, servers); err != nil {
			return err
		}
	}
	if d.Drain {
		if err := d.drain(ctx, servers); err != nil {
			return fmt.Errorf("%s: draining: %w", name, err)
		}
	}
	if d.Remove {
		if err := d.remove(ctx, others); err != nil {
			return fmt.Errorf("%s: leaving the cluster: %w", name, err)
		}
	}
	return nil
}

func (d Leave) drain(ctx context.Context, servers Servers) error {
	name, api := d.Host.Name, servers.api()
	defer api.close()
	var nodes []*kube.Node
	err := poll.Until(ctx, d.Timeout, func(ctx context.Context) (err error) {
		nodes, err = kube.List[*kube.Node](ctx, api, kube.NodesPath)
		return err
	})
	// The pods of a cluster's only node have nowhere to go.
	if err != nil || len(nodes) == 1 || !slices.ContainsFunc(nodes, func(n *kube.Node) bool {
		return n.Metadata.Name == name
	}) {
		return err
	}

	resource.Progress(ctx, "draining %s", name)
	if err := kube.PatchNode(ctx, api, name, kube.Cordon); err != nil {
		return err
	}
	deadline := time.Now().Add(d.DrainTimeout)
	err = poll.Until(ctx, d.DrainTimeout+commandTimeout, func(ctx context.Context) error {
		_, err := api.kubectlWith(ctx, "", "drain", name, "--ignore-daemonsets", "--delete-emptydir-data", "--force",
			"--skip-wait-for-delete-timeout=60", // Pods of a node that died meanwhile never finish.
			fmt.Sprintf("--timeout=%s", max(time.Until(deadline), time.Second).Round(time.Second)),
			fmt.Sprintf("--disable-eviction=%t", plan.Named(os.Getenv(forceVariable), name)))
		if ssh.Failed(err) && time.Until(deadline) < time.Second {
			return poll.Final(errors.New(strings.Join(slices.Compact(strings.Split(err.Error(), "\n")), "\n")))
		}
		return err
	})
	if err == nil {
		return nil
	}
	if undo := kube.PatchNode(context.WithoutCancel(ctx), api, name, kube.Uncordon); undo != nil {
		return errors.Join(err, fmt.Errorf("it is still cordoned: %w", undo))
	}
	return fmt.Errorf("not done within %s, so it stays in service; "+
		"make room for these pods, raise drainTimeout, or run once with %s=%s\n%w",
		d.DrainTimeout, forceVariable, name, err)
}

// remove takes a node out of the cluster. A server leaves etcd while it still runs: of two servers,
// stopping one first would end the quorum that removing it takes.
func (d Leave) remove(ctx context.Context, others Servers) error {
	name, api, self := d.Host.Name, others.api(), d.Host.open()
	defer api.close()
	defer self.Close()
	if d.Host.Server && !d.Outside {
		if err := d.Host.handOverSnapshots(ctx, others); err != nil {
			return err
		}
	}
	if d.Alive && d.Host.Server {
		if err := self.disable(ctx, false); err != nil {
			return err
		}
	}
	if d.Host.Server {
		if err := d.removeMemberWithoutNode(ctx, api); err != nil {
			return err
		}
	}
	if d.Alive && d.Host.Server {
		resource.Progress(ctx, "taking %s out of etcd", name)
		err := poll.Until(ctx, d.Timeout, func(ctx context.Context) error {
			node, err := kube.Get[kube.Node](ctx, api, kube.NodesPath, name)
			if err != nil || node == nil || leftEtcd(node) {
				return err
			}
			if node.Metadata.Annotations[removeNote] == "" {
				_, err = api.kubectl(ctx, "annotate", "node", name, removeNote+"=true")
			}
			return errors.Join(errStillMember, err)
		})
		if err != nil {
			return self.Explain(ctx, err, self.unit)
		}
	}
	// A node that does not answer cannot be stopped, and need not be.
	if _, silent := self.state(ctx); silent == nil || d.Alive {
		if err := self.disable(ctx, true); err != nil {
			return err
		}
	}
	resource.Progress(ctx, "deleting Node %s", name)
	return api.deleteNode(ctx, name, d.Timeout)
}

// deleteNode deletes a Node, and waits until its name can be used again. K3s removes its etcd member
// through a finalizer, and its password afterwards.
func (a *api) deleteNode(ctx context.Context, name string, timeout time.Duration) error {
	objects := []string{
		"--namespace=kube-system", "--ignore-not-found", "--output=name", "node/" + name, passwordOf(name),
	}
	return poll.Until(ctx, timeout, func(ctx context.Context) error {
		left, err := a.kubectl(ctx, append([]string{"delete", "--wait=false"}, objects...)...)
		if err == nil && left != "" {
			err = fmt.Errorf("still there: %s", strings.Join(strings.Fields(left), ", "))
		}
		return err
	})
}

func passwordOf(node string) string { return "secret/" + node + ".node-password.k3s" }

// Uncordon ends the drains that an interrupted run left going, which would hold up those of other nodes.
func (s Servers) Uncordon(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	a := s.api()
	defer a.close()
	return poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		nodes, err := kube.List[*kube.Node](ctx, a, kube.NodesPath)
		for _, node := range nodes {
			if err == nil && node.CordonedByUs() && slices.Contains(names, node.Metadata.Name) {
				err = kube.PatchNode(ctx, a, node.Metadata.Name, kube.Uncordon)
			}
		}
		return err
	})
}
