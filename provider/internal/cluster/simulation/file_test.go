package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// file is a stack file with a pool s of servers and a pool w of agents, whose nodes are h-s-1 and so on.
type file struct {
	pools   map[string]*pool
	nodes   map[string]*spec.NodeOverride
	version spec.Version
	// disabled is a setting that all servers must agree on.
	disabled []string
	protect  bool
	// maintenance lists hosts of Proxmox.
	maintenance []string
	stopped     bool
	rotate      spec.Rotate
}

type pool struct {
	spec.Pool
	// numbers are the numbers of the pool's nodes.
	numbers []int
}

const maxNodes = 5

var (
	platforms = []spec.Platform{spec.PlatformProxmox, spec.PlatformLibvirt, spec.PlatformExisting}
	// hostsOf has the hosts of each platform that creates VMs.
	hostsOf = map[spec.Platform][]string{
		spec.PlatformProxmox: {"pve1", "pve2", "pve3"}, spec.PlatformLibvirt: {"kvm1", "kvm2", "kvm3"},
	}
	publicKey = ssh.PublicKey(credentials.PrivateKey)
	versions  = []spec.Version{"v1.35.7+k3s1", "v1.35.9+k3s1", "v1.36.4+k3s1"}
)

func newFile(servers, agents int, serversOn, agentsOn spec.Platform) *file {
	f := &file{version: versions[0], nodes: map[string]*spec.NodeOverride{}, pools: map[string]*pool{
		"s": {spec.Pool{Role: spec.RoleServer, Platform: serversOn}, []int{1, 2, 3, 4}[:servers]},
		"w": {spec.Pool{Role: spec.RoleAgent, Platform: agentsOn, MaxUnavailable: 1}, []int{1, 2, 3, 4}[:agents]},
	}}
	for _, name := range everyName() {
		f.nodes[name] = &spec.NodeOverride{}
	}
	return f
}

func (f *file) clone() *file {
	c := *f
	c.pools, c.nodes = map[string]*pool{}, map[string]*spec.NodeOverride{}
	for name, p := range f.pools {
		c.pools[name] = &pool{p.Pool, slices.Clone(p.numbers)}
	}
	for name, own := range f.nodes {
		c.nodes[name] = new(*own)
	}
	return &c
}

func nameOf(pool string, number int) string { return fmt.Sprintf("h-%s-%d", pool, number) }

func everyName() (names []string) {
	for number := 1; number <= maxNodes; number++ {
		names = append(names, nameOf("s", number), nameOf("w", number))
	}
	return names
}

func isServer(name string) bool { return strings.HasPrefix(name, "h-s-") }

func numberOf(name string) int {
	number, _ := strconv.Atoi(name[len("h-s-"):])
	return number
}

func vmIDOf(name string) int {
	if isServer(name) {
		return 100 + numberOf(name)
	}
	return 200 + numberOf(name)
}

func addressOf(name string) string { return fmt.Sprint("192.0.2.", vmIDOf(name)) }

func (f *file) poolOf(name string) *pool { return f.pools[name[2:3]] }

func (f *file) has(name string) bool { return slices.Contains(f.poolOf(name).numbers, numberOf(name)) }

func (f *file) names() []string {
	return slices.DeleteFunc(everyName(), func(name string) bool { return !f.has(name) })
}

func (f *file) add(name string) {
	if p := f.poolOf(name); !f.has(name) {
		p.numbers = append(p.numbers, numberOf(name))
	}
}

// remove removes a node, unless it is the last one of its pool.
func (f *file) remove(name string) {
	if p := f.poolOf(name); len(p.numbers) > 1 {
		p.numbers = slices.DeleteFunc(p.numbers, func(number int) bool { return number == numberOf(name) })
	}
}

func (f *file) stack() spec.Stack {
	s := spec.Stack{
		Networks:  map[string]spec.Network{"lan": {CIDR: "192.0.2.0/24", Gateway: "192.0.2.1"}},
		Templates: map[string]spec.Template{"ubuntu": {}},
		Cluster: &spec.Cluster{
			Name: "h", Version: f.version, Disable: f.disabled, Protect: f.protect, Stopped: f.stopped, Rotate: f.rotate,
			Pools: map[string]spec.Pool{}, Nodes: map[string]spec.NodeOverride{},
		},
	}
	for name, p := range f.pools {
		s.Cluster.Pools[name] = f.declare(&s, name, p)
	}
	for _, name := range f.names() {
		s.Cluster.Nodes[name] = *f.nodes[name]
	}
	s = config.WithDefaults(s)
	if err := config.Check(s).Err(); err != nil {
		panic(err)
	}
	return s
}

// declare returns the pool as the stack declares it, and adds what its platform needs to the stack.
func (f *file) declare(s *spec.Stack, name string, p *pool) spec.Pool {
	declared := p.Pool
	if p.Platform == spec.PlatformExisting {
		declared.Memory, declared.Disks = 0, nil
		declared.Machines = map[string]spec.ExistingMachine{}
		declared.Login = spec.Login{User: "root", PrivateKey: credentials.PrivateKey}
		for _, number := range p.numbers {
			declared.Machines[nameOf(name, number)] = spec.ExistingMachine{Address: addressOf(nameOf(name, number))}
		}
		return declared
	}
	declared.Count, declared.FirstAddress = slices.Max(p.numbers), addressOf(nameOf(name, 1))
	for number := 1; number < declared.Count; number++ {
		if !slices.Contains(p.numbers, number) {
			declared.Skip = append(declared.Skip, number)
		}
	}
	if p.Platform == spec.PlatformLibvirt {
		s.Libvirt, declared.Template = map[string]spec.Libvirt{}, "ubuntu"
		for _, host := range hostsOf[p.Platform] {
			s.Libvirt[host] = spec.Libvirt{
				SSH: &spec.SSHHost{Address: host + ".invalid", User: "root", Password: "unused", HostKey: publicKey},
			}
		}
		return declared
	}
	s.Proxmox = spec.Proxmox{Hosts: hostsOf[p.Platform], Datastore: "local-lvm", Maintenance: f.maintenance}
	declared.FirstVMID = vmIDOf(nameOf(name, 1))
	s.Templates["built"], declared.Template = spec.Template{ExistingVMID: 9000}, "built"
	return declared
}
