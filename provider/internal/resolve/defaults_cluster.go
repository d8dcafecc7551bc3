package resolve

import (
	"cmp"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func clusterDefaults(s spec.Stack, c spec.Cluster) spec.Cluster {
	c.Name = trim(c.Name)
	c.Version = canonicalVersion(c.Version)
	c.Mirror, c.ImageArchives = mirror(c.Mirror, k3sReleases), mapItems(c.ImageArchives, trim)
	c.Proxy = proxyDefaults(c.Proxy)
	c.Registries = mapValues(c.Registries, func(r spec.Registry) spec.Registry {
		r.Mirrors = mapItems(r.Mirrors, func(mirror string) string { return withScheme(trim(mirror), "https") })
		r.Username, r.Password, r.CACert = trim(r.Username), typed(r.Password), pemFile(r.CACert)
		return r
	})
	if c.Join != nil {
		c.Join = &spec.Join{URL: withScheme(strings.TrimRight(trim(c.Join.URL), "/"), "https"), Token: trim(c.Join.Token)}
		if address, err := url.Parse(c.Join.URL); err == nil && address.Host != "" && address.Port() == "" && address.Path == "" {
			c.Join.URL += ":6443"
		}
	}
	c.API = spec.API{VIP: trim(c.API.VIP), Interface: trim(c.API.Interface), Hostname: trim(c.API.Hostname), ExtraNames: mapItems(c.API.ExtraNames, trim)}
	c.LoadBalancer.Addresses = mapItems(c.LoadBalancer.Addresses, canonicalRange)
	c.CNI, c.PodSubnetSize = cmp.Or(lower(c.CNI), spec.CNIVXLAN), cmp.Or(c.PodSubnetSize, 24)
	c.PodCIDR, c.PodCIDR6 = cmp.Or(trim(c.PodCIDR), "10.42.0.0/16"), ip(c.PodCIDR6)
	c.ServiceCIDR, c.ServiceCIDR6 = cmp.Or(trim(c.ServiceCIDR), "10.43.0.0/16"), ip(c.ServiceCIDR6)
	c.Domain = cmp.Or(trim(c.Domain), "cluster.local")
	c.Disable = mapItems(c.Disable, trim)
	c.ServerToken, c.AgentToken = trim(c.ServerToken), trim(c.AgentToken)
	c.SSH.User = cmp.Or(trim(c.SSH.User), "ubuntu")
	c.SSH.AuthorizedKeys = mapItems(c.SSH.AuthorizedKeys, trim)
	c.SSH.PrivateKey, c.SSH.ConsolePassword = pemFile(c.SSH.PrivateKey), typed(c.SSH.ConsolePassword)
	c.Snapshots = snapshotsDefaults(c.Snapshots, c.Name)
	c.Cloud.APIToken = apiToken(c.Cloud.APIToken)
	if c.Cloud.Endpoint != "" {
		c.Cloud.Endpoint = canonicalEndpoint(c.Cloud.Endpoint)
	}
	c.Addons = mapValues(c.Addons, func(a spec.Addon) spec.Addon {
		a.Chart, a.Repo, a.Version, a.Namespace, a.URL = trim(a.Chart), trim(a.Repo), trim(a.Version), trim(a.Namespace), trim(a.URL)
		a.Manifest, a.Secrets = script(a.Manifest), mapValues(a.Secrets, typed)
		a.ManifestFiles, a.Generate, a.After = mapItems(a.ManifestFiles, trim), mapItems(a.Generate, trim), mapItems(a.After, trim)
		a.Timeout = cmp.Or(a.Timeout, DefaultTimeout)
		return a
	})
	c.Pools = mapValues(c.Pools, func(p spec.Pool) spec.Pool { return poolDefaults(s, p) })
	c.Nodes = mapValues(c.Nodes, func(o spec.NodeOverride) spec.NodeOverride {
		o.Host, o.Address, o.Datastore, o.Taints = trim(o.Host), ip(o.Address), trim(o.Datastore), mapItems(o.Taints, trim)
		return o
	})
	return c
}

// canonicalRange also takes 192.168.1.200-220, and one address alone.
func canonicalRange(given string) string {
	first, last, ranged := strings.Cut(strings.Replace(given, "–", "-", 1), "-")
	first, last = ip(first), ip(last)
	switch _, err := netip.ParseAddr(first); {
	case err != nil:
		return ip(given)
	case !ranged:
		last = first
	case !strings.ContainsAny(last, ".:"):
		last = first[:strings.LastIndexAny(first, ".:")+1] + last
	}
	return first + "-" + last
}

func snapshotsDefaults(s spec.Snapshots, cluster string) spec.Snapshots {
	if s.Schedule = strings.Join(strings.Fields(s.Schedule), " "); s.S3 != nil {
		s.S3 = &spec.S3{
			Endpoint: withScheme(mirror(s.S3.Endpoint, "s3.amazonaws.com"), "https"), Bucket: trim(s.S3.Bucket),
			Folder: cmp.Or(strings.Trim(trim(s.S3.Folder), "/"), cluster), Region: cmp.Or(trim(s.S3.Region), "us-east-1"),
			AccessKey: trim(s.S3.AccessKey), SecretKey: trim(s.S3.SecretKey), CACert: pemFile(s.S3.CACert),
		}
	}
	return s
}

func poolDefaults(s spec.Stack, p spec.Pool) spec.Pool {
	if p.Machines != nil {
		p.Platform = cmp.Or(p.Platform, spec.PlatformExisting)
	}
	p.Role, p.Platform = lower(p.Role), platform(s, p.Platform)
	p.Tags, p.Taints = mapItems(p.Tags, lower), mapItems(p.Taints, trim)
	p.Files = mapValues(p.Files, fileDefaults)
	p.Sysctls, p.Packages, p.Setup = mapValues(p.Sysctls, trim), sortedSet(mapItems(p.Packages, trim)), script(p.Setup)
	p.Version, p.WaitFor = canonicalVersion(p.Version), script(p.WaitFor)
	p.MaxUnavailable = cmp.Or(p.MaxUnavailable, 1)
	p.DrainTimeout, p.ReadyTimeout = cmp.Or(p.DrainTimeout, DefaultTimeout), cmp.Or(p.ReadyTimeout, DefaultTimeout)
	if p.Platform == spec.PlatformExisting {
		p.Machines = mapValues(p.Machines, func(m spec.ExistingMachine) spec.ExistingMachine { return complete(p.Login, m) })
		return p
	}
	return vmDefaults(s, p)
}

func vmDefaults(s spec.Stack, p spec.Pool) spec.Pool {
	p.FirstAddress, p.FirstAddress6 = ip(p.FirstAddress), ip(p.FirstAddress6)
	p.Network = cmp.Or(trim(p.Network), onlyKey(s.Networks))
	p.NICs = mapItems(p.NICs, func(nic spec.PoolNIC) spec.PoolNIC {
		return spec.PoolNIC{Network: trim(nic.Network), FirstAddress: cmp.Or(ip(nic.FirstAddress), spec.DHCP), FirstAddress6: ip(nic.FirstAddress6)}
	})
	p.Template = cmp.Or(trim(p.Template), onlyKey(s.Templates))
	p.Cores, p.Memory, p.Disk = cmp.Or(p.Cores, 2), cmp.Or(p.Memory, 4096), cmp.Or(p.Disk, 20)
	p.Disks = mapValues(p.Disks, func(disk spec.DataDisk) spec.DataDisk {
		if disk.Mount, disk.Datastore = trim(disk.Mount), trim(disk.Datastore); disk.Mount != "" {
			disk.Mount = path.Clean(disk.Mount)
		}
		return disk
	})
	p.PCI, p.ResourcePool = mapItems(p.PCI, trim), trim(p.ResourcePool)
	p.OnBoot = cmp.Or(p.OnBoot, new(true))

	hosts, datastore := sortedKeys(s.Libvirt), "default"
	if p.Platform != spec.PlatformLibvirt {
		hosts, datastore = s.Proxmox.Hosts, s.Proxmox.Datastore
		p.Clone, p.CPUType = cmp.Or(lower(p.Clone), spec.CloneAuto), cmp.Or(trim(p.CPUType), "x86-64-v2-AES")
	}
	if p.Hosts = mapItems(p.Hosts, trim); len(p.Hosts) == 0 {
		p.Hosts = hosts
	}
	p.Datastore = cmp.Or(trim(p.Datastore), datastore)
	return p
}

func fileDefaults(f spec.File) spec.File {
	mode := "644"
	if f.Secret != "" {
		mode = "600"
	}
	f.Source, f.Owner = trim(f.Source), cmp.Or(trim(f.Owner), "root")
	f.Mode = cmp.Or(strings.TrimLeft(trim(f.Mode), "0o"), trim(f.Mode), mode)
	return f
}

// complete fills in what a machine leaves to its pool's login.
func complete(l spec.Login, m spec.ExistingMachine) spec.ExistingMachine {
	if m.PrivateKey == "" && m.Password == "" {
		m.PrivateKey, m.Password = l.PrivateKey, l.Password
	}
	return spec.ExistingMachine{
		Address: trim(m.Address), HostKey: hostKey(m.HostKey), NodeIP: ip(m.NodeIP), NodeIP6: ip(m.NodeIP6),
		Port: cmp.Or(m.Port, l.Port, 22), User: trim(cmp.Or(m.User, l.User)), PrivateKey: pemFile(m.PrivateKey), Password: typed(m.Password),
		SudoPassword: typed(cmp.Or(m.SudoPassword, l.SudoPassword, m.Password)), Bastion: bastionDefaults(cmp.Or(m.Bastion, l.Bastion)),
	}
}
