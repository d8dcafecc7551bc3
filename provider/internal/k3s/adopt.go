package k3s

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// This file has what `proxk3s adopt` and `proxk3s release` do with a running cluster.

//go:embed scripts/enrol.sh
var enrolScript ssh.Script

// Enrol notes on a node who has adopted it, and that its K3s runs with the settings in status. server is the URL that
// it joined through, if any.
func (h Host) Enrol(ctx context.Context, owner, server string, status plan.NodeStatus) error {
	session := h.open()
	defer session.Close()
	_, err := session.Run(ctx, commandTimeout, enrolScript, ssh.Values{
		"unit": session.unit, "owner": owner, "server": server,
		"roll": strconv.Itoa(status.Rollout), "format": strconv.Itoa(status.Format), "hash": status.ConfigHash,
	})
	return err
}

// Disenrol removes the notes of Enrol.
const Disenrol ssh.Script = "rm -f /var/lib/proxk3s/{started,settings,adopter}\n"

// adoptedByAnother says whether the node was last adopted by another owner than this one.
func (s session) adoptedByAnother(ctx context.Context, owner string) bool {
	adopter, _ := s.Try(ctx, "cat /var/lib/proxk3s/adopter", nil) // Most nodes were never adopted.
	return adopter != "" && adopter != owner
}

// Nodes lists the cluster's Nodes.
func (s Servers) Nodes(ctx context.Context) (nodes []*kube.Node, err error) {
	api := s.api()
	defer api.close()
	err = poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		nodes, err = kube.List[*kube.Node](ctx, api, kube.NodesPath)
		return err
	})
	return nodes, err
}

// InstalledAddons reads which add-ons a stack has applied to the cluster.
func (s Servers) InstalledAddons(ctx context.Context) (addon.Installed, error) {
	api := s.api()
	defer api.close()
	return addon.Kubectl(api.kubectlWith).Installed(ctx)
}

// RequireNoUpgrader fails if the system-upgrade-controller has a plan. It would replace K3s behind the stack's back,
// and take nodes down in the middle of a roll.
func (s Servers) RequireNoUpgrader(ctx context.Context) error {
	api := s.api()
	defer api.close()
	const plans = "plans.upgrade.cattle.io"
	found, err := api.kubectl(ctx, "get", "customresourcedefinition", plans, "--ignore-not-found", "--output=name")
	if err == nil && found != "" {
		found, err = api.kubectl(ctx, "get", plans, "--all-namespaces", "--output=jsonpath={.items[*].metadata.name}")
	}
	if err == nil && found != "" {
		err = fmt.Errorf("the system-upgrade-controller has the plans %s, which would fight the stack over the nodes; "+
			"delete them with `kubectl delete %s --all --all-namespaces`, and upgrade through cluster.version",
			strings.Join(strings.Fields(found), ", "), plans)
	}
	return err
}

// Reboot lets reboot take a node down, and waits until all nodes are Ready again. s are the servers that can be logged
// in to before that. If there are any, the node is drained first.
func (s Servers) Reboot(ctx context.Context, node Host, timeout time.Duration, reboot func() error) error {
	if len(s) > 0 {
		if err := s.awaitNodes(ctx); err != nil {
			return fmt.Errorf("it is not rebooted: %w", err)
		}
		if err := (Leave{Host: node, DrainTimeout: timeout, Timeout: timeout}).drain(ctx, s); err != nil {
			return err
		}
	}
	if err := reboot(); err != nil {
		return err
	}
	join := Join{Host: node, Servers: s, Timeout: timeout}
	j := joiner{Join: join, self: node.open(), api: join.api()}
	defer j.self.Close()
	defer j.api.close()
	if err := j.awaitHeartbeat(ctx); err != nil {
		return err
	}
	return j.api.servers.Uncordon(ctx, []string{node.Name})
}

func (s Servers) awaitNodes(ctx context.Context) error {
	return poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		nodes, err := s.Nodes(ctx)
		for _, node := range nodes {
			if !node.Ready() {
				err = errors.Join(err, fmt.Errorf("%s is not Ready; bring it back", node.Metadata.Name))
			}
		}
		return err
	})
}
