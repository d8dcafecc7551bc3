package config

import (
	"cmp"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const k3sReleases = "https://github.com/k3s-io/k3s/releases/download"

// WithDefaults returns a copy with every default filled in and every spelling made canonical.
func WithDefaults(s spec.Stack) spec.Stack {
	if s.Cluster != nil {
		s.Cluster = new(*s.Cluster) // The caller's stays as it is.
	}
	for _, rules := range allRules() {
		rules.DefaultStack(&s)
	}
	s.Networks = MapValues(s.Networks, networkDefaults)
	s.Templates = MapValues(s.Templates, func(t spec.Template) spec.Template { return templateDefaults(s, t) })
	s.Machines = MapValues(s.Machines, func(m spec.Machine) spec.Machine { return machineDefaults(s, m) })
	if s.Cluster != nil {
		s.Cluster = new(clusterDefaults(s, *s.Cluster))
	}
	return s
}

func networkDefaults(n spec.Network) spec.Network {
	n.Bridge, n.LibvirtNetwork = cmp.Or(Trim(n.Bridge), "vmbr0"), Trim(n.LibvirtNetwork)
	n.CIDR, n.Gateway, n.DNS = Trim(n.CIDR), Trim(n.Gateway), MapItems(n.DNS, Trim)
	n.CIDR6, n.Gateway6, n.Bastion = CanonicalIP(n.CIDR6), CanonicalIP(n.Gateway6), SSHHostDefaults(n.Bastion)
	if n.SearchDomain != nil {
		n.SearchDomain = new(strings.TrimSuffix(Lower(*n.SearchDomain), "."))
	}
	return n
}

// SSHHostDefaults returns a copy of host with its defaults filled in and its values cleaned up, or nil if host is nil.
func SSHHostDefaults(host *spec.SSHHost) *spec.SSHHost {
	if host == nil {
		return nil
	}
	return &spec.SSHHost{
		Address: Trim(host.Address), Port: cmp.Or(host.Port, 22), User: Trim(host.User),
		HostKey:    CleanHostKey(host.HostKey),
		PrivateKey: CleanPEM(host.PrivateKey), Password: CleanPassword(host.Password),
	}
}

func proxyDefaults(p *spec.Proxy) *spec.Proxy {
	if p == nil {
		return nil
	}
	return &spec.Proxy{URL: withScheme(Trim(p.URL), "http"), NoProxy: MapItems(p.NoProxy, Trim)}
}

func imageDefaults(i *spec.Image) *spec.Image {
	if i == nil {
		return nil
	}
	sum := strings.TrimPrefix(strings.TrimPrefix(Lower(i.Checksum), "sha256:"), "sha512:")
	return &spec.Image{URL: Trim(i.URL), Checksum: sum, ChecksumURL: Trim(i.ChecksumURL)}
}

func machineDefaults(s spec.Stack, m spec.Machine) spec.Machine {
	m.Platform = platformOf(s, poolOf(m))
	m.Host, m.ISO, m.Image = Trim(m.Host), Trim(m.ISO), imageDefaults(m.Image)
	m.User, m.AuthorizedKeys = cmp.Or(Trim(m.User), "ubuntu"), publicKeys(m.AuthorizedKeys)
	m.Commands = MapItems(m.Commands, script)
	return m
}

func templateDefaults(s spec.Stack, t spec.Template) spec.Template {
	if t.ExistingVMID != 0 {
		return t
	}
	if t.Image == nil {
		t.Release = canonicalRelease(cmp.Or(t.Release, "24.04"))
		t.Mirror = mirror(t.Mirror, "https://cloud-images.ubuntu.com")
	}
	t.Image = imageDefaults(t.Image)
	if t.OnlyImage() {
		return t
	}
	t.Proxy = proxyDefaults(t.Proxy)
	if t.K3s != nil {
		t.K3s = &spec.BakedK3s{
			Version: canonicalVersion(t.K3s.Version), Mirror: mirror(t.K3s.Mirror, k3sReleases), Images: t.K3s.Images,
		}
	}
	t.BuildAddress = Trim(withoutPrefix(s, t.BuildAddress))
	t.Network = cmp.Or(Trim(t.Network), onlyKey(s.Networks))
	t.Host = Trim(t.Host)
	t.Datastore = cmp.Or(Trim(t.Datastore), s.Proxmox.Datastore)
	t.Disk = cmp.Or(t.Disk, 8)
	t.Packages = sortedSet(MapItems(t.Packages, Trim))
	t.Scripts = MapItems(t.Scripts, script)
	t.Timezone, t.Locale, t.Keyboard = Trim(t.Timezone), Trim(t.Locale), Trim(t.Keyboard)
	return t
}

// DefaultTimeout is the default for a pool's drainTimeout and readyTimeout, and for an add-on's timeout.
const DefaultTimeout = spec.Duration(10 * time.Minute)

func mirror(given, fallback string) string {
	return cmp.Or(strings.TrimRight(Trim(given), "/"), fallback)
}
