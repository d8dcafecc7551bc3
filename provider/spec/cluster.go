package spec

// Cluster is a K3s cluster with embedded etcd.
type Cluster struct {
	// Starts every node's name, and names the kubeconfig's context.
	Name string `json:"name"`
	// The K3s release, such as v1.36.4+k3s1.
	Version Version `json:"version"`
	// A mirror of K3s's releases, with one folder a version. Default: GitHub.
	Mirror string `json:"mirror,omitempty"`
	// How clients reach the Kubernetes API. Default: at one server's address.
	API API `json:"api,omitzero"`
	// The addresses of pods. Default: 10.42.0.0/16.
	PodCIDR string `json:"podCidr,omitempty"`
	// The addresses of Services. Default: 10.43.0.0/16.
	ServiceCIDR string `json:"serviceCidr,omitempty"`
	// The cluster's DNS domain. Default: cluster.local.
	Domain string `json:"domain,omitempty"`
	// Packaged components to leave out, such as traefik or servicelb.
	Disable []string `json:"disable,omitempty"`
	// K3s settings, by flag name. Each goes to the nodes whose role has that flag.
	Config Config `json:"config,omitempty"`
	// The token that servers join with, and that encrypts snapshots. Default: generated.
	ServerToken Secret `json:"serverToken,omitempty"`
	// The token that agents join with. Default: generated.
	AgentToken Secret `json:"agentToken,omitempty"`
	// Who can log in to the nodes.
	SSH SSH `json:"ssh,omitzero"`
	// Refuse to destroy the cluster. Its nodes can still be changed, rebuilt and removed.
	Protect bool `json:"protect,omitempty"`
	// Groups of like nodes, by name.
	Pools map[string]Pool `json:"pools"`
	// Exceptions for single nodes, by node name.
	Nodes map[string]Exception `json:"nodes,omitempty"`
}

// API says how clients reach the Kubernetes API.
type API struct {
	// A free address on the servers' network, which kube-vip keeps on a live server.
	VIP string `json:"vip,omitempty"`
	// A name or an outside load balancer that leads to the servers. The kubeconfig prefers it.
	Hostname string `json:"hostname,omitempty"`
	// More names and addresses for the API's certificate.
	ExtraNames []string `json:"extraNames,omitempty"`
}

// SSH says who can log in to the nodes.
type SSH struct {
	// The login user, who has sudo. Default: ubuntu.
	User string `json:"user,omitempty"`
	// The key that the stack logs in with, without a passphrase. Default: generated.
	PrivateKey Secret `json:"privateKey,omitempty"`
	// Public keys that can log in too.
	AuthorizedKeys []string `json:"authorizedKeys,omitempty"`
	// The user's password at the VM's console. SSH never accepts it.
	ConsolePassword Secret `json:"consolePassword,omitempty"`
}

// Pool is a group of like nodes. Node n, counted from 1, is named <cluster>-<pool>-<n>.
type Pool struct {
	// server or agent.
	Role Role `json:"role"`
	// The highest node number.
	Count int `json:"count"`
	// Node numbers to leave out.
	Skip []int `json:"skip,omitempty"`
	// The address of node 1. The others follow it.
	FirstAddress string `json:"firstAddress"`
	// The VMID of node 1. The others follow it.
	FirstVMID int `json:"firstVmId"`
	// The network. Default: the only one.
	Network string `json:"network,omitempty"`
	// The template for new and rebuilt nodes. Default: the only one.
	Template string `json:"template,omitempty"`
	// full or linked, for new and rebuilt nodes. Default: full.
	Clone Clone `json:"clone,omitempty"`
	// The hosts that new nodes are spread over. Default: proxmox.hosts.
	Hosts []string `json:"hosts,omitempty"`
	// CPU cores. Default: 2.
	Cores int `json:"cores,omitempty"`
	// The CPU model. Default: x86-64-v2-AES.
	CPUType string `json:"cpuType,omitempty"`
	// Memory. Default: 4GiB.
	Memory MiB `json:"memory,omitempty"`
	// The size of the disk. Default: 20GiB.
	Disk GiB `json:"disk,omitempty"`
	// The storage for the disk. Default: proxmox.datastore.
	Datastore string `json:"datastore,omitempty"`
	// Proxmox tags, beside those for cluster, role and pool.
	Tags []string `json:"tags,omitempty"`
	// A Proxmox resource pool that exists.
	ResourcePool string `json:"resourcePool,omitempty"`
	// Start the VMs when their host boots. Default: true.
	OnBoot *bool `json:"onBoot,omitempty"`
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
	// How long a node may take to boot, to become Ready, and to pass waitFor, each. Default: 10m.
	ReadyTimeout Duration `json:"readyTimeout,omitempty"`
	// A shell command that must pass before a roll moves on. It runs on a server, with kubectl and $NODE.
	WaitFor string `json:"waitFor,omitempty"`
	// Raise it to erase the nodes and clone them anew, one by one.
	Rebuild int `json:"rebuild,omitempty"`
	// Raise it to restart K3s on the nodes and renew their certificates, one by one.
	Restart int `json:"restart,omitempty"`
	// Raise it to upgrade the nodes' OS packages, rebooting where needed, one by one.
	Patch int `json:"patch,omitempty"`
}

// Exception sets one node apart from its pool.
type Exception struct {
	// The host that it is first placed on.
	Host string `json:"host,omitempty"`
	// Its address.
	Address string `json:"address,omitempty"`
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
	// Labels beside the pool's.
	Labels map[string]string `json:"labels,omitempty"`
	// Taints beside the pool's.
	Taints []string `json:"taints,omitempty"`
	// Raise it to erase the node and clone it anew.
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
	Server Role = "server"
	Agent  Role = "agent"
)

// Clone is how a node's disk comes from its template's.
type Clone string

// The kinds of clone.
const (
	FullClone   Clone = "full"
	LinkedClone Clone = "linked"
)

// Config holds K3s settings by flag name, as in K3s's own config.yaml.
type Config map[string]any
