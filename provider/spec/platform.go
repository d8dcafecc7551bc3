package spec

// Platform is where machines come from.
type Platform string

// The platforms.
const (
	PlatformProxmox  Platform = "proxmox"
	PlatformLibvirt  Platform = "libvirt"
	PlatformExisting Platform = "existing"
)

// Libvirt is a host that runs libvirt, and has virsh and curl.
type Libvirt struct {
	// The URI that virsh connects to on that host. Default: qemu:///system.
	URI string `json:"uri,omitempty"`
	// How to log in to the host, as a member of its libvirt group. Default: it is the machine that runs Pulumi.
	SSH *SSHHost `json:"ssh,omitempty"`
}

// Login is how to log in to existing machines.
type Login struct {
	// The SSH port. Default: 22.
	Port int `json:"port,omitempty"`
	// The user, who is root or has sudo.
	User string `json:"user,omitempty"`
	// That user's private key, without a passphrase. Default: without a password, the keys of ssh-agent.
	PrivateKey Secret `json:"privateKey,omitempty"`
	// That user's password, instead of a key.
	Password Secret `json:"password,omitempty"`
	// The password that sudo asks for. Default: the one to log in with.
	SudoPassword Secret `json:"sudoPassword,omitempty"`
	// An SSH jump host.
	Bastion *SSHHost `json:"bastion,omitempty"`
}

// ExistingMachine is a machine that this stack did not create. Login settings that it leaves out come
// from its pool's login.
type ExistingMachine struct {
	// The name or address that SSH reaches it at.
	Address string `json:"address"`
	// Its public host key. Required with a password or sudoPassword. Default: the one that it shows on first contact.
	HostKey string `json:"hostKey,omitempty"`
	// Its address for cluster traffic. Default: the address that SSH reaches it at, if the machine itself has that
	// address, or else the address of its default route.
	NodeIP string `json:"nodeIp,omitempty"`
	// Its IPv6 address for cluster traffic, which a dual-stack cluster needs.
	NodeIP6 string `json:"nodeIp6,omitempty"`
	// The SSH port.
	Port int `json:"port,omitempty"`
	// The user, who is root or has sudo.
	User string `json:"user,omitempty"`
	// That user's private key, without a passphrase. Default: without a password, the keys of ssh-agent.
	PrivateKey Secret `json:"privateKey,omitempty"`
	// That user's password, instead of a key.
	Password Secret `json:"password,omitempty"`
	// The password that sudo asks for.
	SudoPassword Secret `json:"sudoPassword,omitempty"`
	// An SSH jump host.
	Bastion *SSHHost `json:"bastion,omitempty"`
}
