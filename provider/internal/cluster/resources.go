// Package cluster turns a plan into Pulumi resources, and reads their records back from state.
//
// A cluster is a ClusterState, then one chain of resources for each node, and then a NodeRemoval, a Kubeconfig and
// the Addons. A node's chain is a NodeDrain, its machine, a NodeSetup, the install Command and a NodeReady. In a roll,
// a node's NodeDrain is registered once the nodes before it are Ready.
package cluster

import "github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"

// Resources are the resource types that the plugin serves for this package.
var Resources = []resource.AnyType{
	clusterState, nodeDrain, etcdMembership, nodeReady, nodeRemoval, kubeconfig, addons, machineState,
}
