package resolve

import (
	"path"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// The keys of a pool that only some platforms have a use for.
var (
	proxmoxKeys  = strings.Fields("firstVmId clone cpuType pci resourcePool")
	vmKeys       = strings.Fields("count skip firstAddress firstAddress6 network nics template hosts cores memory disk datastore disks uefi onBoot")
	existingKeys = strings.Fields("machines login wipe")
	uselessKeys  = map[spec.Platform][]string{
		spec.PlatformProxmox: existingKeys, spec.PlatformLibvirt: slices.Concat(proxmoxKeys, existingKeys), spec.PlatformExisting: slices.Concat(proxmoxKeys, vmKeys),
	}
)

var (
	sysctlForm = newForm(`[a-z][\w-]*(?:[./][\w@:-]+)+`, "a kernel setting; use one like vm.max_map_count")
	ownerForm  = newForm(`[\w.-]+(?::[\w.-]+)?`, "an owner; write user or user:group")
)

func (c *checker) pool(name string) {
	p, path := c.Cluster.Pools[name], child("cluster.pools", name)
	c.match(path, name, nameForm)
	c.oneOf(child(path, "role"), "a role", string(p.Role), []string{string(spec.RoleServer), string(spec.RoleAgent)})
	if c.oneOf(child(path, "platform"), "a platform", string(p.Platform), []string{string(spec.PlatformProxmox), string(spec.PlatformLibvirt), string(spec.PlatformExisting)}) {
		c.unset(path, p, "on the platform "+string(p.Platform), uselessKeys[p.Platform])
	}
	if p.Platform != spec.PlatformExisting {
		c.between(child(path, "count"), p.Count, 0, MaxNodes)
		names := nodeNames(c.Cluster, name)
		c.require(len(names) == 0 || len(names[len(names)-1]) <= 63, path, "makes node names longer than 63 characters; shorten it or the cluster's name")
		for i, number := range p.Skip {
			c.require(number >= 1 && number <= p.Count, item(child(path, "skip"), i), "the pool has no node %d; its numbers run from 1 to count, which is %d", number, p.Count)
		}
		c.require(p.Platform != spec.PlatformProxmox || p.FirstVMID != 0, child(path, "firstVmId"), "is required; add it")
		if c.reference(child(path, "template"), p.Template, "templates", sortedKeys(c.Templates)) {
			c.require(p.Platform != spec.PlatformProxmox || !c.Templates[p.Template].OnlyImage(), child("templates", p.Template)+".vmId",
				"is required; give a free VMID, or existingVmId for a template that exists")
		}
		c.vmSettings(path, p)
	}
	c.tags(path, p.Tags)
	c.setup(path, p)
	c.marks(path, p.Labels, p.Taints)
	c.config(child(path, "config"), p.Config, p.Role)
	c.poolVersion(child(path, "version"), p)
	c.between(child(path, "maxUnavailable"), p.MaxUnavailable, 1, MaxNodes)
	c.require(p.Role != spec.RoleServer || p.MaxUnavailable == 1, child(path, "maxUnavailable"), "servers always go one at a time; remove it")
	c.text(child(path, "waitFor"), p.WaitFor)
	c.counters(path, map[string]int{"rebuild": p.Rebuild, "restart": p.Restart, "patch": p.Patch})
}

func (c *checker) poolVersion(path string, p spec.Pool) {
	if p.Version == "" || !c.version(path, p.Version) || !validVersion(c.Cluster.Version) {
		return
	}
	servers := c.Cluster.Version
	c.require(p.Role != spec.RoleServer, path, "all servers run cluster.version; set that instead")
	c.require(p.Version.Minor() <= servers.Minor(), path,
		"agents cannot run a newer minor version than the servers' %s; raise cluster.version, and hold other pools back with their own version", servers)
	c.require(p.Version.Minor() >= servers.Minor()-3, path, "is more than 3 minor versions behind the servers' %s; raise it first", servers)
}

func (c *checker) setup(key string, p spec.Pool) {
	for _, name := range sortedKeys(p.Files) {
		file, key := p.Files[name], child(child(key, "files"), name)
		c.require(path.IsAbs(name) && path.Clean(name) == name && name != "/" && !strings.ContainsAny(name, "\x00\r\n"), key,
			"is not the whole path of a file; write it like /etc/multipath.conf")
		c.require(name != "/etc/rancher/k3s/config.yaml" && !strings.HasPrefix(name, ConfigFolder), key, "is managed by proxk3s; use the pool's config")
		given := slices.DeleteFunc([]string{file.Content, string(file.Secret), file.Source}, func(text string) bool { return text == "" })
		c.require(len(given) <= 1, key, "has more than one of content, secret and source; keep one")
		c.require(plausibleMode(file.Mode), child(key, "mode"), `%s is no likely mode; put it in quotes, like "0644", as YAML reads a leading zero as octal`, file.Mode)
		c.match(child(key, "owner"), file.Owner, ownerForm)
	}
	for _, name := range sortedKeys(p.Sysctls) {
		key, value := child(child(key, "sysctls"), name), p.Sysctls[name]
		c.match(key, name, sysctlForm)
		c.require(value != "" && !strings.ContainsAny(value, "\x00\r\n"), key, "must be one line; give it a value like 262144")
	}
	c.packages(child(key, "packages"), p.Packages)
	c.text(child(key, "setup"), p.Setup)
}

// plausibleMode holds where the owner can read, and nobody may do more than the owner. An unquoted 0644
// arrives as 420, which is octal too.
func plausibleMode(mode string) bool {
	if len(mode) != 3 || strings.Trim(mode, "01234567") != "" {
		return false
	}
	owner, others := mode[0]&7, (mode[1]|mode[2])&7
	return owner&4 != 0 && others&^owner == 0
}

func (c *checker) node(n Node) {
	if n.Existing != nil {
		c.existing(n)
	} else {
		c.vm(n)
		c.nodeSize(n)
		c.require(!n.IsServer() || n.Address != spec.DHCP, n.AddressPath(), "a server needs a static address for cluster traffic; give one, and put the DHCP network under nics")
		c.require(n.Address != spec.DHCP || c.Cluster.PodCIDR6 == "", n.AddressPath(), "a dual-stack node needs static addresses; give one")
		c.require(slices.ContainsFunc(n.Links, func(l Link) bool { return l.Address == spec.DHCP || l.On.Gateway != "" }) || covers(c.problems, n.Path(false, "", "network")) ||
			len(c.Networks) == 0, child("networks", n.Pool.Network)+".gateway", "is required, as K3s needs a default route; add it, or give the pool a NIC on a network that has one")
	}
	path := n.Path(false, "", "firstAddress6")
	if n.Existing != nil {
		path = n.ExistingPath() + ".nodeIp6"
	}
	c.require(c.Cluster.PodCIDR6 == "" || n.Address6() != "", path, "is required in a dual-stack cluster; add it")
}

func (c *checker) nodeSize(n Node) {
	cores, memory := 1, spec.MiB(512)
	if n.IsServer() {
		cores, memory = 2, 2048
	}
	c.require(n.Cores >= cores, n.Path(n.Own.Cores != 0, "cores", "cores"), "%d is too few for a K3s %s; use %d or more", n.Cores, n.Pool.Role, cores)
	c.require(n.Memory >= memory, n.Path(n.Own.Memory != 0, "memory", "memory"),
		"%dMiB is too little for a K3s %s; use %dMiB or more, with a unit", n.Memory, n.Pool.Role, memory)
	c.require(n.Disk >= 8, n.Path(n.Own.Disk != 0, "disk", "disk"), "%dGiB is too small for K3s and its images; use 8GiB or more", n.Disk)
	c.vmSize(n)
}

func (c *checker) existing(n Node) {
	m, path := n.Existing, n.ExistingPath()
	c.match(path, n.Name, nameForm)
	c.name(path, n.Name)
	c.nameOrAddress(child(path, "address"), m.Address)
	c.between(child(path, "port"), m.Port, 1, 65535)
	c.require(m.User != "", child(path, "user"), "is required; name the user to log in as, here or in the pool's login")
	c.require(m.PrivateKey != "" || m.Password != "", path, "has no way to log in; add privateKey or password, here or in the pool's login")
	c.privateKey(child(path, "privateKey"), m.PrivateKey)
	c.oneLine(child(path, "sudoPassword"), m.SudoPassword)
	c.bastion(child(path, "bastion"), m.Bastion)
	if m.HostKey != "" {
		c.publicKey(child(path, "hostKey"), m.HostKey)
		c.require(!strings.HasPrefix(m.HostKey, "ssh-rsa"), child(path, "hostKey"),
			"is RSA, which Pulumi can pin only with SHA-1; give the line of /etc/ssh/ssh_host_ed25519_key.pub")
	}
	if m.NodeIP != "" {
		c.address(child(path, "nodeIp"), m.NodeIP, "", n.Name)
	} else if m.Port == 22 && m.Bastion == nil && m.Address != spec.Unknown {
		c.take(child(path, "address"), m.Address, n.Name)
	}
	if m.NodeIP6 != "" {
		c.address6(child(path, "nodeIp6"), m.NodeIP6, "", n.Name)
	}
	c.unset(child("cluster.nodes", n.Name), n.Own, "for an existing machine", strings.Fields("host address vmId datastore cores memory disk"))
}

func (c *checker) overrides() {
	// An override may stay for a node that is skipped, so that skipping is one edit.
	var names []string
	for _, pool := range sortedKeys(c.Cluster.Pools) {
		names = append(names, nodeNames(c.Cluster, pool)...)
	}
	unclear := covers(c.problems, "cluster.name") || below(c.problems, "cluster.pools", ".count")
	for _, name := range sortedKeys(c.Cluster.Nodes) {
		e, path := c.Cluster.Nodes[name], child("cluster.nodes", name)
		c.require(unclear || slices.Contains(names, name), path, "no pool has this node; remove it, or mend its name, which is <cluster>-<pool>-<number>")
		c.matchIfSet(child(path, "host"), e.Host, hostForm)
		c.marks(path, e.Labels, e.Taints)
		c.counters(path, map[string]int{"rebuild": e.Rebuild, "restart": e.Restart, "patch": e.Patch})
	}
}
