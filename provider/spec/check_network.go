package spec

import (
	"net/netip"
)

func (c *checker) network(name string) {
	n, path := c.Networks[name], child("networks", name)
	c.match(child(path, "bridge"), n.Bridge, bridgeForm)
	c.cidr(child(path, "cidr"), n.CIDR)
	c.address(child(path, "gateway"), n.Gateway, name, "")
	for i, server := range n.DNS {
		_, err := netip.ParseAddr(server)
		c.require(err == nil, item(child(path, "dns"), i), "%q is not an address; give one name server an entry, like 192.168.1.1", server)
	}
	if n.VLAN != 0 {
		c.between(child(path, "vlan"), n.VLAN, 1, 4094)
	}
	if n.MTU != 0 {
		c.between(child(path, "mtu"), n.MTU, 576, 65520)
	}
	if b := n.Bastion; b != nil {
		path := child(path, "bastion")
		c.nameOrAddress(child(path, "address"), b.Address)
		c.between(child(path, "port"), b.Port, 1, 65535)
		c.require(b.User != "", child(path, "user"), "is required; name the user to log in as")
		c.require(b.PrivateKey != "" || b.Password != "", path, "has no way to log in; add privateKey or password")
		c.privateKey(child(path, "privateKey"), b.PrivateKey)
		c.publicKey(child(path, "hostKey"), b.HostKey)
	}
}

func (c *checker) cidr(path, text string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(text)
	return prefix, c.require(err == nil && prefix.Addr().Is4(), path, "%q is not an IPv4 network; write it like 192.168.1.0/24", text) &&
		c.require(prefix == prefix.Masked(), path, "%s is an address inside a network; write %s", prefix, prefix.Masked())
}

// address checks that a guest can have this address on a network, and takes it for owner, if there is one.
func (c *checker) address(path, text, networkName, owner string) {
	address, err := netip.ParseAddr(text)
	if !c.require(err == nil && address.Is4(), path, "%q is not an IPv4 address; write it like 192.168.1.10, with no prefix length", text) {
		return
	}
	network := c.Networks[networkName]
	subject := text
	if owner != "" {
		subject += ", for " + owner + ","
		other, taken := c.addresses[text]
		c.require(!taken, path, "%s and %s would both have %s; give one of them another address", owner, other, text)
		c.require(text != network.Gateway, path, "%s is the gateway; choose a free address", subject)
		c.addresses[text] = owner
	}
	if prefix, err := netip.ParsePrefix(network.CIDR); err == nil && prefix.Addr().Is4() {
		c.require(prefix.Contains(address), path, "%s is outside network %s; choose an address in %s", subject, networkName, prefix.Masked())
		c.require(address != prefix.Masked().Addr() && prefix.Contains(address.Next()), path,
			"%s is the network or broadcast address of %s; choose one between them", subject, prefix.Masked())
	}
}

func (c *checker) nameOrAddress(path, text string) {
	if _, err := netip.ParseAddr(text); err != nil && text != Unknown {
		c.match(path, lower(text), domainForm)
	}
}

func (c *checker) clusterRanges(nodes int) {
	pods, podsOK := c.cidr("cluster.podCidr", c.Cluster.PodCIDR)
	services, servicesOK := c.cidr("cluster.serviceCidr", c.Cluster.ServiceCIDR)
	if podsOK {
		c.require(pods.Bits() >= 8 && pods.Bits() <= 24 && nodes <= 1<<(24-pods.Bits()), "cluster.podCidr",
			"%s does not give each of %d nodes its /24; use a network between /8 and /24 that does", pods, nodes)
		c.apartFromNetworks("cluster.podCidr", pods)
	}
	if servicesOK {
		c.require(services.Bits() >= 12 && services.Bits() <= 27, "cluster.serviceCidr",
			"%s is not a size that K3s takes; use a network between /12 and /27", services)
		c.apartFromNetworks("cluster.serviceCidr", services)
		c.require(!podsOK || !services.Overlaps(pods), "cluster.serviceCidr", "%s overlaps podCidr %s; move one of them", services, pods)
	}
}

func (c *checker) apartFromNetworks(path string, prefix netip.Prefix) {
	for _, name := range sortedKeys(c.Networks) {
		network, err := netip.ParsePrefix(c.Networks[name].CIDR)
		c.require(err != nil || !network.Overlaps(prefix), path, "%s overlaps network %s (%s); choose a range that nothing else uses", prefix, name, network)
	}
}

func (c *checker) api(nodes []Node) {
	api := c.Cluster.API
	if api.Hostname != "" {
		c.nameOrAddress("cluster.api.hostname", api.Hostname)
	}
	for i, name := range api.ExtraNames {
		if len(name) > 2 && name[:2] == "*." {
			name = name[2:]
		}
		c.nameOrAddress(item("cluster.api.extraNames", i), name)
	}
	if api.VIP == "" || len(nodes) == 0 {
		return
	}
	network := nodes[0].Pool.Network
	c.address("cluster.api.vip", api.VIP, network, "the API")
	for _, node := range nodes {
		c.require(!node.IsServer() || node.Pool.Network == network, "cluster.api.vip",
			"needs all servers on one network; move them there, or use api.hostname with a load balancer")
	}
}
