package proxmox

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// WantedAddress is a static address that a run is about to bring up.
type WantedAddress struct {
	Address string
	Network spec.Network
	// VMID is the VM that gets it.
	VMID int
}

// Probe says whether a machine answers at an address, as ssh.Answers does.
type Probe func(context.Context, ssh.Host) bool

// FindHolders names what already has each of the addresses, or gives "" for one that seems free. It looks at the
// cloud-init settings of the other VMs, and then at whether anything answers there.
func FindHolders(ctx context.Context, conn pve.Connection, answers Probe, wanted []WantedAddress) []string {
	if len(wanted) == 0 {
		return nil
	}
	configured := configuredAddresses(ctx, conn.Inventory)
	holders := make([]string, len(wanted))
	var group errgroup.Group
	group.SetLimit(256)
	for i, want := range wanted {
		address, err := netip.ParseAddr(want.Address)
		for _, vm := range configured[linkAddress{want.Network.Bridge, unlessZero(want.Network.VLAN), address}] {
			if vm.ID != want.VMID {
				holders[i] = pve.VMStatus{VM: vm}.Description()
			}
		}
		if holders[i] != "" || err != nil {
			continue
		}
		group.Go(func() error {
			if answers(ctx, ssh.Host{Address: want.Address, Bastion: want.Network.Bastion}) {
				holders[i] = "a machine that answers there"
			}
			return nil
		})
	}
	_ = group.Wait() // None fails.
	return holders
}

// linkAddress is an address on one network. Another bridge or VLAN may use the same address.
type linkAddress struct {
	bridge, vlan string
	address      netip.Addr
}

// configuredAddresses reads the static addresses of all VMs and containers. It skips any that cannot be read, since
// most belong to other people. It also skips templates, which keep the address that they were built with.
func configuredAddresses(ctx context.Context, inventory *pve.Inventory) map[linkAddress][]pve.VM {
	ids := slices.Sorted(maps.Keys(inventory.VMs))
	configs := make([]pve.Config, len(ids))
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i, id := range ids {
		if vm := inventory.VMs[id]; !vm.Template && inventory.Online[vm.Host] {
			group.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, optionalTimeout)
				defer cancel()
				read := vm.Config
				if vm.Container {
					read = vm.ContainerConfig
				}
				configs[i], _ = read(ctx)
				return nil
			})
		}
	}
	_ = group.Wait() // None fails.

	found := map[linkAddress][]pve.VM{}
	for i, config := range configs {
		if config.IsTemplate() || isHelper(config) {
			continue
		}
		for slot := range maxNICs {
			// A container has its addresses on the NIC itself.
			nic := config.Options(fmt.Sprint("net", slot), "model")
			maps.Copy(nic, config.Options(fmt.Sprint("ipconfig", slot), ""))
			for _, key := range []string{"ip", "ip6"} {
				if prefix, err := netip.ParsePrefix(nic[key]); err == nil {
					at := linkAddress{nic["bridge"], nic["tag"], prefix.Addr()}
					found[at] = append(found[at], inventory.VMs[ids[i]])
				}
			}
		}
	}
	return found
}

// checkAddresses refuses the addresses that this run would bring up, if something else has them.
func checkAddresses(
	ctx context.Context, conn pve.Connection, stack spec.Stack, nodes []*plan.Node, problems *spec.Problems,
) {
	var wanted []WantedAddress
	var paths []string
	for _, n := range nodes {
		for i, link := range n.Links {
			path := n.AddressPath()
			if i > 0 {
				path = n.Path(false, "", "nics")
			}
			for _, address := range []string{link.Address, link.Address6} {
				if getsAddress(n, address) {
					wanted, paths = append(wanted, WantedAddress{address, link.On, n.VMID}), append(paths, path)
				}
			}
		}
	}
	// Later the virtual IP is on a node, where it cannot be told from somebody else's.
	isNew := !slices.ContainsFunc(nodes, func(n *plan.Node) bool {
		return n.Machine.Presence != plan.Absent || n.Was.Booted()
	})
	if first := slices.IndexFunc(nodes, (*plan.Node).IsServer); first >= 0 && isNew && stack.Cluster.API.VIP != "" &&
		len(nodes) == len(config.Nodes(stack)) && stack.Cluster.Join == nil {
		wanted = append(wanted, WantedAddress{Address: stack.Cluster.API.VIP, Network: nodes[first].Links[0].On})
		paths = append(paths, "cluster.api.vip")
	}
	for i, holder := range FindHolders(ctx, conn, ssh.Answers, wanted) {
		if holder != "" {
			problems.Add(paths[i], "%s is in use by %s; choose another address, or change that machine's",
				wanted[i].Address, holder)
		}
	}
}

// getsAddress says whether this run gives a node a static address that its VM does not have now.
func getsAddress(n *plan.Node, address string) bool {
	if _, err := netip.ParseAddr(address); err != nil || n.ISO != "" || !n.NeedsRollout() {
		return false
	}
	switch {
	case n.Machine.Presence == plan.Absent:
		return true
	case n.Machine.Presence != plan.Owned:
		return false
	case n.Machine.Record.NeverUsed():
		return n.Machine.Stopped
	}
	has := func(nic state.NIC) bool {
		return strings.HasPrefix(nic.Address, address+"/") || strings.HasPrefix(nic.Address6, address+"/") ||
			nic.Address == spec.DHCP // It may be the VM's lease.
	}
	// After a run that was interrupted, the VM may have the new address already.
	return n.Was.Boot != nil && n.Was.Drain.Rollout == n.Was.Boot.Rollout &&
		!slices.ContainsFunc(n.Was.Boot.Hardware.NICs, has)
}
