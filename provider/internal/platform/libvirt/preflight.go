package libvirt

import (
	"context"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Preflight adds to problems whatever would keep the plan's domains from being made or changed.
func (d driver) Preflight(ctx context.Context, nodes []*plan.Node, _ bool, problems *spec.Problems) {
	type needs struct{ pools, networks, bridges []string }
	byHost := map[string]needs{}
	for _, n := range nodes {
		if _, declared := d.hosts[n.Host]; !declared {
			problems.Add("libvirt."+n.Host, "is missing, and %s is there; put it back, or remove that first", n.Name)
		} else if n.NeedsRollout() {
			need := byHost[n.Host]
			need.pools = append(need.pools, n.Datastore)
			for _, disk := range n.Disks {
				need.pools = append(need.pools, disk.Datastore)
			}
			for _, nic := range n.Boot.Hardware.NICs {
				if nic.Network != "" {
					need.networks = append(need.networks, nic.Network)
				} else {
					need.bridges = append(need.bridges, nic.Bridge)
				}
			}
			byHost[n.Host] = need
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byHost)) {
		host, disconnect := connect(name, d.hosts[name])
		if err := host.Check(ctx, byHost[name].pools, byHost[name].networks, byHost[name].bridges); err != nil {
			problems.Add("libvirt."+name, "%v", err)
		}
		disconnect()
	}
}
