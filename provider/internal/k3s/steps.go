package k3s

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{charter, turn, bond, member, roster, kubeconfig, addons}

// Credentials are what a cluster's nodes are made with.
type Credentials struct {
	ServerToken spec.Secret `json:"serverToken"`
	AgentToken  spec.Secret `json:"agentToken"`
	PrivateKey  spec.Secret `json:"privateKey"`
}

// Declared are the credentials that a cluster gives itself. The others are generated.
func Declared(cluster *spec.Cluster) Credentials {
	given := Credentials{ServerToken: cluster.ServerToken, AgentToken: cluster.AgentToken, PrivateKey: cluster.SSH.PrivateKey}
	if cluster.Join != nil {
		// Unless a cluster was given a token for its agents, they have the servers'.
		_, given.ServerToken = resolve.JoinParts(*cluster.Join)
		given.AgentToken = cmp.Or(given.AgentToken, given.ServerToken)
	}
	return given
}

type charterUsing struct {
	Credentials Credentials `json:"credentials"`
	Servers     Servers     `json:"servers"`
	Snapshot    bool        `json:"snapshot,omitempty"`
	Dead        []departure `json:"dead,omitempty"`
	// Serving names the nodes that no recorded turn has taken out of service.
	Serving []string `json:"serving,omitempty"`
	// Quorum says that the cluster's API answered.
	Quorum bool `json:"quorum,omitempty"`
	// Reset is a restore to be finished first.
	Reset *Reset `json:"reset,omitempty"`
}

// charter comes before every node. It makes the cluster fit to be worked on, and records what may not change.
var charter = step.Kind[plan.Charter, charterUsing, Credentials]{
	Name:   "Charter",
	Secret: true,
	Sealed: []string{"addons"},
	Run: func(ctx context.Context, _ *step.Record[plan.Charter, Credentials], want plan.Charter, using charterUsing) (Credentials, error) {
		if using.Reset != nil {
			if err := using.Reset.Finish(ctx, status(ctx)); err != nil {
				return Credentials{}, err
			}
		}
		if using.Snapshot {
			step.Status(ctx, "taking an etcd snapshot")
			if err := using.Servers.snapshot(ctx); err != nil {
				return Credentials{}, fmt.Errorf("taking an etcd snapshot, without which no node is touched: %w", err)
			}
		}
		for _, dead := range using.Dead {
			if err := dead.run(ctx, using.Servers); err != nil {
				return Credentials{}, err
			}
		}
		if using.Quorum {
			if err := using.Servers.bar(ctx, want.Removed); err != nil {
				return Credentials{}, err
			}
		}
		return using.Credentials, using.Servers.uncordon(ctx, using.Serving)
	},
}

type turnUsing struct {
	// Departure is nil for a node that is not in service.
	Departure *departure `json:"departure,omitempty"`
	Servers   Servers    `json:"servers,omitempty"`
}

// turn comes first for each node, and takes it out of service when its roll has come.
var turn = step.Kind[plan.Turn, turnUsing, step.None]{
	Name:   "Turn",
	Sealed: []string{"revision", "setup"},
	Run: func(ctx context.Context, _ *step.Record[plan.Turn, step.None], _ plan.Turn, using turnUsing) (step.None, error) {
		if using.Departure == nil {
			return step.None{}, nil
		}
		return step.None{}, using.Departure.run(ctx, using.Servers)
	},
}

type rosterWant struct {
	Generation int `json:"generation"`
	// VIP digests kube-vip, if it runs.
	VIP string `json:"vip,omitempty"`
}

type rosterUsing struct {
	Servers Servers  `json:"servers"`
	Nodes   []string `json:"nodes"`
	Leavers []leaver `json:"leavers,omitempty"`
	// Away are the removed nodes that must stay out, as the charter has them.
	Away    map[string]string `json:"away,omitempty"`
	KubeVIP addon.Set         `json:"kubeVip,omitempty"`
	// Address is the one that kube-vip holds.
	Address string `json:"address,omitempty"`
}

type leaver struct {
	departure
	WaitFor string `json:"waitFor,omitempty"`
}

// roster comes after every node, and takes those that are no longer wanted out of the cluster.
// Pulumi deletes their VMs only once it has succeeded.
var roster = step.Kind[rosterWant, rosterUsing, step.None]{
	Name: "Roster",
	Run: func(ctx context.Context, last *step.Record[rosterWant, step.None], want rosterWant, using rosterUsing) (step.None, error) {
		// A run that only reverts an interrupted edit has no work, and so no new charter.
		servers := using.Servers
		if err := servers.uncordon(ctx, using.Nodes); err != nil {
			return step.None{}, err
		}
		api := servers.api()
		defer func() { api.close() }()
		for _, leaver := range using.Leavers {
			if err := leaver.run(ctx, servers); err != nil {
				return step.None{}, err
			}
			api.close()
			servers = servers.without(leaver.Host.Name)
			api = servers.api()
			if leaver.WaitFor == "" {
				continue
			}
			if err := api.waitFor(ctx, leaver.WaitFor, leaver.Host.Name, leaver.Timeout); err != nil {
				return step.None{}, fmt.Errorf("%s: waiting for its pool's waitFor: %w", leaver.Host.Name, err)
			}
		}
		if err := servers.bar(ctx, using.Away); err != nil {
			return step.None{}, err
		}
		if last == nil && want.VIP == "" {
			return step.None{}, nil
		}
		return step.None{}, api.holdAddress(ctx, using.KubeVIP, using.Address)
	},
}

// uncordon ends the drains that an interrupted run left going, which would hold up those of other nodes.
func (s Servers) uncordon(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	a := s.api()
	defer a.close()
	return poll.Until(ctx, commandTimeout, func(ctx context.Context) error {
		nodes, err := list[kubeNode](ctx, a, nodesPath)
		for _, node := range nodes {
			if err == nil && node.Metadata.Annotations[cordonedNote] != "" && slices.Contains(names, node.Metadata.Name) {
				err = a.patchNode(ctx, node.Metadata.Name, uncordon)
			}
		}
		return err
	})
}
