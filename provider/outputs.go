package provider

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest/inventory"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Node is one of a cluster's nodes, or a plain machine.
type Node struct {
	// server or agent. A plain machine has none.
	Role string `json:"role" pulumi:"role"`
	// The name of its pool. A plain machine has none.
	Pool string `json:"pool" pulumi:"pool"`
	// proxmox, libvirt or existing.
	Platform string `json:"platform" pulumi:"platform"`
	// The Proxmox or libvirt host that it is on.
	Host string `json:"host" pulumi:"host"`
	// Its VMID on Proxmox, or else 0.
	VMID int `json:"vmId" pulumi:"vmId"`
	// The IPv4 address of each NIC, static or from DHCP, followed by the IPv6 addresses.
	Addresses []string `json:"addresses" pulumi:"addresses"`
	// The MAC address of each NIC of a VM.
	MACAddresses []string `json:"macAddresses" pulumi:"macAddresses"`
}

// nodeSet is a set of registered nodes or plain machines, with the SSH key that logs in to all of them.
type nodeSet struct {
	key    spec.Secret
	nodes  []*plan.Node
	booted map[string]pulumix.Output[guest.Booted]
}

func (s nodeSet) with(other nodeSet) nodeSet {
	booted := maps.Clone(other.booted)
	maps.Copy(booted, s.booted)
	return nodeSet{key: cmp.Or(s.key, other.key), nodes: slices.Concat(s.nodes, other.nodes), booted: booted}
}

// perNode collects one output for each node, in the order of the nodes.
func perNode[T any](s nodeSet, of func(*plan.Node) pulumix.Output[T]) pulumix.Output[[]T] {
	inputs := make(pulumix.Array[T], len(s.nodes))
	for i, n := range s.nodes {
		inputs[i] = of(n)
	}
	return inputs.ToOutput(context.Background())
}

// describe builds the nodes output. It waits for a machine to boot only if its addresses are not known in advance.
func (s nodeSet) describe() pulumix.Output[map[string]Node] {
	addresses := perNode(s, func(n *plan.Node) pulumix.Output[[]string] {
		if static, all := guest.StaticAddresses(n.Boot.Hardware.NICs); all && n.IsVM() && n.ISO == "" {
			return pulumix.Val(static)
		}
		return pulumix.Apply(s.booted[n.Name], func(b guest.Booted) []string {
			return append([]string{}, b.Addresses...)
		})
	})
	return pulumix.Apply(addresses, func(addresses [][]string) map[string]Node {
		all := map[string]Node{}
		for i, n := range s.nodes {
			all[n.Name] = Node{
				Role: string(n.Pool.Role), Pool: n.PoolName, Platform: string(n.Pool.Platform),
				Host: n.Host, VMID: n.VMID,
				Addresses: addresses[i], MACAddresses: macAddresses(n),
			}
		}
		return all
	})
}

func macAddresses(n *plan.Node) []string {
	macs := []string{}
	for _, link := range n.Links {
		macs = append(macs, link.MAC)
	}
	return macs
}

func (s nodeSet) entries() pulumix.Output[[]inventory.Entry] {
	s.nodes = slices.DeleteFunc(slices.Clone(s.nodes), func(n *plan.Node) bool { return n.ISO != "" })
	return perNode(s, func(n *plan.Node) pulumix.Output[inventory.Entry] {
		return pulumix.Apply(s.booted[n.Name], func(b guest.Booted) inventory.Entry {
			return inventory.EntryOf(n.Node, b.Complete(guest.Login(n.Node, "")))
		})
	})
}

func (s nodeSet) knownHosts() pulumi.StringOutput {
	return text(pulumix.Apply(s.entries(), inventory.KnownHosts))
}

func (s nodeSet) ansibleInventory() pulumi.StringOutput {
	return text(pulumix.Apply(s.entries(), func(entries []inventory.Entry) string {
		return inventory.New(entries, inventory.InventoryDir).YAML()
	}))
}

func (s nodeSet) privateKey() pulumi.StringOutput {
	return secret(unknownIfPlaceholder(s.key, ssh.DeriveKey(spec.Unknown)))
}

func text(output pulumix.Output[string]) pulumi.StringOutput {
	return pulumix.Cast[pulumi.StringOutput](output)
}

func secret(output pulumi.StringOutput) pulumi.StringOutput {
	return pulumi.ToSecret(output).(pulumi.StringOutput)
}

// unknownIfPlaceholder turns a placeholder into an unknown output, so that a preview does not pass it to other
// resources as if it were the real value.
func unknownIfPlaceholder(value, placeholder spec.Secret) pulumi.StringOutput {
	if value == placeholder {
		return pulumi.UnsafeUnknownOutput(nil).ApplyT(func(any) string { return "" }).(pulumi.StringOutput)
	}
	return pulumi.String(value).ToStringOutput()
}
