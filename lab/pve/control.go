package pve

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Do makes a request as root@pam, as an administrator would by hand, and waits for its task. The request is not
// logged, is not hit by faults and never counts as a violation. For a PCI mapping, give one entry per line in
// the parameter "map".
func (s *Simulator) Do(method, path string, params Params) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &call{Simulator: s, user: root, host: s.hosts[0], params: params}
	r, err := c.resolve(method, path)
	if err != nil {
		return nil, err
	}
	data, err := c.run(r)
	if t, ok := data.(*task); ok && err == nil {
		return t.upid(), t.wait()
	}
	return data, err
}

// SetOnline powers a host on or off. A host that is off drops connections, its tasks and guests end, and other
// hosts answer requests for it with status 595. When it is powered on, it starts the VMs that have onboot set
// before SetOnline returns.
func (s *Simulator) SetOnline(name string, online bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, err := s.findHost(name)
	if err != nil || h.offline != online {
		return err
	}
	h.offline = !online
	for _, t := range s.tasks {
		if t.host == h && t.running() {
			t.cancel()
			_ = t.wait() // it was interrupted
		}
	}
	var errs []error
	for _, v := range s.sortedVMs() {
		switch {
		case v.host != h:
		case !online:
			errs = append(errs, s.powerOff(v))
		case v.config.flag("onboot") && !v.isTemplate():
			errs = append(errs, s.startAsRoot(v).wait())
		}
	}
	return errors.Join(errs...)
}

// SetContent sets the content types of a storage.
func (s *Simulator) SetContent(storage string, content ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	st, err := s.findStorage(storage)
	if err == nil {
		st.content = content
	}
	return err
}

// PutFile stores a file as an administrator's upload would. Its content is iso or import.
func (s *Simulator) PutFile(host, storage, content, name string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, err := s.findHost(host)
	if err != nil {
		return err
	}
	file, err := s.newFile(h, storage, content, name)
	if err == nil {
		s.store(file, slices.Clone(data))
	}
	return err
}

// VM is the state of a VM at one moment.
type VM struct {
	ID   int
	Host string
	Pool string
	// Status is running, stopped or, on an offline host, unknown.
	Status string
	// Config is in effect. Pending waits for the VM to stop, with an empty value for a deletion.
	Config, Pending map[string]string
	// Starts counts how often the VM was powered on, reboots included.
	Starts int
	// BootDisk identifies the contents of the first disk in the boot order. It stays the same if the volume is renamed.
	BootDisk string `json:"-"`
	// FirewallRules and ACL are lost when the VM is deleted. ACL lists who has a role on the VM itself.
	FirewallRules []Params `json:",omitempty"`
	ACL           []string `json:",omitempty"`
}

// VM returns the VM with that ID, on whichever host it is.
func (s *Simulator) VM(id int) (VM, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, ok := s.vms[id]
	if !ok {
		return VM{}, false
	}
	state := VM{
		ID: id, Host: v.host.Name, Pool: v.pool, Status: s.status(v), Config: maps.Clone(v.config),
		Pending: maps.Clone(v.pending),
		Starts:  v.starts, FirewallRules: slices.Clone(v.rules),
	}
	if disks := s.bootVolumes(v); len(disks) > 0 {
		state.BootDisk = disks[0].disk
	}
	for _, g := range s.access.grants {
		if g.path == v.aclPath() {
			state.ACL = append(state.ACL, g.who+" "+g.role)
		}
	}
	return state, true
}

// AddFirewallRule gives a VM a rule, as its administrator would. No traffic is filtered.
func (s *Simulator) AddFirewallRule(id int, rule Params) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	v, ok := s.vms[id]
	if ok {
		v.rules = append(v.rules, maps.Clone(rule))
	}
	return failIf(!ok, "could not find VM %d", id)
}

// Snapshot has a line for each VM, volume and pool. Compare two of them to see whether any of those changed.
type Snapshot string

// Snapshot describes what the cluster holds.
func (s *Simulator) Snapshot() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for _, v := range s.vms {
		lines = append(lines,
			fmt.Sprintf("vm %d on %s, %s, pool %q: %q, pending %q\n", v.id, v.host.Name, s.status(v),
				v.pool, v.config, v.pending))
	}
	for _, v := range s.volumes {
		where := v.host.Name
		if v.storage.shared {
			where = "every host"
		}
		lines = append(lines, fmt.Sprintf("volume %s on %s, %s\n", v.id(), where, formatSize(v.size)))
	}
	for name := range s.pools {
		lines = append(lines, "pool "+name+"\n")
	}
	slices.Sort(lines)
	return Snapshot(strings.Join(lines, ""))
}

// Requests returns every request so far.
func (s *Simulator) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Violations describes each request that did not fit the schema, or had no endpoint here.
func (s *Simulator) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}
