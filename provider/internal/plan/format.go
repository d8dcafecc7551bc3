package plan

import (
	"cmp"
	"maps"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// NodeFormat is the version of the scripts and defaults that this release gives a node. A node keeps its old ones until
// it rolls for another reason, so that upgrading proxk3s restarts nothing. Raise it whenever they change.
const NodeFormat = 2

// addedDefaults has the K3s settings that came with each format. A new default belongs here, not in package config.
var addedDefaults = map[int]func(config.Node){
	2: func(n config.Node) {
		// Since the bucket has a retention of its own, some releases keep 5 snapshots there, whatever the other one says.
		retention, set := n.Config["etcd-snapshot-retention"]
		if set && n.Config["etcd-s3"] == true && compareVersions(n.Version, "v1.33.4+k3s1") >= 0 {
			n.SetDefault("etcd-s3-retention", retention)
		}
	},
}

// formatOf returns the format of the node's last rollout. 0.1.0 recorded none, which means format 1.
func formatOf(drain state.NodeDrain) int { return cmp.Or(drain.Format, 1) }

// inFormat returns a copy of the node with the defaults of all formats up to the given one.
func inFormat(n config.Node, format int) config.Node {
	n.Config, n.ConfigFiles = maps.Clone(n.Config), maps.Clone(n.ConfigFiles)
	for each := range format + 1 {
		if add := addedDefaults[each]; add != nil {
			add(n)
		}
	}
	return n
}

// HasOldFormat says whether the node has the scripts and defaults of an earlier release, and keeps them in this run.
func (n *Node) HasOldFormat() bool { return formatOf(n.Drain) < NodeFormat }
