package resolve

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const k3sReleases = "https://github.com/k3s-io/k3s/releases/download"

// WithDefaults returns a copy with every default filled in and every spelling made canonical.
func WithDefaults(s spec.Stack) spec.Stack {
	s.Proxmox = proxmoxDefaults(s.Proxmox)
	s.Libvirt = mapValues(s.Libvirt, func(l spec.Libvirt) spec.Libvirt {
		return spec.Libvirt{URI: cmp.Or(trim(l.URI), "qemu:///system"), SSH: bastionDefaults(l.SSH)}
	})
	s.Networks = mapValues(s.Networks, networkDefaults)
	s.Templates = mapValues(s.Templates, func(t spec.Template) spec.Template { return templateDefaults(s, t) })
	s.Machines = mapValues(s.Machines, func(m spec.Machine) spec.Machine { return machineDefaults(s, m) })
	if s.Cluster != nil {
		s.Cluster = new(clusterDefaults(s, *s.Cluster))
	}
	return s
}

// WithEnvironment fills in what the stack leaves to the PROXMOX_VE_* variables.
func WithEnvironment(p spec.Proxmox, getenv func(string) string) spec.Proxmox {
	if endpoint := getenv("PROXMOX_VE_ENDPOINT"); len(p.Endpoints) == 0 && endpoint != "" {
		p.Endpoints = []string{endpoint}
	}
	if p.APIToken == "" && p.Username == "" {
		p.APIToken = spec.Secret(getenv("PROXMOX_VE_API_TOKEN"))
	}
	if p.APIToken == "" {
		p.Username = cmp.Or(p.Username, getenv("PROXMOX_VE_USERNAME"))
		p.Password = cmp.Or(p.Password, spec.Secret(getenv("PROXMOX_VE_PASSWORD")))
	}
	if insecure, _ := parseBool(getenv("PROXMOX_VE_INSECURE")); insecure && p.CACert == "" {
		p.Insecure = true
	}
	return proxmoxDefaults(p)
}

func proxmoxDefaults(p spec.Proxmox) spec.Proxmox {
	p.Endpoints = mapItems(p.Endpoints, canonicalEndpoint)
	p.APIToken = apiToken(p.APIToken)
	p.Username, p.Password, p.CACert = trim(p.Username), typed(p.Password), pemFile(p.CACert)
	p.Hosts = mapItems(p.Hosts, trim)
	p.Datastore = trim(p.Datastore)
	p.ImageDatastore = cmp.Or(trim(p.ImageDatastore), "local")
	p.Region = cmp.Or(trim(p.Region), "proxmox")
	return p
}

func apiToken(given spec.Secret) spec.Secret {
	return spec.Secret(strings.TrimPrefix(string(trim(given)), "PVEAPIToken="))
}

// canonicalEndpoint gives https://host:port, or what it was given if that makes no sense.
func canonicalEndpoint(given string) string {
	text := trim(given)
	if address, err := netip.ParseAddr(text); err == nil && address.Is6() {
		text = "[" + text + "]"
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" {
		return given
	}
	address.Host = net.JoinHostPort(lower(address.Hostname()), cmp.Or(address.Port(), "8006"))
	address.Path = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/api2/json")
	address.Fragment = "" // As in an address copied from the web interface.
	return address.String()
}

func networkDefaults(n spec.Network) spec.Network {
	n.Bridge, n.LibvirtNetwork = cmp.Or(trim(n.Bridge), "vmbr0"), trim(n.LibvirtNetwork)
	n.CIDR, n.Gateway, n.DNS = trim(n.CIDR), trim(n.Gateway), mapItems(n.DNS, trim)
	n.CIDR6, n.Gateway6, n.Bastion = ip(n.CIDR6), ip(n.Gateway6), bastionDefaults(n.Bastion)
	return n
}

func bastionDefaults(b *spec.SSHHost) *spec.SSHHost {
	if b == nil {
		return nil
	}
	return &spec.SSHHost{
		Address: trim(b.Address), Port: cmp.Or(b.Port, 22), User: trim(b.User), HostKey: hostKey(b.HostKey),
		PrivateKey: pemFile(b.PrivateKey), Password: typed(b.Password),
	}
}

func proxyDefaults(p *spec.Proxy) *spec.Proxy {
	if p == nil {
		return nil
	}
	return &spec.Proxy{URL: withScheme(trim(p.URL), "http"), NoProxy: mapItems(p.NoProxy, trim)}
}

func imageDefaults(i *spec.Image) *spec.Image {
	if i == nil {
		return nil
	}
	sum := strings.TrimPrefix(strings.TrimPrefix(lower(i.Checksum), "sha256:"), "sha512:")
	return &spec.Image{URL: trim(i.URL), Checksum: sum, ChecksumURL: trim(i.ChecksumURL)}
}

func machineDefaults(s spec.Stack, m spec.Machine) spec.Machine {
	m.Platform = platform(s, m.Platform)
	m.Host, m.ISO, m.Image = trim(m.Host), trim(m.ISO), imageDefaults(m.Image)
	m.User, m.AuthorizedKeys, m.Commands = cmp.Or(trim(m.User), "ubuntu"), mapItems(m.AuthorizedKeys, trim), mapItems(m.Commands, script)
	return m
}

func platform(s spec.Stack, given spec.Platform) spec.Platform {
	if len(s.Libvirt) > 0 && len(s.Proxmox.Hosts) == 0 {
		return cmp.Or(lower(given), spec.PlatformLibvirt)
	}
	return cmp.Or(lower(given), spec.PlatformProxmox)
}

func templateDefaults(s spec.Stack, t spec.Template) spec.Template {
	if t.ExistingVMID != 0 {
		return t
	}
	if t.Image == nil {
		t.Release = canonicalRelease(cmp.Or(t.Release, "24.04"))
		t.Mirror = mirror(t.Mirror, "https://cloud-images.ubuntu.com")
	}
	if t.Image = imageDefaults(t.Image); t.OnlyImage() {
		return t
	}
	t.Proxy = proxyDefaults(t.Proxy)
	if t.K3s != nil {
		t.K3s = &spec.BakedK3s{Version: canonicalVersion(t.K3s.Version), Mirror: mirror(t.K3s.Mirror, k3sReleases), Images: t.K3s.Images}
	}
	t.BuildAddress = trim(t.BuildAddress)
	t.Network = cmp.Or(trim(t.Network), onlyKey(s.Networks))
	t.Host = trim(t.Host)
	t.Datastore = cmp.Or(trim(t.Datastore), s.Proxmox.Datastore)
	t.Disk = cmp.Or(t.Disk, 8)
	t.Packages = sortedSet(mapItems(t.Packages, trim))
	t.Scripts = mapItems(t.Scripts, script)
	t.Timezone, t.Locale, t.Keyboard = trim(t.Timezone), trim(t.Locale), trim(t.Keyboard)
	return t
}

// DefaultTimeout is a pool's drainTimeout and readyTimeout, unless it says otherwise.
const DefaultTimeout = spec.Duration(10 * time.Minute)

func mirror(given, standard string) string {
	return cmp.Or(strings.TrimRight(trim(given), "/"), standard)
}
