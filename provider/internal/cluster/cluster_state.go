package cluster

import (
	"context"
	"fmt"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/addon"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

type clusterStateParams struct {
	Credentials k3s.Credentials `json:"credentials"`
	Servers     k3s.Servers     `json:"servers"`
	Snapshot    bool            `json:"snapshot,omitempty"`
	Dead        []k3s.Leave     `json:"dead,omitempty"`
	// Serving names the nodes that no recorded NodeDrain has taken out of service.
	Serving []string `json:"serving,omitempty"`
	// Quorum says that the cluster's API answered.
	Quorum bool `json:"quorum,omitempty"`
	// Reset is an unfinished restore, which is finished before anything else.
	Reset *k3s.Reset `json:"reset,omitempty"`
	// KeepCloudLease says that servers roll to settings without K3s's own cloud controller.
	KeepCloudLease bool `json:"keepCloudLease,omitempty"`
	// Addons are the add-ons that joining nodes need, unless a server's NodeReady applies them.
	Addons addon.Set `json:"addons,omitempty"`
}

// clusterState runs before the resources of all nodes. It prepares the cluster for the work of this run, and records
// the settings that may not change.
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
				err = fmt.Errorf("taking an etcd snapshot, without which no node is touched: %w", err)
				return k3s.Credentials{}, err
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
		if params.KeepCloudLease {
			if err := params.Servers.KeepCloudLease(ctx); err != nil {
				return k3s.Credentials{}, err
			}
		}
		if err := params.Servers.Uncordon(ctx, params.Serving); err != nil {
			return k3s.Credentials{}, err
		}
		return params.Credentials, params.Servers.InstallAddons(ctx, params.Addons)
	},
}
