package pve

import (
	"cmp"
	"path"
	"time"
)

// LockTimeout is what Proxmox says when tasks contend for a storage.
const LockTimeout = "can't lock file '/var/lock/pve-manager/pve-storage-local-lvm' - got timeout"

// Fault makes the next requests that match it slow, or fail, or both.
type Fault struct {
	// Method is the HTTP method to match. If it is empty, every method matches.
	Method string
	// Path is a pattern for path.Match, such as /nodes/*/qemu/*/clone.
	Path string
	// Count is how many requests the fault hits. It defaults to one.
	Count int
	// InTask lets the request succeed, and hits the task that it starts, while the task holds its locks.
	InTask bool
	Delay  time.Duration
	// Error is the text to fail with, if any.
	Error string
}

// Inject adds a fault, and returns a function that reports how many requests it has hit.
func (s *Simulator) Inject(f Fault) (hits func() int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.Count = cmp.Or(f.Count, 1)
	count := f.Count
	s.faults = append(s.faults, &f)
	return func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return count - f.Count
	}
}

func (f Fault) err() error { return failIf(f.Error != "", "%s", f.Error) }

// applyFault applies the first matching fault that is not used up.
func (c *call) applyFault(method, requestPath string) error {
	for _, f := range c.faults {
		if ok, _ := path.Match(f.Path, requestPath); !ok || f.Count <= 0 || cmp.Or(f.Method, method) != method {
			continue
		}
		f.Count--
		if f.InTask {
			c.fault = *f
			return nil
		}
		return cmp.Or(c.sleep(c.ctx, f.Delay), f.err())
	}
	return nil
}
