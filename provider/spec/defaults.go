package spec

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

const k3sReleases = "https://github.com/k3s-io/k3s/releases/download"

// WithDefaults returns a copy with every default filled in and every spelling made canonical.
func (s Stack) WithDefaults() Stack {
	s.Proxmox = s.Proxmox.withDefaults()
	s.Networks = mapValues(s.Networks, Network.withDefaults)
	s.Templates = mapValues(s.Templates, s.templateDefaults)
	if s.Cluster != nil {
		s.Cluster = new(s.clusterDefaults(*s.Cluster))
	}
	return s
}

// WithEnvironment fills in what the stack leaves to the PROXMOX_VE_* variables.
func (p Proxmox) WithEnvironment(getenv func(string) string) Proxmox {
	if endpoint := getenv("PROXMOX_VE_ENDPOINT"); len(p.Endpoints) == 0 && endpoint != "" {
		p.Endpoints = []string{endpoint}
	}
	if p.APIToken == "" && p.Username == "" {
		p.APIToken = Secret(getenv("PROXMOX_VE_API_TOKEN"))
	}
	if p.APIToken == "" {
		p.Username = cmp.Or(p.Username, getenv("PROXMOX_VE_USERNAME"))
		p.Password = cmp.Or(p.Password, Secret(getenv("PROXMOX_VE_PASSWORD")))
	}
	if insecure, _ := parseBool(getenv("PROXMOX_VE_INSECURE")); insecure && p.CACert == "" {
		p.Insecure = true
	}
	return p.withDefaults()
}

func (p Proxmox) withDefaults() Proxmox {
	p.Endpoints = mapItems(p.Endpoints, canonicalEndpoint)
	p.APIToken = Secret(strings.TrimPrefix(string(trim(p.APIToken)), "PVEAPIToken="))
	p.Username, p.Password, p.CACert = trim(p.Username), typed(p.Password), pemFile(p.CACert)
	p.Hosts = mapItems(p.Hosts, trim)
	p.Datastore = trim(p.Datastore)
	p.ImageDatastore = cmp.Or(trim(p.ImageDatastore), "local")
	return p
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

func (n Network) withDefaults() Network {
	n.Bridge = cmp.Or(trim(n.Bridge), "vmbr0")
	n.CIDR, n.Gateway, n.DNS = trim(n.CIDR), trim(n.Gateway), mapItems(n.DNS, trim)
	if n.Bastion != nil {
		b := *n.Bastion
		b.Address, b.User, b.HostKey, b.Port = trim(b.Address), trim(b.User), trim(b.HostKey), cmp.Or(b.Port, 22)
		b.PrivateKey, b.Password = pemFile(b.PrivateKey), typed(b.Password)
		n.Bastion = &b
	}
	return n
}

func (s Stack) templateDefaults(t Template) Template {
	if !t.Built() {
		return t
	}
	if t.Image == nil {
		t.Release = cmp.Or(t.Release, "24.04").canonical()
		t.Mirror = mirror(t.Mirror, "https://cloud-images.ubuntu.com")
	} else {
		sum := strings.ToLower(trim(t.Image.Checksum))
		sum = strings.TrimPrefix(strings.TrimPrefix(sum, "sha256:"), "sha512:")
		t.Image = &Image{URL: trim(t.Image.URL), Checksum: sum, ChecksumURL: trim(t.Image.ChecksumURL)}
	}
	if t.K3s != nil {
		t.K3s = &BakedK3s{Version: t.K3s.Version.canonical(), Mirror: mirror(t.K3s.Mirror, k3sReleases), Images: t.K3s.Images}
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

func (s Stack) clusterDefaults(c Cluster) Cluster {
	c.Name = trim(c.Name)
	c.Version = c.Version.canonical()
	c.Mirror = mirror(c.Mirror, k3sReleases)
	c.API = API{VIP: trim(c.API.VIP), Hostname: trim(c.API.Hostname), ExtraNames: mapItems(c.API.ExtraNames, trim)}
	c.PodCIDR = cmp.Or(trim(c.PodCIDR), "10.42.0.0/16")
	c.ServiceCIDR = cmp.Or(trim(c.ServiceCIDR), "10.43.0.0/16")
	c.Domain = cmp.Or(trim(c.Domain), "cluster.local")
	c.Disable = mapItems(c.Disable, trim)
	c.ServerToken, c.AgentToken = trim(c.ServerToken), trim(c.AgentToken)
	c.SSH.User = cmp.Or(trim(c.SSH.User), "ubuntu")
	c.SSH.AuthorizedKeys = mapItems(c.SSH.AuthorizedKeys, trim)
	c.SSH.PrivateKey, c.SSH.ConsolePassword = pemFile(c.SSH.PrivateKey), typed(c.SSH.ConsolePassword)
	c.Pools = mapValues(c.Pools, s.poolDefaults)
	c.Nodes = mapValues(c.Nodes, func(e Exception) Exception {
		e.Host, e.Address, e.Datastore, e.Taints = trim(e.Host), trim(e.Address), trim(e.Datastore), mapItems(e.Taints, trim)
		return e
	})
	return c
}

func (s Stack) poolDefaults(p Pool) Pool {
	p.Role = lower(p.Role)
	p.FirstAddress = trim(p.FirstAddress)
	p.Network = cmp.Or(trim(p.Network), onlyKey(s.Networks))
	p.Template = cmp.Or(trim(p.Template), onlyKey(s.Templates))
	p.Clone = cmp.Or(lower(p.Clone), FullClone)
	if p.Hosts = mapItems(p.Hosts, trim); len(p.Hosts) == 0 {
		p.Hosts = s.Proxmox.Hosts
	}
	p.Cores = cmp.Or(p.Cores, 2)
	p.CPUType = cmp.Or(trim(p.CPUType), "x86-64-v2-AES")
	p.Memory = cmp.Or(p.Memory, 4096)
	p.Disk = cmp.Or(p.Disk, 20)
	p.Datastore = cmp.Or(trim(p.Datastore), s.Proxmox.Datastore)
	p.Tags = mapItems(p.Tags, lower)
	p.ResourcePool = trim(p.ResourcePool)
	p.OnBoot = cmp.Or(p.OnBoot, new(true))
	p.Taints = mapItems(p.Taints, trim)
	p.Version = p.Version.canonical()
	p.WaitFor = script(p.WaitFor)
	p.MaxUnavailable = cmp.Or(p.MaxUnavailable, 1)
	p.DrainTimeout = cmp.Or(p.DrainTimeout, DefaultTimeout)
	p.ReadyTimeout = cmp.Or(p.ReadyTimeout, DefaultTimeout)
	return p
}

// DefaultTimeout is a pool's drainTimeout and readyTimeout, unless it says otherwise.
const DefaultTimeout = Duration(10 * time.Minute)

func mirror(given, standard string) string {
	return cmp.Or(strings.TrimRight(trim(given), "/"), standard)
}

// byteOrderMark starts a value that Windows piped from a file.
const byteOrderMark = "\ufeff"

// typed drops what `pulumi config set < file` leaves around a password, which nobody means to type.
func typed(password Secret) Secret {
	return Secret(strings.TrimRight(strings.TrimPrefix(string(password), byteOrderMark), "\r\n"))
}

// script undoes what saving on Windows does, which bash cannot run. Mixed line ends are taken to be meant.
func script(text string) string {
	if strings.Count(text, "\r\n") == strings.Count(text, "\n") {
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	return strings.TrimPrefix(text, byteOrderMark)
}

// pemFile ends with the newline that OpenSSH insists on, and that `pulumi config set` removes.
func pemFile[S ~string](text S) S {
	if text = trim(text); text == "" || text == Unknown {
		return text
	}
	return S(strings.ReplaceAll(string(text), "\r", "") + "\n")
}

func trim[S ~string](text S) S {
	return S(strings.TrimSpace(strings.TrimPrefix(string(text), byteOrderMark)))
}

func lower[S ~string](text S) S { return S(strings.ToLower(string(trim(text)))) }

func onlyKey[V any](m map[string]V) string {
	if len(m) != 1 {
		return ""
	}
	return sortedKeys(m)[0]
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func mapItems[T any](items []T, change func(T) T) (changed []T) {
	for _, each := range items {
		changed = append(changed, change(each))
	}
	return changed
}

func mapValues[V any](m map[string]V, change func(V) V) map[string]V {
	changed := make(map[string]V, len(m))
	for key, value := range m {
		changed[key] = change(value)
	}
	return changed
}
