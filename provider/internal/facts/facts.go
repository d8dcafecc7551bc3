// Package facts gathers what a cluster's plan starts from: what earlier runs recorded, and what
// Proxmox has now. It changes nothing.
package facts

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// How a stack file's components are found in state. Users' state holds these, so they never change.
const (
	ClusterToken  = "proxk3s:index:K3sCluster"
	TemplateToken = "proxk3s:index:UbuntuTemplate"
	ClusterName   = "cluster"
)

// Cluster is what is known of one cluster.
type Cluster struct {
	plan.Facts
	Memory k3s.Memory
	// Known has the nodes that have booted.
	Known map[string]k3s.Host

	owner   string
	claimed map[int]bool
}

// Recall reads a cluster's past, for a stack that has a cluster.
func Recall(past *step.Past, stack spec.Stack) *Cluster {
	memory := k3s.Recall(past)
	c := &Cluster{
		Facts:  plan.Facts{Charter: memory.Charter, Applied: map[string]plan.Applied{}, Offline: map[string]bool{}},
		Memory: memory, Known: map[string]k3s.Host{}, owner: step.LastOwner(past), claimed: map[int]bool{},
	}
	networks := map[string]spec.Network{}
	for _, node := range stack.Nodes() {
		c.claimed[node.VMID], networks[node.Name] = false, node.Network
	}
	for name, applied := range memory.Nodes {
		hostKey := vm.Recall(past, name, &applied)
		if c.Applied[name] = applied; applied.Slot != nil {
			c.claimed[applied.Slot.VMID] = true
		}
		if applied.Born() {
			network, wanted := networks[name]
			if !wanted {
				network = networkOf(stack, applied.Turn.Address)
			}
			host := k3s.NewHost(name, *applied.Turn, network, stack.Cluster.SSH.User, memory.Credentials)
			host.HostKey = hostKey
			c.Known[name] = host
		}
	}
	return c
}

// Observe adds what Proxmox has under each VMID that is wanted or applied.
func (c *Cluster) Observe(ctx context.Context, site pve.Site) (err error) {
	for host, online := range site.Inventory.Online {
		c.Offline[host] = !online
	}
	c.VMs, err = vm.Observe(ctx, site, c.owner, c.claimed)
	return err
}

// networkOf finds the way to a node whose pool may be gone.
func networkOf(stack spec.Stack, address string) spec.Network {
	for _, name := range slices.Sorted(maps.Keys(stack.Networks)) {
		network := stack.Networks[name]
		if prefix, err := netip.ParsePrefix(network.CIDR); err == nil && prefix.Contains(netip.MustParseAddr(address)) {
			return network
		}
	}
	return spec.Network{}
}
