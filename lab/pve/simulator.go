// Package pve simulates the HTTPS API of a Proxmox VE cluster: hosts, storages, VMs, tasks, locks
// and privileges. Its rules and error texts are those of Proxmox's own source. What runs inside a
// VM is left to a [Hypervisor].
package pve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// Version is a release of Proxmox VE.
type Version string

// The releases that can be simulated.
const (
	V8 Version = "8.4"
	V9 Version = "9.1"
)

// Host is a member of the cluster.
type Host struct {
	Name    string
	Address netip.Addr
}

// Config describes a cluster. Every field is optional.
type Config struct {
	// Version defaults to V9.
	Version Version
	// Hosts defaults to pve1, on loopback.
	Hosts []Host
	// Gateway is the hosts' router, with the prefix length of their network.
	Gateway netip.Prefix
	// Hypervisor defaults to a new Memory.
	Hypervisor Hypervisor
	// Client is how the hosts fetch URLs. Without one they reach nothing.
	Client *http.Client
	// RequestLog receives each Request as a line of JSON.
	RequestLog io.Writer
	// SchemaDir holds pve-8.4.json and pve-9.1.json, which every request must then fit.
	SchemaDir string
	// RootPassword lets root@pam log in.
	RootPassword string
	// Nameservers and SearchDomain are the hosts' own, which cloud-init falls back on.
	Nameservers  []string
	SearchDomain string
	// TaskTime is how long a task works. It defaults to 30 ms.
	TaskTime time.Duration
	// StatsDelay is how long cluster/resources lists a new VM with status unknown and no name.
	// On a real cluster that lasts until the next round of statistics, up to ten seconds later.
	StatsDelay time.Duration
}

// Simulator is a Proxmox VE cluster. It is safe for concurrent use.
type Simulator struct {
	cfg     Config
	schema  schema
	ca      *authority
	ctx     context.Context
	cancel  context.CancelFunc
	working sync.WaitGroup

	// mu guards all that follows. Requests and tasks hold it throughout, except within unlocked.
	mu         sync.Mutex
	access     *access
	hosts      []*host
	storages   []*storage
	volumes    []*volume
	vms        map[int]*vm
	fileLocks  map[int]int // by VMID: the number of readers, or -1 for a writer
	pools      Params      // comments, by name
	mappings   map[string]mapping
	containers []object
	// containerConfigs has the configuration of each of those, by VMID.
	containerConfigs map[int]object
	// allowedTags are the only tags that users may set, if there are any.
	allowedTags []string
	tasks       []*task
	faults      []*Fault
	requests    []Request
	violations  []string
	servers     []*http.Server
}

type host struct {
	Host
	offline bool
	// isolated says that corosync cannot reach the other hosts.
	isolated bool
}

// New makes a cluster with no VMs, and no user but root@pam.
func New(cfg Config) (*Simulator, error) {
	cfg.Version = cmp.Or(cfg.Version, V9)
	cfg.TaskTime = cmp.Or(cfg.TaskTime, 30*time.Millisecond)
	if cfg.Version != V8 && cfg.Version != V9 {
		return nil, fmt.Errorf("cannot simulate Proxmox VE %s: choose %s or %s", cfg.Version, V8, V9)
	}
	if len(cfg.Hosts) == 0 {
		cfg.Hosts = []Host{{Name: "pve1", Address: loopback}}
	}
	if cfg.Hypervisor == nil {
		cfg.Hypervisor = NewMemory()
	}
	s := &Simulator{
		cfg:       cfg,
		access:    newAccess(cfg.Version, cfg.RootPassword),
		storages:  defaultStorages(),
		vms:       map[int]*vm{},
		fileLocks: map[int]int{},
		pools:     Params{},
		mappings:  map[string]mapping{},
	}
	for _, h := range cfg.Hosts {
		h.Address = cmp.Or(h.Address, loopback)
		s.hosts = append(s.hosts, &host{Host: h})
	}
	var err error
	s.schema, err = loadSchema(cfg.SchemaDir, cfg.Version)
	if err != nil {
		return nil, err
	}
	s.ca, err = newAuthority()
	if err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// Close stops serving, interrupts the tasks and powers the guests off. Their disks stay.
func (s *Simulator) Close() error {
	var errs []error
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	for _, server := range s.servers {
		errs = append(errs, server.Close())
	}
	s.unlocked(s.working.Wait)
	for _, v := range s.sortedVMs() {
		errs = append(errs, s.powerOff(v))
	}
	return errors.Join(errs...)
}

// unlocked runs something slow while other requests and tasks go on.
func (s *Simulator) unlocked(slow func()) {
	s.mu.Unlock()
	defer s.mu.Lock()
	slow()
}

// sleep waits without holding s.mu.
func (s *Simulator) sleep(ctx context.Context, d time.Duration) (err error) {
	s.unlocked(func() {
		select {
		case <-time.After(d):
		case <-ctx.Done():
			err = errInterrupted
		}
	})
	return err
}

func (s *Simulator) findHost(name string) (*host, error) {
	for _, h := range s.hosts {
		if h.Name == name {
			return h, nil
		}
	}
	return nil, fail("no such cluster node '%s'", name)
}
