package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	tagForm   = NewPattern(`[a-z0-9_][a-z0-9_+.-]*`, "a Proxmox tag; use letters, digits and _ + . -")
	diskForm  = NewPattern(`[a-z0-9]{1,15}`, "a name for a disk; use up to 15 lower-case letters and digits")
	mountForm = NewPattern(`(?:/[\w.+-]+)+`, "a folder's whole path; write it like /var/lib/longhorn")
	isoForm   = NewPattern(`[\w.-]+:iso/[^,;=\s]+`,
		"an ISO on a Proxmox storage; upload it, and name it like local:iso/debian.iso")
)

// identityFolders hold a machine's identity. They must be erased with its boot disk, so no data disk may hold them.
var identityFolders = strings.Fields("/boot /etc /usr /var/lib/cloud /var/lib/kubelet /var/lib/proxk3s " +
	"/var/lib/rancher/k3s/agent /var/lib/rancher/k3s/server")

func (c *Checker) machine(name string) {
	m, path := c.Machines[name], KeyPath("machines", name)
	c.Match(path, name, NameForm)
	if !c.OneOf(KeyPath(path, "platform"), "a platform that makes VMs", string(m.Platform), PlatformNames(true)) {
		return
	}
	n := MachineNode(c.Stack, name)
	rules := rulesOf(m.Platform)
	c.RequireUnset(path, m, "on the platform "+string(m.Platform), unusedKeys(rules.Traits()))
	c.Require(!rules.Traits().HasVMIDs || m.VMID != 0, KeyPath(path, "vmId"), "is required; add it")
	switch {
	case m.ISO != "":
		c.Match(KeyPath(path, "iso"), m.ISO, isoForm)
		c.RequireUnset(path, m, "beside iso",
			strings.Fields("template clone image address address6 authorizedKeys commands"))
		for _, disk := range SortedKeys(m.Disks) {
			c.RequireUnset(KeyPath(KeyPath(path, "disks"), disk), m.Disks[disk], "beside iso", []string{"mount"})
		}
		for i, nic := range m.NICs {
			c.RequireUnset(ItemPath(KeyPath(path, "nics"), i), nic, "beside iso", []string{"address", "address6"})
		}
	case m.Image != nil:
		c.image(KeyPath(path, "image"), *m.Image)
		c.RequireUnset(path, m, "beside image", []string{"template", "clone"})
	default:
		c.Require(len(c.Templates) > 0, path, "has nothing to boot; give it an image or an iso, or add a template")
		if len(c.Templates) > 0 &&
			c.reference(KeyPath(path, "template"), n.Pool.Template, "templates", SortedKeys(c.Templates)) &&
			n.Template.OnlyImage() {
			c.RequireUnset(path, m, "without a Proxmox template", []string{"clone"})
		}
	}
	c.MatchIfSet(KeyPath(path, "host"), m.Host, HostForm)
	c.vmSettings(path, n.Pool)
	rules.CheckPool(c, path, n.Pool)
	c.vm(n)
	rules.CheckNode(c, n)
	c.vmSize(n)
	c.tags(path, n.Pool.Tags)
	c.login(path, m.User, m.AuthorizedKeys)
	c.newUser(KeyPath(path, "user"), m.User, n)
	for i, command := range m.Commands {
		c.text(ItemPath(KeyPath(path, "commands"), i), command)
	}
	c.counters(path, map[string]int{"rebuild": m.Rebuild})
}

// vmSettings checks the settings that all VMs of a pool share.
func (c *Checker) vmSettings(path string, p spec.Pool) {
	networks := []string{p.Network}
	c.reference(KeyPath(path, "network"), p.Network, "networks", SortedKeys(c.Networks))
	c.Require(len(p.NICs) < 8, KeyPath(path, "nics"), "lists %d; a VM can have 7 beside its first", len(p.NICs))
	for i, nic := range p.NICs {
		path := ItemPath(KeyPath(path, "nics"), i) + ".network"
		c.reference(path, nic.Network, "networks", SortedKeys(c.Networks))
		c.Require(!slices.Contains(networks, nic.Network), path,
			"the VM has a NIC on %s already; remove one", nic.Network)
		networks = append(networks, nic.Network)
	}
	c.dataDisks(KeyPath(path, "disks"), p.Disks)
}

func (c *Checker) dataDisks(path string, disks map[string]spec.DataDisk) {
	c.Require(len(disks) <= 15, path, "lists %d; a VM can have 15", len(disks))
	mounts := map[string]string{}
	for _, name := range SortedKeys(disks) {
		disk, path := disks[name], KeyPath(path, name)
		c.Match(path, name, diskForm)
		c.Require(disk.Size > 0, KeyPath(path, "size"), "is required; write it like 100GiB")
		c.Datastore(KeyPath(path, "datastore"), disk.Datastore)
		path = KeyPath(path, "mount")
		if disk.Mount == "" {
			continue
		}
		c.Match(path, disk.Mount, mountForm)
		for _, folder := range identityFolders {
			c.Require(!within(folder, disk.Mount) && !within(disk.Mount, folder), path,
				"would carry %s over a rebuild, which must start clean; "+
					"choose a folder for data alone, like /var/lib/rancher/k3s/storage", folder)
		}
		for mount, other := range mounts {
			c.Require(!within(mount, disk.Mount) && !within(disk.Mount, mount), path,
				"overlaps that of disk %s; give each its own folder", other)
		}
		mounts[disk.Mount] = name
	}
}

func within(inner, outer string) bool { return strings.HasPrefix(inner+"/", outer+"/") }

// vm checks the name and the addresses of one VM.
func (c *Checker) vm(n Node) {
	c.TakeName(n.Path(false, "", "name"), n.Name)
	for i, link := range n.Links {
		path, path6 := n.AddressPath(), n.Path(false, "address6", "firstAddress6")
		if i > 0 {
			nic := fmt.Sprintf("nics[%d].", i-1)
			path = n.Path(false, nic+"address", nic+"firstAddress")
			path6 = path + "6"
		}
		if link.Address != spec.DHCP {
			c.Address(path, link.Address, link.Network, n.Name)
		}
		if link.Address6 != "" {
			c.Address6(path6, link.Address6, link.Network, n.Name)
		}
	}
}

func (c *Checker) vmSize(n Node) {
	c.Between(n.Path(n.Override.Cores != 0, "cores", "cores"), n.Cores, 1, 1024)
	c.Require(n.Memory >= 128, n.Path(n.Override.Memory != 0, "memory", "memory"),
		"%dMiB is too little to boot; write it with a unit, like 2GiB", n.Memory)
	c.Require(n.Disk >= n.Template.Disk, n.Path(n.Override.Disk != 0, "disk", "disk"),
		"%dGiB is smaller than the template's disk; use %dGiB or more", n.Disk, n.Template.Disk)
}

func (c *Checker) tags(path string, tags []string) {
	for i, tag := range tags {
		c.Match(ItemPath(KeyPath(path, "tags"), i), tag, tagForm)
	}
}

// ubuntuGroups are the groups in Ubuntu's image that look like user names. useradd fails for a user with such a name.
var ubuntuGroups = strings.Fields("adm admin lxd operator staff sudo users")

// newUser checks the name of the user that cloud-init creates on these nodes.
func (c *Checker) newUser(path, user string, nodes ...Node) {
	onUbuntu := slices.ContainsFunc(nodes, func(n Node) bool { return n.Template.Release != "" })
	c.Require(!onUbuntu || !slices.Contains(ubuntuGroups, user), path,
		"Ubuntu has a group %s, so cloud-init could not make a user of that name; choose another, like ubuntu", user)
}

func (c *Checker) login(path, user string, keys []string) {
	c.Match(KeyPath(path, "user"), user, userForm)
	c.Require(user != "root", KeyPath(path, "user"), "cannot be root; name a user, who is given sudo")
	for i, key := range keys {
		c.PublicKey(ItemPath(KeyPath(path, "authorizedKeys"), i), key)
	}
}
