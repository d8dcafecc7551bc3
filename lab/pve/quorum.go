package pve

import (
	"cmp"
	"net/http"
	"path"
)

// SetIsolated cuts a host off from corosync's network, or joins it again. Its API and its guests keep running.
func (s *Simulator) SetIsolated(name string, isolated bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, err := s.findHost(name)
	if err == nil {
		h.isolated = isolated
	}
	return err
}

// sees says whether corosync on a host has the other as a member.
func (h *host) sees(other *host) bool {
	return !other.offline && (h == other || !h.isolated && !other.isolated)
}

func (c *call) quorate() bool {
	members := 0
	for _, other := range c.hosts {
		members += bit(c.host.sees(other))
	}
	return 2*members > len(c.hosts)
}

func (c *call) checkQuorum() error { return failIf(!c.quorate(), "cluster not ready - no quorum?") }

// checkWritable refuses what needs /etc/pve, which is read-only without quorum. Stopping a VM does not need it, and
// destroyVM finds out only after it has erased the disks.
func (c *call) checkWritable(r route) error {
	method, action := r.pattern[:len(http.MethodGet)], path.Base(r.pattern)
	switch {
	case c.quorate() || method == http.MethodGet || listed("stop shutdown ticket ping", action),
		r.pattern == "DELETE "+vmPath:
		return nil
	case action == "config":
		return c.readOnlyError()
	}
	return c.checkQuorum()
}

func (c *call) readOnlyError() error {
	return fail("unable to open file '/etc/pve/nodes/%s/qemu-server/%s.conf.tmp.1000' - Permission denied",
		c.host.Name, c.params["vmid"])
}

// migrationPreconditions has none of the real reply's details.
func (c *call) migrationPreconditions() (any, error) {
	v, err := c.loadChecked(c.checkUnlocked)
	if err := cmp.Or(c.checkQuorum(), err); err != nil {
		return nil, err
	}
	return object{"running": bit(c.running(v)), "local_disks": []object{}, "local_resources": []string{}}, nil
}
