package cluster

import (
	"context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// nodeReady starts or restarts K3s, and holds the roll until the node is back.
var nodeReady = resource.Type[state.NodeReady, k3s.Join, resource.None]{
	Name: "NodeReady",
	Run: func(
		ctx context.Context, _ *resource.Record[state.NodeReady, resource.None], want state.NodeReady, join k3s.Join,
	) (resource.None, error) {
		return resource.None{}, join.Run(ctx, want)
	},
}

type drainParams struct {
	// Leave is nil for a node that is not in service.
	Leave   *k3s.Leave  `json:"leave,omitempty"`
	Servers k3s.Servers `json:"servers,omitempty"`
}

// nodeDrain comes first for each node, and takes it out of service when its roll has come.
var nodeDrain = resource.Type[state.NodeDrain, drainParams, resource.None]{
	Name:       "NodeDrain",
	SecretKeys: []string{"revision", "setup"},
	Run: func(
		ctx context.Context, _ *resource.Record[state.NodeDrain, resource.None], _ state.NodeDrain, params drainParams,
	) (resource.None, error) {
		if params.Leave == nil {
			return resource.None{}, nil
		}
		return resource.None{}, params.Leave.Run(ctx, params.Servers)
	},
}
