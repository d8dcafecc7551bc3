package spec

import "cmp"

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

// pool says the same as a pool of one would, so that machines and nodes share their code.
func (m Machine) pool() Pool {
	pool := Pool{
		Platform: m.Platform, Count: 1, FirstAddress: cmp.Or(m.Address, DHCP), FirstAddress6: m.Address6, FirstVMID: m.VMID,
		Network: m.Network, Template: m.Template, Clone: m.Clone, Cores: m.Cores, CPUType: m.CPUType, Memory: m.Memory,
		Disk: m.Disk, Datastore: m.Datastore, Disks: m.Disks, PCI: m.PCI, UEFI: m.UEFI, Tags: m.Tags,
		ResourcePool: m.ResourcePool, OnBoot: m.OnBoot, ReadyTimeout: m.ReadyTimeout, Rebuild: m.Rebuild,
	}
	for _, nic := range m.NICs {
		pool.NICs = append(pool.NICs, PoolNIC{Network: nic.Network, FirstAddress: nic.Address, FirstAddress6: nic.Address6})
	}
	return pool
}

// MachineNode is one of the machines of a stack that has its defaults. It has no role, and no K3s settings.
func (s Stack) MachineNode(name string) Node {
	machine := s.Machines[name]
	pool := s.poolDefaults(machine.pool())
	if machine.Image != nil || machine.ISO != "" {
		pool.Template = ""
	}
	node := s.vm(name, pool, 1, Exception{Host: machine.Host})
	node.User, node.ISO, node.Tags = machine.User, machine.ISO, sortedSet(pool.Tags)
	node.Setup.Keys, node.Setup.FirstBoot = machine.AuthorizedKeys, machine.Commands
	if machine.Image != nil {
		node.Template = Template{Image: machine.Image}
	}
	return node
}
