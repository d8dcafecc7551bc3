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
	// The address of each NIC, leased ones too, and then those of IPv6.
	Addresses []string `json:"addresses" pulumi:"addresses"`
	// The MAC address of each NIC of a VM.
	MACAddresses []string `json:"macAddresses" pulumi:"macAddresses"`
}

// nodeSet is nodes or machines that have been registered, and the key that logs in to them all.
type nodeSet struct {
	key    spec.Secret
	nodes  []*plan.Node
	booted map[string]pulumix.Output[guest.Booted]
}

func (r nodeSet) with(other nodeSet) nodeSet {
	booted := maps.Clone(other.booted)
	maps.Copy(booted, r.booted)
	return nodeSet{key: cmp.Or(r.key, other.key), nodes: slices.Concat(r.nodes, other.nodes), booted: booted}
}

// each gathers a value for each node, in their order.
func each[T any](r nodeSet, of func(*plan.Node) pulumix.Output[T]) pulumix.Output[[]T] {
	inputs := make(pulumix.Array[T], len(r.nodes))
	for i, n := range r.nodes {
		inputs[i] = of(n)
	}
	return inputs.ToOutput(context.Background())
}

// describe waits for a machine only if its addresses are not known beforehand.
func (r nodeSet) describe() pulumix.Output[map[string]Node] {
	addresses := each(r, func(n *plan.Node) pulumix.Output[[]string] {
		if static, all := guest.StaticAddresses(n.Boot.Hardware.NICs); all && n.IsVM() && n.ISO == "" {
			return pulumix.Val(static)
		}
		return pulumix.Apply(r.booted[n.Name], func(b guest.Booted) []string {
			return append([]string{}, b.Addresses...)
		})
	})
	return pulumix.Apply(addresses, func(addresses [][]string) map[string]Node {
		all := map[string]Node{}
		for i, n := range r.nodes {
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

func (r nodeSet) entries() pulumix.Output[[]inventory.Entry] {
	r.nodes = slices.DeleteFunc(slices.Clone(r.nodes), func(n *plan.Node) bool { return n.ISO != "" })
	return each(r, func(n *plan.Node) pulumix.Output[inventory.Entry] {
		return pulumix.Apply(r.booted[n.Name], func(b guest.Booted) inventory.Entry {
			return inventory.EntryOf(n.Node, b.Complete(guest.Login(n.Node, "")))
		})
	})
}

func (r nodeSet) knownHosts() pulumi.StringOutput {
	return text(pulumix.Apply(r.entries(), inventory.KnownHosts))
}

func (r nodeSet) ansibleInventory() pulumi.StringOutput {
	return text(pulumix.Apply(r.entries(), func(entries []inventory.Entry) string {
		return inventory.New(entries, inventory.BesideItself).YAML()
	}))
}

func (r nodeSet) privateKey() pulumi.StringOutput {
	return secret(knownUnless(r.key, ssh.DeriveKey(spec.Unknown)))
}

func text(output pulumix.Output[string]) pulumi.StringOutput {
	return pulumix.Cast[pulumi.StringOutput](output)
}

func secret(output pulumi.StringOutput) pulumi.StringOutput {
	return pulumi.ToSecret(output).(pulumi.StringOutput)
}

// knownUnless keeps a preview from handing a placeholder to other resources as if it were the value.
func knownUnless(value, placeholder spec.Secret) pulumi.StringOutput {
	if value == placeholder {
		return pulumi.UnsafeUnknownOutput(nil).ApplyT(func(any) string { return "" }).(pulumi.StringOutput)
	}
	return pulumi.String(value).ToStringOutput()
}
