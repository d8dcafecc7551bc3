package cluster

import (
	"context"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

type clusterStateParams struct {
	Credentials k3s.Credentials `json:"credentials"`
	Servers     k3s.Servers     `json:"servers"`
	Snapshot    bool            `json:"snapshot,omitempty"`
	Dead        []k3s.Leave     `json:"dead,omitempty"`
	// Serving names the nodes that no recorded turn has taken out of service.
	Serving []string `json:"serving,omitempty"`
	// Quorum says that the cluster's API answered.
	Quorum bool `json:"quorum,omitempty"`
	// Reset is a restore to be finished first.
	Reset *k3s.Reset `json:"reset,omitempty"`
}

// clusterState comes before every node. It makes the cluster fit to be worked on, and records what may not change.
var clusterState = resource.Type[state.Cluster, clusterStateParams, k3s.Credentials]{
	Name:         "ClusterState",
	SecretStatus: true,
	SecretKeys:   []string{"addons"},
	Run: func(
		ctx context.Context,
		_ *resource.Record[state.Cluster, k3s.Credentials],
		want state.Cluster,
		params clusterStateParams,
	) (k3s.Credentials, error) {
		if params.Reset != nil {
			if err := params.Reset.Finish(ctx, k3s.ShowProgress(ctx)); err != nil {
				return k3s.Credentials{}, err
			}
		}
		if params.Snapshot {
			resource.Progress(ctx, "taking an etcd snapshot")
			if err := params.Servers.Snapshot(ctx); err != nil {
				return k3s.Credentials{}, fmt.Errorf("taking an etcd snapshot, without which no node is touched: %w",
					err)
			}
		}
		for _, dead := range params.Dead {
			if err := dead.Run(ctx, params.Servers); err != nil {
				return k3s.Credentials{}, err
			}
		}
		if params.Quorum {
			if err := params.Servers.Block(ctx, want.Removed); err != nil {
				return k3s.Credentials{}, err
			}
		}
		return params.Credentials, params.Servers.Uncordon(ctx, params.Serving)
	},
}
