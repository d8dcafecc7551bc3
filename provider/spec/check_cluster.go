package spec

import (
	"regexp"
	"slices"
	"strings"
)

var (
	tagForm          = newForm(`[a-z0-9_][a-z0-9_+.-]*`, "a Proxmox tag; use letters, digits and _ + . -")
	resourcePoolForm = newForm(`[\w.-]+(?:/[\w.-]+){0,2}`, "the name of a resource pool; use letters, digits and _ . -")
	labelKeyForm     = newForm(`(?:`+dnsLabel+`(?:\.`+dnsLabel+`)*/)?`+labelWord, "a Kubernetes key; use up to 63 letters, digits and inner - _ . after an optional domain/")
	labelValueForm   = newForm(`|`+labelWord, "a Kubernetes value; use up to 63 letters, digits and inner - _ .")

	// K3s gives these shapes of token another meaning.
	reservedToken = regexp.MustCompile(`^K10|^[a-z0-9]{6}\.[a-z0-9]{16}$|[\s\x00]`)
)

// cpuTypes are the 64-bit models that the ProxmoxVE provider knows. It fails every later run on another.
var cpuTypes = regexp.MustCompile(`^(?:host|max|kvm64|qemu64|x86-64-v(?:2|2-AES|3|4)|custom-[\w.-]+|` +
	`EPYC(?:-IBPB|-Milan|-Rome|-Rome-v2|-v3|-v4)?|Opteron_G[1-5]|SapphireRapids|Cooperlake(?:-v2)?|` +
	`(?:Nehalem|Westmere|SandyBridge|IvyBridge)(?:-IBRS)?|(?:Haswell|Broadwell)(?:-noTSX)?(?:-IBRS)?|` +
	`Skylake-(?:Client|Server)(?:-IBRS|-noTSX-IBRS|-v4)?|Cascadelake-Server(?:-noTSX|-v[245])?|Icelake-Server(?:-noTSX|-v[3-6])?)$`)

const labelWord = `[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?`

func (c *checker) cluster() {
	cluster := c.Cluster
	c.match("cluster.name", cluster.Name, nameForm)
	c.version("cluster.version", cluster.Version)
	c.url("cluster.mirror", cluster.Mirror)
	c.match("cluster.domain", cluster.Domain, domainForm)
	for i, component := range cluster.Disable {
		c.oneOf(item("cluster.disable", i), "a component that K3s packages", component, packagedComponents)
	}
	c.config("cluster.config", cluster.Config, "")
	c.credentials()

	total := 0
	for _, name := range sortedKeys(cluster.Pools) {
		c.pool(name)
		total += min(max(cluster.Pools[name].Count, 0), MaxNodes)
	}
	unclear := c.problems.below("cluster.pools", ".role", ".count")
	if total > MaxNodes {
		c.require(unclear, "cluster.pools", "count %d nodes; the limit is %d, so split the cluster", total, MaxNodes)
		return
	}
	nodes := c.Nodes()
	c.require(unclear || slices.ContainsFunc(nodes, Node.IsServer), "cluster.pools", "has no server; add a pool with role: server and a count of 1 or 3")
	c.clusterRanges(len(nodes))
	c.api(nodes)
	for _, node := range nodes {
		c.node(node)
	}
	c.exceptions()
}

func (c *checker) credentials() {
	cluster := c.Cluster
	for _, token := range []struct {
		path  string
		value Secret
	}{{"cluster.serverToken", cluster.ServerToken}, {"cluster.agentToken", cluster.AgentToken}} {
		c.require(!reservedToken.MatchString(string(token.value)), token.path,
			"is not a plain password to K3s; use one without spaces, such as `openssl rand -hex 32` gives, or of a K10 token only what follows the last colon")
	}
	c.require(cluster.AgentToken == "" || cluster.AgentToken == Unknown || cluster.AgentToken != cluster.ServerToken,
		"cluster.agentToken", "is the server token, which would make every agent an administrator; use another, or remove it")
	c.match("cluster.ssh.user", cluster.SSH.User, userForm)
	c.require(cluster.SSH.User != "root", "cluster.ssh.user", "cannot be root; name a user, who is given sudo")
	c.privateKey("cluster.ssh.privateKey", cluster.SSH.PrivateKey)
	for i, key := range cluster.SSH.AuthorizedKeys {
		c.publicKey(item("cluster.ssh.authorizedKeys", i), key)
	}
	c.require(!strings.ContainsAny(string(cluster.SSH.ConsolePassword), "\r\n\x00"), "cluster.ssh.consolePassword",
		"has a line break, which cannot be typed at a login prompt; keep it to one line")
}

func (c *checker) pool(name string) {
	p, path := c.Cluster.Pools[name], child("cluster.pools", name)
	c.match(path, name, nameForm)
	c.require(len(c.Cluster.nodeName(name, p.Count)) <= 63, path, "makes node names longer than 63 characters; shorten it or the cluster's name")
	c.oneOf(child(path, "role"), "a role", string(p.Role), []string{string(Server), string(Agent)})
	c.between(child(path, "count"), p.Count, 0, MaxNodes)
	for i, number := range p.Skip {
		c.require(number >= 1 && number <= p.Count, item(child(path, "skip"), i), "the pool has no node %d; its numbers run from 1 to count, which is %d", number, p.Count)
	}
	c.reference(child(path, "network"), p.Network, "networks", sortedKeys(c.Networks))
	c.reference(child(path, "template"), p.Template, "templates", sortedKeys(c.Templates))
	c.oneOf(child(path, "clone"), "a kind of clone", string(p.Clone), []string{string(FullClone), string(LinkedClone)})
	if !slices.Equal(p.Hosts, c.Proxmox.Hosts) {
		c.hosts(child(path, "hosts"), p.Hosts)
	}
	c.require(cpuTypes.MatchString(p.CPUType), child(path, "cpuType"),
		"%q is not a CPU type that works here; use host, x86-64-v2-AES, x86-64-v3, x86-64-v4 or a custom- model", p.CPUType)
	for i, tag := range p.Tags {
		c.match(item(child(path, "tags"), i), tag, tagForm)
	}
	c.matchIfSet(child(path, "resourcePool"), p.ResourcePool, resourcePoolForm)
	c.marks(path, p.Labels, p.Taints)
	c.config(child(path, "config"), p.Config, p.Role)
	c.poolVersion(child(path, "version"), p)
	c.between(child(path, "maxUnavailable"), p.MaxUnavailable, 1, MaxNodes)
	c.require(p.Role != Server || p.MaxUnavailable == 1, child(path, "maxUnavailable"), "servers always go one at a time; remove it")
	c.text(child(path, "waitFor"), p.WaitFor)
	c.counters(path, map[string]int{"rebuild": p.Rebuild, "restart": p.Restart, "patch": p.Patch})
}

func (c *checker) poolVersion(path string, p Pool) {
	if p.Version == "" || !c.version(path, p.Version) || !c.Cluster.Version.valid() {
		return
	}
	servers := c.Cluster.Version
	c.require(p.Role != Server, path, "all servers run cluster.version; set that instead")
	c.require(p.Version.Minor() <= servers.Minor(), path,
		"agents cannot run a newer minor version than the servers' %s; raise cluster.version, and hold other pools back with their own version", servers)
	c.require(p.Version.Minor() >= servers.Minor()-3, path, "is more than 3 minor versions behind the servers' %s; raise it first", servers)
}

func (c *checker) node(n Node) {
	// Past the last address there is, the first has been reported already.
	if n.Own.Address == "" && !strings.Contains(n.Address, ".") {
		n.Address = n.Pool.FirstAddress
	}
	c.address(n.AddressPath(), n.Address, n.Pool.Network, n.Name)
	c.vmID(n.VMIDPath(), n.VMID, n.Name)

	cores, memory := 1, MiB(512)
	if n.IsServer() {
		cores, memory = 2, 2048
	}
	path := n.Path(n.Own.Cores != 0, "cores", "cores")
	c.require(n.Cores >= cores, path, "%d is too few for a K3s %s; use %d or more", n.Cores, n.Pool.Role, cores)
	c.between(path, n.Cores, cores, 1024)
	c.require(n.Memory >= memory, n.Path(n.Own.Memory != 0, "memory", "memory"),
		"%dMiB is too little for a K3s %s; use %dMiB or more, with a unit", n.Memory, n.Pool.Role, memory)

	template := c.Templates[n.Pool.Template]
	path = n.Path(n.Own.Disk != 0, "disk", "disk")
	c.require(n.Disk >= 8, path, "%dGiB is too small for K3s and its images; use 8GiB or more", n.Disk)
	c.require(n.Disk >= template.Disk, path, "%dGiB is smaller than the template's disk; use %dGiB or more", n.Disk, template.Disk)
	path = n.Path(n.Own.Datastore != "", "datastore", "datastore")
	c.datastore(path, n.Datastore)
	c.require(n.Pool.Clone != LinkedClone || template.Datastore == "" || n.Datastore == template.Datastore, path,
		"a linked clone stays on its template's storage, %s; use that, or clone: full", template.Datastore)
}

func (c *checker) exceptions() {
	// An exception may stay for a node that is skipped, so that skipping is one edit.
	var names []string
	for _, pool := range sortedKeys(c.Cluster.Pools) {
		for number := range min(c.Cluster.Pools[pool].Count, MaxNodes) {
			names = append(names, c.Cluster.nodeName(pool, number+1))
		}
	}
	unclear := c.problems.covers("cluster.name") || c.problems.below("cluster.pools", ".count")
	for _, name := range sortedKeys(c.Cluster.Nodes) {
		e, path := c.Cluster.Nodes[name], child("cluster.nodes", name)
		c.require(unclear || slices.Contains(names, name), path, "no pool has this node; remove it, or mend its name, which is <cluster>-<pool>-<number>")
		c.matchIfSet(child(path, "host"), e.Host, hostForm)
		c.marks(path, e.Labels, e.Taints)
		c.counters(path, map[string]int{"rebuild": e.Rebuild, "restart": e.Restart, "patch": e.Patch})
	}
}

// ownedLabels are set by K3s and the kubelet, which rely on them.
var ownedLabels = []string{
	"kubernetes.io/arch", "kubernetes.io/hostname", "kubernetes.io/os",
	"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/etcd",
}

func (c *checker) marks(path string, labels map[string]string, taints []string) {
	for _, key := range sortedKeys(labels) {
		path := child(child(path, "labels"), key)
		c.match(path, key, labelKeyForm)
		c.require(!slices.Contains(ownedLabels, key), path, "is set by K3s; remove it")
		c.matchIfSet(path, labels[key], labelValueForm)
	}
	for i, text := range taints {
		taint, path := ParseTaint(text), item(child(path, "taints"), i)
		c.require(taint.Effect != "", path, "%q has no effect; write key=value:NoSchedule", text)
		c.match(path, taint.Key, labelKeyForm)
		c.match(path, taint.Value, labelValueForm)
		c.oneOf(path, "an effect", taint.Effect, []string{"NoSchedule", "PreferNoSchedule", "NoExecute"})
	}
}

// config checks K3s settings for a pool of the given role, or without one for the whole cluster.
func (c *checker) config(path string, config Config, role Role) {
	for _, key := range sortedKeys(config) {
		path := child(path, key)
		flag, known := k3sFlags[key]
		remedy, owned := ownedFlags[key]
		if !c.require(!owned, path, "is managed by proxk3s; %s", remedy) ||
			!c.require(known, path, "K3s has no such setting; %s", Suggest(key, sortedKeys(k3sFlags))) {
			continue
		}
		c.require(role == "" || !slices.Contains(SharedFlags, key), path, "must be the same on all servers; move it to cluster.config")
		c.require(role == "" || flag.takes(role), path, "is a setting of %ss only; move it to such a pool", flag.only)
		if config[key] == Unknown {
			continue
		}
		value, err := flag.canonical(config[key])
		if c.require(err == nil, path, "%v", err) && flagChoices[key] != nil {
			c.oneOf(path, "a value that works here", value.(string), flagChoices[key])
		}
	}
}
