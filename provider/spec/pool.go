package spec

// The tag vm marks the keys of a Pool that only VMs have. Those with vm:"shared" are keys of a Machine too:
// `make generate` copies them into machine_generated.go.

// Pool is a group of similar nodes. Node n, counted from 1, is named <cluster>-<pool>-<n>.
// Existing machines have the names that they are listed by, and so do the VMs that name the pool in cluster.nodes.
type Pool struct {
	// server or agent.
	Role Role `json:"role"`
	// Where its machines come from. Default: existing if it lists machines, libvirt in a stack that has only that, or
	// else proxmox.
	Platform Platform `json:"platform,omitempty"`
	// Existing machines, by node name, instead of count and all the keys that describe a VM.
	Machines map[string]ExistingMachine `json:"machines,omitempty"`
	// The login settings that those machines share.
	Login Login `json:"login,omitzero"`
	// Erase the local volumes of an existing machine when it is removed or rebuilt.
	Wipe bool `json:"wipe,omitempty"`
	// The highest node number. It is 0 if all nodes have names of their own.
	Count int `json:"count,omitempty" unless:"machines" vm:"pool"`
	// Node numbers to leave out.
	Skip []int `json:"skip,omitempty" vm:"pool"`
	// The address of node 1, which is required unless count is 0. The others follow it. For agents it may be dhcp.
	FirstAddress string `json:"firstAddress,omitempty" vm:"pool"`
	// The IPv6 address of node 1. The others follow it.
	FirstAddress6 string `json:"firstAddress6,omitempty" vm:"pool"`
	// The VMID of node 1. The others follow it. A pool on Proxmox needs it, unless count is 0.
	FirstVMID int `json:"firstVmId,omitempty"`
	// The network of the first NIC, which carries SSH, and the cluster traffic of a node. Default: the only one.
	Network string `json:"network,omitempty" vm:"shared"`
	// Additional NICs.
	NICs []PoolNIC `json:"nics,omitempty" vm:"pool"`
	// The template for new and rebuilt VMs. Default: the only one.
	Template string `json:"template,omitempty" vm:"shared"`
	// How new and rebuilt VMs are cloned, on Proxmox. auto makes a linked clone if proxk3s built the
	// template and it is on the same LVM-thin storage, where the clone does not depend on it.
	// Otherwise auto makes a full clone. Default: auto.
	Clone Clone `json:"clone,omitempty" vm:"shared"`
	// The hosts that new nodes are spread over. Default: proxmox.hosts, or all of libvirt's.
	Hosts []string `json:"hosts,omitempty" vm:"pool"`
	// CPU cores. Default: 2.
	Cores int `json:"cores,omitempty" vm:"shared"`
	// The CPU model, on Proxmox. Default: x86-64-v2-AES.
	CPUType string `json:"cpuType,omitempty" vm:"shared"`
	// Memory. Default: 4GiB.
	Memory MiB `json:"memory,omitempty" vm:"shared"`
	// The size of the boot disk. Default: 20GiB.
	Disk GiB `json:"disk,omitempty" vm:"shared"`
	// The storage for the boot disk. Default: proxmox.datastore, or on libvirt the pool named default.
	Datastore string `json:"datastore,omitempty" vm:"shared"`
	// Data disks, by name.
	Disks map[string]DataDisk `json:"disks,omitempty" vm:"shared"`
	// Proxmox's resource mappings of PCI devices to pass through. They turn on UEFI and q35.
	PCI []string `json:"pci,omitempty" vm:"shared"`
	// Boot with UEFI, on the q35 chipset.
	UEFI bool `json:"uefi,omitempty" vm:"shared"`
	// Tags for Proxmox and for Ansible's groups, in addition to those for cluster, role and pool.
	Tags []string `json:"tags,omitempty"`
	// A Proxmox resource pool that exists. Default: proxk3s for a token that is kept to that pool, or else none.
	ResourcePool string `json:"resourcePool,omitempty" vm:"shared"`
	// Start a VM when its host boots. Default: true.
	OnBoot *bool `json:"onBoot,omitempty" vm:"shared"`
	// Files, by path.
	Files map[string]File `json:"files,omitempty"`
	// Kernel settings, by name.
	Sysctls map[string]string `json:"sysctls,omitempty"`
	// Packages to install with apt.
	Packages []string `json:"packages,omitempty"`
	// A script to run as root after files, sysctls and packages, on a new node and whenever it changes. Without a #!
	// line, bash -e runs it.
	Setup string `json:"setup,omitempty"`
	// Kubernetes labels.
	Labels map[string]string `json:"labels,omitempty"`
	// Kubernetes taints, as key=value:Effect or key:Effect.
	Taints []string `json:"taints,omitempty"`
	// K3s settings, by flag name. Each replaces the cluster's.
	Config Config `json:"config,omitempty"`
	// The K3s release of a pool of agents. Default: the cluster's.
	Version Version `json:"version,omitempty"`
	// How many agents may be down at once. Default: 1.
	MaxUnavailable int `json:"maxUnavailable,omitempty"`
	// How long a drain may take. Default: 10m.
	DrainTimeout Duration `json:"drainTimeout,omitempty"`
	// How long a node may take for each of these: to boot, to become Ready, and to pass waitFor. Default: 10m.
	ReadyTimeout Duration `json:"readyTimeout,omitempty"`
	// A shell command that must pass before a roll moves on. It runs on a server, with kubectl and $NODE.
	WaitFor string `json:"waitFor,omitempty"`
	// Raise it to erase the nodes and make them again, one by one. Existing machines get K3s installed again.
	Rebuild int `json:"rebuild,omitempty"`
	// Raise it to restart K3s on the nodes and renew their certificates, one by one.
	Restart int `json:"restart,omitempty"`
	// Raise it to upgrade the nodes' OS packages, rebooting where needed, one by one.
	Patch int `json:"patch,omitempty"`
}

// File is a file on a node. It has one of content, secret and source.
type File struct {
	// Its text.
	Content string `json:"content,omitempty"`
	// Its text, if that is a secret.
	Secret Secret `json:"secret,omitempty"`
	// The path of a file to copy, on the machine that runs Pulumi.
	Source string `json:"source,omitempty"`
	// Its permissions, in quotes. Default: "0644", or "0600" for a secret.
	Mode string `json:"mode,omitempty"`
	// Its owner, as user or user:group. Default: root.
	Owner string `json:"owner,omitempty"`
}

// NodeOverride has the settings in which one node differs from its pool.
type NodeOverride struct {
	// The pool of a VM that has a name of its own, and is not among the pool's numbered nodes. It needs an address
	// and, on Proxmox, a vmId.
	Pool string `json:"pool,omitempty"`
	// Its host. On Proxmox, giving another migrates the VM.
	Host string `json:"host,omitempty"`
	// Its address.
	Address string `json:"address,omitempty"`
	// Its IPv6 address.
	Address6 string `json:"address6,omitempty"`
	// The MAC address of its first NIC. Default: derived from its name, VMID and network.
	MAC string `json:"mac,omitempty"`
	// Its VMID.
	VMID int `json:"vmId,omitempty"`
	// The storage for its disk.
	Datastore string `json:"datastore,omitempty"`
	// Its CPU cores.
	Cores int `json:"cores,omitempty"`
	// Its memory.
	Memory MiB `json:"memory,omitempty"`
	// The size of its disk.
	Disk GiB `json:"disk,omitempty"`
	// Labels in addition to the pool's.
	Labels map[string]string `json:"labels,omitempty"`
	// Taints in addition to the pool's.
	Taints []string `json:"taints,omitempty"`
	// Raise it to erase the node and clone it again.
	Rebuild int `json:"rebuild,omitempty"`
	// Raise it to restart K3s on the node and renew its certificates.
	Restart int `json:"restart,omitempty"`
	// Raise it to upgrade the node's OS packages, rebooting if needed.
	Patch int `json:"patch,omitempty"`
}

// Role is what a node does in the cluster.
type Role string

// The roles.
const (
	RoleServer Role = "server"
	RoleAgent  Role = "agent"
)

// Clone is how a VM's disk is cloned from its template.
type Clone string

// The kinds of clone.
const (
	CloneAuto   Clone = "auto"
	CloneFull   Clone = "full"
	CloneLinked Clone = "linked"
)
