package resolve

import (
	"crypto/x509"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Check lists everything wrong with a stack that has its defaults.
func Check(s spec.Stack) spec.Problems { return problemsBeside(s, nil) }

// problemsBeside lists those that are not known yet, and leaves out what would only follow from those that are.
func problemsBeside(s spec.Stack, known spec.Problems) spec.Problems {
	c := &checker{Stack: s, problems: slices.Clone(known), vmIDs: map[int]string{}, addresses: map[string]string{}, names: map[string]bool{}}
	if Uses(s, spec.PlatformProxmox) {
		c.proxmox()
	}
	for _, name := range sortedKeys(s.Libvirt) {
		c.match(child("libvirt", name), name, hostForm)
		c.require(strings.HasPrefix(s.Libvirt[name].URI, "qemu:///") || strings.HasPrefix(s.Libvirt[name].URI, "qemu+unix:///"), child("libvirt", name)+".uri",
			"is not QEMU on that host itself; use qemu:///system, and reach another host through ssh")
		c.bastion(child("libvirt", name)+".ssh", s.Libvirt[name].SSH)
	}
	for _, name := range sortedKeys(s.Networks) {
		c.network(name)
	}
	for _, name := range sortedKeys(s.Templates) {
		c.template(name)
	}
	for _, name := range sortedKeys(s.Machines) {
		c.machine(name)
	}
	if s.Cluster != nil {
		c.cluster()
	}
	return c.problems[len(known):]
}

type checker struct {
	spec.Stack
	problems spec.Problems
	// vmIDs and addresses name who has taken each.
	vmIDs     map[int]string
	addresses map[string]string
	names     map[string]bool
}

// require notes a problem unless ok, or the key has one already. It returns ok.
func (c *checker) require(ok bool, path, format string, args ...any) bool {
	if !ok && !slices.ContainsFunc(c.problems, func(p spec.Problem) bool { return p.Path == path }) {
		c.problems.Add(path, format, args...)
	}
	return ok
}

// form is a shape of text, and the words for it.
type form struct {
	pattern *regexp.Regexp
	what    string
}

func newForm(pattern, what string) form {
	return form{regexp.MustCompile("^(?:" + pattern + ")$"), what}
}

const dnsLabel = `[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?`

var (
	nameForm      = newForm(dnsLabel, "part of a host name; use lower-case letters, digits and inner hyphens")
	domainForm    = newForm(dnsLabel+`(?:\.`+dnsLabel+`)*`, "a DNS name; use lower-case letters, digits, hyphens and dots")
	hostForm      = newForm(`(?i)`+dnsLabel, "the name of a Proxmox host; use its short name, like pve1")
	datastoreForm = newForm(`(?i)[a-z][a-z0-9_.-]*[a-z0-9]`, "the name of a Proxmox storage; use one like local-lvm")
	bridgeForm    = newForm(`[\w.-]{1,15}`, "the name of a bridge; use one like vmbr0")
	userForm      = newForm(`[a-z_][a-z0-9_-]{0,31}`, "a user name; use lower-case letters, digits, - and _")
	tokenForm     = regexp.MustCompile(`^[^\s!=]+@[^\s!=@]+![\w.-]+=\S+$`)
)

func (c *checker) match(path, text string, f form) {
	c.require(f.pattern.MatchString(text), path, "%q is not %s", text, f.what)
}

func (c *checker) matchIfSet(path, text string, f form) {
	if text != "" && text != spec.Unknown {
		c.match(path, text, f)
	}
}

func (c *checker) oneOf(path, what, word string, choices []string) bool {
	return c.require(slices.Contains(choices, word), path, "%q is not %s; %s", word, what, Suggest(word, choices))
}

func (c *checker) between(path string, number, least, most int) bool {
	return c.require(least <= number && number <= most, path, "%d is out of range; use %d to %d", number, least, most)
}

// reference checks a key that names an entry of a section, and may be left out if there is only one.
func (c *checker) reference(path, name, section string, choices []string) bool {
	if !c.require(len(choices) > 0, section, "is required; add at least one") {
		return false
	}
	return c.require(name != "", path, "is required when there are several %s; use one of %s", section, strings.Join(choices, ", ")) &&
		c.oneOf(path, "among the "+section, name, choices)
}

func (c *checker) url(path, text string) {
	address, err := url.Parse(text)
	if text != spec.Unknown && c.require(err == nil && address.Host != "" && (address.Scheme == "https" || address.Scheme == "http"),
		path, "is not a URL; start it with https:// or http://") {
		c.require(address.User == nil, path, "holds a login, which logs and process lists would show; remove it")
	}
}

func (c *checker) version(path string, v spec.Version) bool {
	return c.require(validVersion(v), path, "%q is not a K3s release; write a whole one, like v1.36.4+k3s1", v)
}

func (c *checker) vmID(path string, id int, owner string) {
	if c.between(path, id, 100, 999_999_999) {
		other, taken := c.vmIDs[id]
		c.require(!taken, path, "%s and %s would both have VMID %d; give one of them another", owner, other, id)
		c.vmIDs[id] = owner
		c.require(id != 9999 || c.Cluster == nil || !c.Cluster.Cloud.CSI, path, "the CSI driver's volumes belong to VMID 9999, and would go with %s; give it another", owner)
	}
}

func (c *checker) counters(path string, counters map[string]int) {
	for _, key := range sortedKeys(counters) {
		c.require(counters[key] >= 0, child(path, key), "is negative; start at 0, and raise it by 1 each time")
	}
}

func (c *checker) publicKey(path, text string) {
	_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	c.require(text == spec.Unknown || err == nil && !strings.ContainsAny(text, "\r\n"), path,
		"is not one public key; give the single line of a .pub file")
}

func (c *checker) privateKey(path string, key spec.Secret) {
	if key != "" && key != spec.Unknown {
		_, err := ssh.ParsePrivateKey([]byte(key))
		c.require(err == nil, path, "is not a private key that works without a passphrase; give the whole text of such a key file")
	}
}

func (c *checker) apiToken(path string, token spec.Secret) {
	c.require(token == "" || token == spec.Unknown || tokenForm.MatchString(string(token)), path, "is not a whole token; write user@realm!name=secret")
}

func (c *checker) caCert(path, pem string, insecure bool) {
	c.require(pem == "" || pem == spec.Unknown || x509.NewCertPool().AppendCertsFromPEM([]byte(pem)),
		child(path, "caCert"), "is not a PEM certificate; give the text of the CA's file, not its path")
	c.require(pem == "" || !insecure, child(path, "insecure"), "turns off the checks that caCert is for; remove one of them")
}

func (c *checker) oneLine(path string, password spec.Secret) {
	c.require(!strings.ContainsAny(string(password), "\r\n\x00"), path, "has a line break, which cannot be typed at a prompt; keep it to one line")
}

// name takes a name for a node or a machine.
func (c *checker) name(path, name string) {
	c.require(!c.names[name], strings.TrimSuffix(path, ".name"), "two nodes or machines would be named %s; rename one", name)
	c.names[name] = true
}

// unset refuses those of a struct's keys that nothing would act on.
func (c *checker) unset(path string, object any, where string, keys []string) {
	for field, value := range reflect.ValueOf(object).Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		empty := value.IsZero() || (value.Kind() == reflect.Map || value.Kind() == reflect.Slice) && value.Len() == 0
		c.require(empty || !slices.Contains(keys, key), child(path, key), "has no effect %s; remove it", where)
	}
}

func (c *checker) hosts(path string, hosts []string) {
	for i, host := range hosts {
		c.match(item(path, i), host, hostForm)
		c.require(slices.Index(hosts, host) == i, item(path, i), "%s is listed twice; remove one", host)
	}
}

func (c *checker) proxmox() {
	p := c.Proxmox
	for i, endpoint := range p.Endpoints {
		path := item("proxmox.endpoints", i)
		c.url(path, endpoint)
		c.require(!strings.HasPrefix(endpoint, "http:"), path, "would send the credentials unencrypted; use https://")
	}
	c.apiToken("proxmox.apiToken", p.APIToken)
	c.require(p.APIToken == "" || p.Username == "" && p.Password == "",
		"proxmox.apiToken", "is set beside username or password; keep one way to log in")
	c.require(p.Username == "" || p.Username == spec.Unknown || strings.Contains(p.Username, "@"),
		"proxmox.username", "lacks its realm; write it like root@pam")
	c.caCert("proxmox", p.CACert, p.Insecure)
	if p.RelayPort != 0 && c.between("proxmox.relayPort", p.RelayPort, 1024, 65535) {
		c.require(p.CACert != "", "proxmox.relayPort", "has no use without caCert; remove it")
	}
	c.require(len(p.Hosts) > 0, "proxmox.hosts", "is required; list the hosts that VMs go on, like [pve1]")
	c.hosts("proxmox.hosts", p.Hosts)
	if c.require(p.Datastore != "", "proxmox.datastore", "is required; name the storage for VM disks, like local-lvm") {
		c.match("proxmox.datastore", p.Datastore, datastoreForm)
	}
	c.match("proxmox.imageDatastore", p.ImageDatastore, datastoreForm)
	c.match("proxmox.region", p.Region, nameForm)
}

// datastore checks a storage that is not just proxmox.datastore again.
func (c *checker) datastore(path, name string) {
	if name != c.Proxmox.Datastore {
		c.matchIfSet(path, name, datastoreForm)
	}
}
