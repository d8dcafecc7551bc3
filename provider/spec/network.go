package spec

// Network is a network that guests join.
type Network struct {
	// The bridge, or on Proxmox the SDN network. Default: vmbr0.
	Bridge string `json:"bridge,omitempty"`
	// A libvirt network that libvirt's guests join instead of the bridge, such as default.
	LibvirtNetwork string `json:"libvirtNetwork,omitempty"`
	// Its IPv4 addresses, such as 192.168.1.0/24. Only static addresses need it.
	CIDR string `json:"cidr,omitempty"`
	// Its gateway. A guest's default route is on its first NIC that has a gateway.
	Gateway string `json:"gateway,omitempty"`
	// Its IPv6 addresses, such as fd00:1::/64.
	CIDR6 string `json:"cidr6,omitempty"`
	// Its IPv6 gateway.
	Gateway6 string `json:"gateway6,omitempty"`
	// Name servers. Default: those of the Proxmox host, or on libvirt the gateway.
	DNS []string `json:"dns,omitempty"`
	// The domain that guests add to short names, or "" for none. Default: that of the Proxmox host, or none on libvirt.
	SearchDomain *string `json:"searchDomain,omitempty"`
	// A VLAN tag.
	VLAN int `json:"vlan,omitempty"`
	// The MTU of the guests' interfaces.
	MTU int `json:"mtu,omitempty"`
	// An SSH jump host, for a network that cannot be reached directly.
	Bastion *SSHHost `json:"bastion,omitempty"`
}

// DHCP is written in place of an address to get one from a DHCP server.
const DHCP = "dhcp"

// PoolNIC is an additional network device of each of a pool's nodes.
type PoolNIC struct {
	// The network that it joins.
	Network string `json:"network"`
	// The address of node 1. The others follow it. Default: dhcp.
	FirstAddress string `json:"firstAddress,omitempty"`
	// The IPv6 address of node 1. The others follow it.
	FirstAddress6 string `json:"firstAddress6,omitempty"`
}

// NIC is a network device.
type NIC struct {
	// The network that it joins.
	Network string `json:"network"`
	// Its address. Default: dhcp.
	Address string `json:"address,omitempty"`
	// Its IPv6 address.
	Address6 string `json:"address6,omitempty"`
}

// SSHHost is the login to a jump host, or to a libvirt host.
type SSHHost struct {
	// Its host name or address.
	Address string `json:"address"`
	// Its SSH port. Default: 22.
	Port int `json:"port,omitempty"`
	// The user to log in as.
	User string `json:"user"`
	// That user's private key, without a passphrase. Default: without a password, the keys of ssh-agent.
	PrivateKey Secret `json:"privateKey,omitempty"`
	// That user's password, instead of a key.
	Password Secret `json:"password,omitempty"`
	// Its public host key, as in /etc/ssh/ssh_host_ed25519_key.pub.
	HostKey string `json:"hostKey"`
}

// Proxy is an HTTP proxy, for guests that reach the internet no other way.
type Proxy struct {
	// Its URL, which may contain a user name and password.
	URL Secret `json:"url"`
	// Names and networks to reach directly, in addition to all private addresses and the cluster's own names.
	NoProxy []string `json:"noProxy,omitempty"`
}
