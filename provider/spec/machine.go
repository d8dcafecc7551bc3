package spec

// Machine is one plain VM.
type Machine struct {
	// proxmox or libvirt. Default: proxmox, or libvirt in a stack that has only that.
	Platform Platform `json:"platform,omitempty"`
	// The host that it is first placed on. Default: the first one.
	Host string `json:"host,omitempty"`
	// Its VMID, on Proxmox.
	VMID int `json:"vmId,omitempty"`
	// The template that it is made from. Default: the only one.
	Template string `json:"template,omitempty"`
	// As a pool's, for a Proxmox template. Default: auto.
	Clone Clone `json:"clone,omitempty"`
	// A cloud image instead of a template: a qcow2 file of any distribution with cloud-init, bash and sudo.
	Image *Image `json:"image,omitempty"`
	// An installer to boot instead, on Proxmox, such as local:iso/debian.iso. Nothing then logs in to the machine.
	ISO string `json:"iso,omitempty"`
	// CPU cores. Default: 2.
	Cores int `json:"cores,omitempty"`
	// The CPU model, on Proxmox. Default: x86-64-v2-AES.
	CPUType string `json:"cpuType,omitempty"`
	// Memory. Default: 4GiB.
	Memory MiB `json:"memory,omitempty"`
	// The size of its boot disk. Default: 20GiB.
	Disk GiB `json:"disk,omitempty"`
	// The storage for that disk. Default: proxmox.datastore, or on libvirt the pool named default.
	Datastore string `json:"datastore,omitempty"`
	// Data disks, by name.
	Disks map[string]DataDisk `json:"disks,omitempty"`
	// Proxmox's resource mappings of PCI devices to pass through. They bring UEFI and q35.
	PCI []string `json:"pci,omitempty"`
	// Boot with UEFI, on the q35 chipset.
	UEFI bool `json:"uefi,omitempty"`
	// The network of its first NIC, by which it is logged in to. Default: the only one.
	Network string `json:"network,omitempty"`
	// That NIC's address. Default: dhcp.
	Address string `json:"address,omitempty"`
	// That NIC's IPv6 address.
	Address6 string `json:"address6,omitempty"`
	// Further NICs.
	NICs []NIC `json:"nics,omitempty"`
	// Tags, for Proxmox and for Ansible's groups.
	Tags []string `json:"tags,omitempty"`
	// A Proxmox resource pool that exists.
	ResourcePool string `json:"resourcePool,omitempty"`
	// Start it when its host boots. Default: true.
	OnBoot *bool `json:"onBoot,omitempty"`
	// The login user, who has sudo and no password. Default: ubuntu.
	User string `json:"user,omitempty"`
	// Public keys that can log in, beside the stack's own.
	AuthorizedKeys []string `json:"authorizedKeys,omitempty"`
	// Commands to run as root, in order, after its first boot. Each runs once, so one that is added or changed runs then.
	Commands []string `json:"commands,omitempty"`
	// How long it may take to boot. Default: 10m.
	ReadyTimeout Duration `json:"readyTimeout,omitempty"`
	// Raise it to erase the boot disk and make it anew.
	Rebuild int `json:"rebuild,omitempty"`
	// Refuse to remove it, and to destroy its stack. It can still be changed and rebuilt.
	Protect bool `json:"protect,omitempty"`
}

// DataDisk is a disk that is formatted once, as ext4. It outlives a rebuild, and goes only with its machine.
type DataDisk struct {
	// Its size, which can grow.
	Size GiB `json:"size"`
	// Where it is mounted, such as /var/lib/longhorn. Without it the disk is left blank.
	Mount string `json:"mount,omitempty"`
	// Its storage. Default: that of the boot disk.
	Datastore string `json:"datastore,omitempty"`
}
