package spec

// machineKeys are the keys that only a Machine has. `make generate` builds that type from these and a Pool's VM keys.
// Embedding a struct would not work, since users could then no longer write Machine{Cores: 2}.
//
//nolint:unused // The generator reads it.
type machineKeys struct {
	// proxmox or libvirt. Default: proxmox, or libvirt in a stack that has only that.
	Platform Platform `json:"platform,omitempty"`
	// Its host. On Proxmox, giving another migrates the VM. Default: the first one.
	Host string `json:"host,omitempty"`
	// Its VMID, on Proxmox.
	VMID int `json:"vmId,omitempty"`
	// A cloud image instead of a template: a qcow2 file of any distribution with cloud-init, bash and sudo.
	Image *Image `json:"image,omitempty"`
	// An installer to boot instead, on Proxmox, such as local:iso/debian.iso. Nothing then logs in to the machine.
	ISO string `json:"iso,omitempty"`
	// The address of its first NIC. Default: dhcp.
	Address string `json:"address,omitempty"`
	// The IPv6 address of its first NIC.
	Address6 string `json:"address6,omitempty"`
	// Additional NICs.
	NICs []NIC `json:"nics,omitempty"`
	// Tags, for Proxmox and for Ansible's groups.
	Tags []string `json:"tags,omitempty"`
	// The login user, who has sudo and no password. Default: ubuntu.
	User string `json:"user,omitempty"`
	// Public keys that can log in, in addition to the stack's own key.
	AuthorizedKeys []string `json:"authorizedKeys,omitempty"`
	// Commands to run as root, in order, after its first boot. Each runs once. A command that is added or changed later
	// runs in the next update.
	Commands []string `json:"commands,omitempty"`
	// How long it may take to boot. Default: 10m.
	ReadyTimeout Duration `json:"readyTimeout,omitempty"`
	// Raise it to erase the boot disk and make it again.
	Rebuild int `json:"rebuild,omitempty"`
	// Refuse to remove it, and to destroy its stack. It can still be changed and rebuilt.
	Protect bool `json:"protect,omitempty"`
}

// DataDisk is a disk that is formatted once, as ext4. It is kept in a rebuild, and deleted only with its machine.
type DataDisk struct {
	// Its size, which can grow.
	Size GiB `json:"size"`
	// Where it is mounted, such as /var/lib/longhorn. Without it the disk is left blank.
	Mount string `json:"mount,omitempty"`
	// Its storage. Default: that of the boot disk.
	Datastore string `json:"datastore,omitempty"`
}
