package plan

import (
	"cmp"
	"maps"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// NodeFormat numbers the scripts and defaults that this release gives a node. A node keeps those that it has until
// it rolls for another reason, so that upgrading proxk3s restarts nothing. Raise it with any change to them.
const NodeFormat = 2

// addedDefaults has the K3s settings that came with each format. A new default belongs here, not in package resolve.
var addedDefaults = map[int]func(config.Node){}

// formatOf is that of the node's last roll. 0.1.0 recorded none.
func formatOf(drain state.NodeDrain) int { return cmp.Or(drain.Format, 1) }

// inFormat is the node with the defaults of a format.
func inFormat(n config.Node, format int) config.Node {
	n.Config, n.ConfigFiles = maps.Clone(n.Config), maps.Clone(n.ConfigFiles)
	for each := range format + 1 {
		if add := addedDefaults[each]; add != nil {
			add(n)
		}
	}
	return n
}

// AwaitsFormat says whether the node has the scripts and defaults of an earlier release, and keeps them in this run.
func (n *Node) AwaitsFormat() bool { return formatOf(n.Drain) < NodeFormat }
