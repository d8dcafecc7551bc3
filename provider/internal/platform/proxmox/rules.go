package proxmox

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Platform is Proxmox VE.
type Platform struct{}

// Traits implements config.Rules.
func (Platform) Traits() config.Traits {
	return config.Traits{
		Name: spec.PlatformProxmox, MakesVMs: true, HasVMIDs: true, DeletesAllDisks: true,
		Migrates:     true,
		Keys:         []string{"firstVmId", "vmId", "iso", "clone", "cpuType", "pci", "resourcePool"},
		FixedKeys:    []string{"proxmox.region", "cluster.ssh.user"},
		StartCommand: func(_ string, vmID int) string { return fmt.Sprint("qm start ", vmID) },
	}
}

// Used says whether any template, node or machine of a stack is on Proxmox.
func Used(stack spec.Stack) bool {
	for _, template := range stack.Templates {
		if !template.OnlyImage() {
			return true
		}
	}
	return config.Uses(stack, spec.PlatformProxmox)
}

// Nodes picks the nodes that are on Proxmox.
func Nodes(all []*plan.Node) []*plan.Node {
	return slices.DeleteFunc(slices.Clone(all), func(n *plan.Node) bool {
		return n.Pool.Platform != spec.PlatformProxmox
	})
}

// DefaultStack implements config.Rules.
func (Platform) DefaultStack(stack *spec.Stack) {
	stack.Proxmox = withDefaults(stack.Proxmox)
	if stack.Cluster == nil {
		return
	}
	cloud := &stack.Cluster.Cloud
	cloud.APIToken = canonicalToken(cloud.APIToken)
	if cloud.Endpoint != "" {
		cloud.Endpoint = canonicalEndpoint(cloud.Endpoint)
	}
}

// IsDefault implements config.Rules. Proxmox takes every pool that no other platform does.
func (Platform) IsDefault(spec.Stack, spec.Pool) bool { return true }

// DefaultPool implements config.Rules.
func (Platform) DefaultPool(stack spec.Stack, pool *spec.Pool) {
	pool.Clone = cmp.Or(config.Lower(pool.Clone), spec.CloneAuto)
	pool.CPUType = cmp.Or(config.Trim(pool.CPUType), "x86-64-v2-AES")
	pool.PCI, pool.ResourcePool = config.MapItems(pool.PCI, config.Trim), config.Trim(pool.ResourcePool)
	pool.Datastore = cmp.Or(pool.Datastore, stack.Proxmox.Datastore)
	if len(pool.Hosts) == 0 {
		pool.Hosts = stack.Proxmox.Hosts
	}
}

// CompleteNode implements config.Rules.
func (Platform) CompleteNode(stack spec.Stack, node *config.Node) {
	node.VMTags, node.Region, node.Maintenance = node.Tags, stack.Proxmox.Region, stack.Proxmox.Maintenance
	// A Node's provider ID cannot change, so it is set whether or not the cloud controller is on.
	node.ProviderID = fmt.Sprintf("proxmox://%s/%d", stack.Proxmox.Region, node.VMID)
}

var (
	resourcePoolForm = config.NewPattern(`[\w.-]+(?:/[\w.-]+){0,2}`,
		"the name of a resource pool; use letters, digits and _ . -")
	mappingForm = config.NewPattern(`[A-Za-z][\w-]+`,
		"the name of a PCI resource mapping; make one under Datacenter, Resource Mappings")
)

// cpuTypes are the 64-bit models that the ProxmoxVE provider knows. With another one, it fails every later run.
var cpuTypes = regexp.MustCompile(`^(?:host|max|kvm64|qemu64|x86-64-v(?:2|2-AES|3|4)|custom-[\w.-]+|` +
	`EPYC(?:-IBPB|-Milan|-Rome|-Rome-v2|-v3|-v4)?|Opteron_G[1-5]|SapphireRapids|Cooperlake(?:-v2)?|` +
	`(?:Nehalem|Westmere|SandyBridge|IvyBridge)(?:-IBRS)?|(?:Haswell|Broadwell)(?:-noTSX)?(?:-IBRS)?|` +
	`Skylake-(?:Client|Server)(?:-IBRS|-noTSX-IBRS|-v4)?|Cascadelake-Server(?:-noTSX|-v[245])?|` +
	`Icelake-Server(?:-noTSX|-v[3-6])?)$`)

// CheckStack implements config.Rules.
func (Platform) CheckStack(c *config.Checker) {
	if Used(c.Stack) {
		checkSection(c)
	}
	if c.Cluster == nil {
		return
	}
	checkCloud(c)
	for _, name := range config.SortedKeys(c.Cluster.Pools) {
		pool := c.Cluster.Pools[name]
		if template, declared := c.Templates[pool.Template]; declared && pool.Platform == spec.PlatformProxmox {
			c.Require(!template.OnlyImage(), config.KeyPath("templates", pool.Template)+".vmId",
				"is required; give a free VMID, or existingVmId for a template that exists")
		}
	}
}

// CheckPool implements config.Rules.
func (Platform) CheckPool(c *config.Checker, path string, pool spec.Pool) {
	clones := []string{string(spec.CloneAuto), string(spec.CloneFull), string(spec.CloneLinked)}
	c.OneOf(path+".clone", "a kind of clone", string(pool.Clone), clones)
	if !slices.Equal(pool.Hosts, c.Proxmox.Hosts) {
		checkHosts(c, path+".hosts", pool.Hosts)
	}
	c.Require(cpuTypes.MatchString(pool.CPUType), path+".cpuType",
		"%q is not a CPU type that works here; use host, x86-64-v2-AES, x86-64-v3, x86-64-v4 or a custom- model",
		pool.CPUType)
	c.MatchIfSet(path+".resourcePool", pool.ResourcePool, resourcePoolForm)
	c.Require(len(pool.PCI) <= 16, path+".pci", "lists %d; a VM can have 16", len(pool.PCI))
	for i, mapping := range pool.PCI {
		c.Match(config.ItemPath(path+".pci", i), mapping, mappingForm)
	}
}

// CheckNode implements config.Rules.
func (Platform) CheckNode(c *config.Checker, n config.Node) {
	c.VMID(n.VMIDPath(), n.VMID, n.Name)
	path := n.Path(n.Override.Datastore != "", "datastore", "datastore")
	c.Datastore(path, n.Datastore)
	canLink := n.Template.Datastore == "" || n.Datastore == n.Template.Datastore
	c.Require(n.Pool.Clone != spec.CloneLinked || canLink, path,
		"a linked clone stays on its template's storage, %s; use that, or clone: full", n.Template.Datastore)
}
