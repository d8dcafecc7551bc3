package resolve

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var (
	tagForm          = newForm(`[a-z0-9_][a-z0-9_+.-]*`, "a Proxmox tag; use letters, digits and _ + . -")
	resourcePoolForm = newForm(`[\w.-]+(?:/[\w.-]+){0,2}`, "the name of a resource pool; use letters, digits and _ . -")
	mappingForm      = newForm(`[A-Za-z][\w-]+`, "the name of a PCI resource mapping; make one under Datacenter, Resource Mappings")
	diskForm         = newForm(`[a-z0-9]{1,15}`, "a name for a disk; use up to 15 lower-case letters and digits")
	mountForm        = newForm(`(?:/[\w.+-]+)+`, "a folder's whole path; write it like /var/lib/longhorn")
	isoForm          = newForm(`[\w.-]+:iso/[^,;=\s]+`, "an ISO on a Proxmox storage; upload it, and name it like local:iso/debian.iso")
)

// cpuTypes are the 64-bit models that the ProxmoxVE provider knows. It fails every later run on another.
var cpuTypes = regexp.MustCompile(`^(?:host|max|kvm64|qemu64|x86-64-v(?:2|2-AES|3|4)|custom-[\w.-]+|` +
	`EPYC(?:-IBPB|-Milan|-Rome|-Rome-v2|-v3|-v4)?|Opteron_G[1-5]|SapphireRapids|Cooperlake(?:-v2)?|` +
	`(?:Nehalem|Westmere|SandyBridge|IvyBridge)(?:-IBRS)?|(?:Haswell|Broadwell)(?:-noTSX)?(?:-IBRS)?|` +
	`Skylake-(?:Client|Server)(?:-IBRS|-noTSX-IBRS|-v4)?|Cascadelake-Server(?:-noTSX|-v[245])?|Icelake-Server(?:-noTSX|-v[3-6])?)$`)

// identityFolders make a machine the one that it is, and so must go with its boot disk.
var identityFolders = strings.Fields("/boot /etc /usr /var/lib/cloud /var/lib/kubelet /var/lib/proxk3s /var/lib/rancher/k3s/agent /var/lib/rancher/k3s/server")

func (c *checker) machine(name string) {
	m, path := c.Machines[name], child("machines", name)
	c.match(path, name, nameForm)
	if !c.oneOf(child(path, "platform"), "a platform that makes VMs", string(m.Platform), []string{string(spec.PlatformProxmox), string(spec.PlatformLibvirt)}) {
		return
	}
	n := MachineNode(c.Stack, name)
	if m.Platform == spec.PlatformLibvirt {
		c.unset(path, m, "on the platform libvirt", append(strings.Fields("vmId iso"), proxmoxKeys...))
	} else {
		c.require(m.VMID != 0, child(path, "vmId"), "is required; add it")
	}
	switch {
	case m.ISO != "":
		c.match(child(path, "iso"), m.ISO, isoForm)
		c.unset(path, m, "beside iso", strings.Fields("template clone image address address6 authorizedKeys commands"))
		for _, disk := range sortedKeys(m.Disks) {
			c.unset(child(child(path, "disks"), disk), m.Disks[disk], "beside iso", []string{"mount"})
		}
		for i, nic := range m.NICs {
			c.unset(item(child(path, "nics"), i), nic, "beside iso", []string{"address", "address6"})
		}
	case m.Image != nil:
		c.image(child(path, "image"), *m.Image)
		c.unset(path, m, "beside image", []string{"template", "clone"})
	default:
		c.require(len(c.Templates) > 0, path, "has nothing to boot; give it an image or an iso, or add a template")
		if len(c.Templates) > 0 && c.reference(child(path, "template"), n.Pool.Template, "templates", sortedKeys(c.Templates)) && n.Template.OnlyImage() {
			c.unset(path, m, "without a Proxmox template", []string{"clone"})
		}
	}
	c.matchIfSet(child(path, "host"), m.Host, hostForm)
	c.vmSettings(path, n.Pool)
	c.vm(n)
	c.vmSize(n)
	c.tags(path, n.Pool.Tags)
	c.login(path, m.User, m.AuthorizedKeys)
	c.newUser(child(path, "user"), m.User, n)
	for i, command := range m.Commands {
		c.text(item(child(path, "commands"), i), command)
	}
	c.counters(path, map[string]int{"rebuild": m.Rebuild})
}

// vmSettings checks what a pool's VMs share.
func (c *checker) vmSettings(path string, p spec.Pool) {
	networks := []string{p.Network}
	c.reference(child(path, "network"), p.Network, "networks", sortedKeys(c.Networks))
	c.require(len(p.NICs) < 8, child(path, "nics"), "lists %d; a VM can have 7 beside its first", len(p.NICs))
	for i, nic := range p.NICs {
		path := item(child(path, "nics"), i) + ".network"
		c.reference(path, nic.Network, "networks", sortedKeys(c.Networks))
		c.require(!slices.Contains(networks, nic.Network), path, "the VM has a NIC on %s already; remove one", nic.Network)
		networks = append(networks, nic.Network)
	}
	c.dataDisks(child(path, "disks"), p.Disks)
	if p.Platform == spec.PlatformLibvirt {
		c.onLibvirt(path, p)
		return
	}
	c.oneOf(child(path, "clone"), "a kind of clone", string(p.Clone), []string{string(spec.CloneAuto), string(spec.CloneFull), string(spec.CloneLinked)})
	if !slices.Equal(p.Hosts, c.Proxmox.Hosts) {
		c.hosts(child(path, "hosts"), p.Hosts)
	}
	c.require(cpuTypes.MatchString(p.CPUType), child(path, "cpuType"),
		"%q is not a CPU type that works here; use host, x86-64-v2-AES, x86-64-v3, x86-64-v4 or a custom- model", p.CPUType)
	c.matchIfSet(child(path, "resourcePool"), p.ResourcePool, resourcePoolForm)
	c.require(len(p.PCI) <= 16, child(path, "pci"), "lists %d; a VM can have 16", len(p.PCI))
	for i, mapping := range p.PCI {
		c.match(item(child(path, "pci"), i), mapping, mappingForm)
	}
}

func (c *checker) onLibvirt(path string, p spec.Pool) {
	c.require(len(c.Libvirt) > 0, "libvirt", "is required; add a host, like {local: {uri: \"qemu:///system\"}}")
	for i, host := range p.Hosts {
		c.oneOf(item(child(path, "hosts"), i), "among libvirt's hosts", host, sortedKeys(c.Libvirt))
	}
	c.require(c.Templates[p.Template].OnlyImage(), child(path, "template"),
		"%s is a Proxmox template; add one with just a release or an image, and name that", p.Template)
}

func (c *checker) dataDisks(path string, disks map[string]spec.DataDisk) {
	c.require(len(disks) <= 15, path, "lists %d; a VM can have 15", len(disks))
	mounts := map[string]string{}
	for _, name := range sortedKeys(disks) {
		disk, path := disks[name], child(path, name)
		c.match(path, name, diskForm)
		c.require(disk.Size > 0, child(path, "size"), "is required; write it like 100GiB")
		c.datastore(child(path, "datastore"), disk.Datastore)
		if path = child(path, "mount"); disk.Mount == "" {
			continue
		}
		c.match(path, disk.Mount, mountForm)
		for _, folder := range identityFolders {
			c.require(!within(folder, disk.Mount) && !within(disk.Mount, folder), path,
				"would carry %s over a rebuild, which must start afresh; choose a folder for data alone, like /var/lib/rancher/k3s/storage", folder)
		}
		for mount, other := range mounts {
			c.require(!within(mount, disk.Mount) && !within(disk.Mount, mount), path, "overlaps that of disk %s; give each its own folder", other)
		}
		mounts[disk.Mount] = name
	}
}

func within(inner, outer string) bool { return strings.HasPrefix(inner+"/", outer+"/") }

// vm checks who and where one VM is.
func (c *checker) vm(n Node) {
	c.name(n.Path(false, "", "name"), n.Name)
	for i, link := range n.Links {
		path, path6 := n.AddressPath(), n.Path(false, "address6", "firstAddress6")
		if i > 0 {
			nic := fmt.Sprintf("nics[%d].", i-1)
			path = n.Path(false, nic+"address", nic+"firstAddress")
			path6 = path + "6"
		}
		if link.Address != spec.DHCP {
			c.address(path, link.Address, link.Network, n.Name)
		}
		if link.Address6 != "" {
			c.address6(path6, link.Address6, link.Network, n.Name)
		}
	}
	if n.On(spec.PlatformLibvirt) {
		c.require(n.Own.VMID == 0, n.Path(true, "vmId", ""), "has no effect on the platform libvirt; remove it")
		if n.Own.Host != "" {
			c.oneOf(n.Path(true, "host", ""), "among libvirt's hosts", n.Own.Host, sortedKeys(c.Libvirt))
		}
		return
	}
	c.vmID(n.VMIDPath(), n.VMID, n.Name)
	path := n.Path(n.Own.Datastore != "", "datastore", "datastore")
	c.datastore(path, n.Datastore)
	c.require(n.Pool.Clone != spec.CloneLinked || n.Template.Datastore == "" || n.Datastore == n.Template.Datastore, path,
		"a linked clone stays on its template's storage, %s; use that, or clone: full", n.Template.Datastore)
}

func (c *checker) vmSize(n Node) {
	c.between(n.Path(n.Own.Cores != 0, "cores", "cores"), n.Cores, 1, 1024)
	c.require(n.Memory >= 128, n.Path(n.Own.Memory != 0, "memory", "memory"), "%dMiB is too little to boot; write it with a unit, like 2GiB", n.Memory)
	c.require(n.Disk >= n.Template.Disk, n.Path(n.Own.Disk != 0, "disk", "disk"),
		"%dGiB is smaller than the template's disk; use %dGiB or more", n.Disk, n.Template.Disk)
}

func (c *checker) tags(path string, tags []string) {
	for i, tag := range tags {
		c.match(item(child(path, "tags"), i), tag, tagForm)
	}
}

// ubuntuGroups are those of Ubuntu's image that pass for names of users. useradd fails on each.
var ubuntuGroups = strings.Fields("adm admin lxd operator staff sudo users")

// newUser checks the user that cloud-init makes on some VMs.
func (c *checker) newUser(path, user string, nodes ...Node) {
	onUbuntu := slices.ContainsFunc(nodes, func(n Node) bool { return n.Template.Release != "" })
	c.require(!onUbuntu || !slices.Contains(ubuntuGroups, user), path,
		"Ubuntu has a group %s, so cloud-init could not make a user of that name; choose another, like ubuntu", user)
}

func (c *checker) login(path, user string, keys []string) {
	c.match(child(path, "user"), user, userForm)
	c.require(user != "root", child(path, "user"), "cannot be root; name a user, who is given sudo")
	for i, key := range keys {
		c.publicKey(item(child(path, "authorizedKeys"), i), key)
	}
}
