package libvirt

import (
	"cmp"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Platform is libvirt.
type Platform struct{}

// Traits implements config.Rules.
func (Platform) Traits() config.Traits {
	return config.Traits{
		Name: spec.PlatformLibvirt, MakesVMs: true, ErasesAfterClaim: true,
		FixedKeys:    []string{"cluster.ssh.user"},
		StartCommand: func(name string, _ int) string { return "virsh start " + name },
	}
}

// DefaultStack implements config.Rules.
func (Platform) DefaultStack(stack *spec.Stack) {
	stack.Libvirt = config.MapValues(stack.Libvirt, func(host spec.Libvirt) spec.Libvirt {
		return spec.Libvirt{URI: cmp.Or(config.Trim(host.URI), "qemu:///system"), SSH: config.SSHHostDefaults(host.SSH)}
	})
}

// IsDefault implements config.Rules.
func (Platform) IsDefault(stack spec.Stack, _ spec.Pool) bool {
	return len(stack.Libvirt) > 0 && len(stack.Proxmox.Hosts) == 0
}

// DefaultPool implements config.Rules.
func (Platform) DefaultPool(stack spec.Stack, pool *spec.Pool) {
	pool.Datastore = cmp.Or(pool.Datastore, "default")
	if len(pool.Hosts) == 0 {
		pool.Hosts = config.SortedKeys(stack.Libvirt)
	}
}

// CompleteNode implements config.Rules.
func (Platform) CompleteNode(_ spec.Stack, node *config.Node) {
	for i, link := range node.Links {
		node.Links[i].VirtualNetwork = link.On.LibvirtNetwork
	}
}

// CheckStack implements config.Rules.
func (Platform) CheckStack(c *config.Checker) {
	for _, name := range config.SortedKeys(c.Libvirt) {
		host, path := c.Libvirt[name], config.KeyPath("libvirt", name)
		c.Match(path, name, config.HostForm)
		c.Require(strings.HasPrefix(host.URI, "qemu:///") || strings.HasPrefix(host.URI, "qemu+unix:///"), path+".uri",
			"is not QEMU on that host itself; use qemu:///system, and reach another host through ssh")
		c.SSHHost(path+".ssh", host.SSH)
	}
}

// CheckPool implements config.Rules.
func (Platform) CheckPool(c *config.Checker, path string, pool spec.Pool) {
	c.Require(len(c.Libvirt) > 0, "libvirt", `is required; add a host, like {local: {uri: "qemu:///system"}}`)
	for i, host := range pool.Hosts {
		c.OneOf(config.ItemPath(path+".hosts", i), "among libvirt's hosts", host, config.SortedKeys(c.Libvirt))
	}
	c.Require(c.Templates[pool.Template].OnlyImage(), path+".template",
		"%s is a Proxmox template; add one with just a release or an image, and name that", pool.Template)
}

// CheckNode implements config.Rules.
func (Platform) CheckNode(c *config.Checker, n config.Node) {
	c.Require(n.Override.VMID == 0, n.Path(true, "vmId", ""), "has no effect on the platform libvirt; remove it")
	if n.Override.Host != "" {
		c.OneOf(n.Path(true, "host", ""), "among libvirt's hosts", n.Override.Host, config.SortedKeys(c.Libvirt))
	}
}
