package spec

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
)

// MaxNodes is the most nodes that a cluster may have.
const MaxNodes = 1000

// Node is one node, with its cluster's settings, its pool's and its exceptions worked in.
type Node struct {
	Name     string
	PoolName string
	// Pool holds what the node shares with its pool.
	Pool    Pool
	Network Network
	// Own is the node's exceptions, as given.
	Own Exception

	Address   string
	VMID      int
	Datastore string
	Cores     int
	Memory    MiB
	Disk      GiB
	Tags      []string
	Labels    map[string]string
	Taints    []string
	Version   Version
	// Config is the node's K3s config.yaml, but for how it joins.
	Config Config
}

// IsServer says whether the node runs the control plane and etcd.
func (n Node) IsServer() bool { return n.Pool.Role == Server }

// Path is the key that sets a field for this node: its exception's if own, else its pool's.
func (n Node) Path(own bool, ownKey, poolKey string) string {
	if own {
		return child(child("cluster.nodes", n.Name), ownKey)
	}
	return child(child("cluster.pools", n.PoolName), poolKey)
}

// AddressPath is the key that the node's address comes from.
func (n Node) AddressPath() string { return n.Path(n.Own.Address != "", "address", "firstAddress") }

// VMIDPath is the key that the node's VMID comes from.
func (n Node) VMIDPath() string { return n.Path(n.Own.VMID != 0, "vmId", "firstVmId") }

// Nodes lists the nodes of a stack that has its defaults: servers first, then by pool and number.
func (s Stack) Nodes() []Node {
	if s.Cluster == nil {
		return nil
	}
	var servers, agents []Node
	for _, name := range sortedKeys(s.Cluster.Pools) {
		pool := s.Cluster.Pools[name]
		address, _ := netip.ParseAddr(pool.FirstAddress)
		for number := 1; number <= min(pool.Count, MaxNodes); number, address = number+1, address.Next() {
			switch {
			case slices.Contains(pool.Skip, number):
			case pool.Role == Server:
				servers = append(servers, s.node(name, number, address))
			default:
				agents = append(agents, s.node(name, number, address))
			}
		}
	}
	return append(servers, agents...)
}

func (s Stack) node(poolName string, number int, address netip.Addr) Node {
	cluster, pool := s.Cluster, s.Cluster.Pools[poolName]
	name := cluster.nodeName(poolName, number)
	own := cluster.Nodes[name]
	tags := []string{"k3s-" + cluster.Name, "role-" + string(pool.Role), "pool-" + poolName}
	node := Node{
		Name: name, PoolName: poolName, Pool: pool, Network: s.Networks[pool.Network], Own: own,
		Address:   cmp.Or(own.Address, address.String()),
		VMID:      cmp.Or(own.VMID, pool.FirstVMID+number-1),
		Datastore: cmp.Or(own.Datastore, pool.Datastore),
		Cores:     cmp.Or(own.Cores, pool.Cores),
		Memory:    cmp.Or(own.Memory, pool.Memory),
		Disk:      cmp.Or(own.Disk, pool.Disk),
		Tags:      sortedSet(append(tags, pool.Tags...)),
		Labels:    map[string]string{},
		Taints:    mergeTaints(pool.Taints, own.Taints),
		Version:   cmp.Or(pool.Version, cluster.Version),
	}
	maps.Copy(node.Labels, pool.Labels)
	maps.Copy(node.Labels, own.Labels)
	node.Config = cluster.nodeConfig(node)
	return node
}

func (c *Cluster) nodeName(pool string, number int) string {
	return fmt.Sprintf("%s-%s-%d", c.Name, pool, number)
}

func (c *Cluster) nodeConfig(node Node) Config {
	config := Config{"node-name": node.Name, "node-ip": node.Address}
	for _, layer := range []Config{c.Config, node.Pool.Config} {
		for key, value := range layer {
			if flag := k3sFlags[key]; flag.takes(node.Pool.Role) {
				config[key], _ = flag.canonical(value)
			}
		}
	}
	if !node.IsServer() {
		return config
	}
	config["cluster-cidr"], config["service-cidr"], config["cluster-domain"] = c.PodCIDR, c.ServiceCIDR, c.Domain
	names := append([]string{c.API.VIP, c.API.Hostname}, c.API.ExtraNames...)
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	for key, list := range map[string][]string{"tls-san": names, "disable": c.Disable} {
		if len(list) > 0 {
			config[key] = sortedSet(list)
		}
	}
	return config
}

// mergeTaints lets a later taint replace an earlier one of the same key and effect.
func mergeTaints(lists ...[]string) []string {
	merged := map[string]string{}
	for _, text := range slices.Concat(lists...) {
		taint := ParseTaint(text)
		merged[taint.ID()] = text
	}
	return slices.Sorted(maps.Values(merged))
}
