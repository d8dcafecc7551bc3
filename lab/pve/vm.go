package pve

import (
	"cmp"
	"context"
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

type vm struct {
	id      int
	host    *host
	pool    string
	config  Params
	created time.Time
	// pending changes wait for the VM to stop. An empty value deletes its option.
	pending Params
	// started is zero once the VM is known to be off.
	started time.Time
	// systemDisk is the Hypervisor's disk that the VM last booted from.
	systemDisk string
	// plugged are the data disks that its guest has, by drive.
	plugged map[string]DataDisk
	// pci holds the addresses of the host's devices that it was last started with.
	pci    []string
	starts int
	// rules are the VM's firewall rules. Proxmox keeps them in a file beside the config.
	rules     []Params
	snapshots []*snapshot
}

// How long Proxmox waits for the lock on a VM's config file.
const (
	lockWait      = 10 * time.Second
	cloneLockWait = time.Second
)

func (s *Simulator) addVM(id int, h *host, config Params) *vm {
	s.vms[id] = &vm{id: id, host: h, config: config, pending: Params{}, created: time.Now()}
	return s.vms[id]
}

func (s *Simulator) sortedVMs() []*vm {
	return slices.SortedFunc(maps.Values(s.vms), func(a, b *vm) int { return a.id - b.id })
}

// loadVM finds a VM only on the host that was asked for it.
func (c *call) loadVM() (*vm, error) {
	v := c.vms[c.params.number("vmid", 0)]
	if v == nil || v.host != c.host {
		return nil, fail("Configuration file 'nodes/%s/qemu-server/%s.conf' does not exist",
			c.host.Name, c.params["vmid"])
	}
	return v, nil
}

// loadChecked is loadVM for a call that has preconditions.
func (c *call) loadChecked(check func(*vm) error) (*vm, error) {
	v, err := c.loadVM()
	if err != nil {
		return nil, err
	}
	return v, check(v)
}

// checkUnlocked looks at the lock that is written in the config, which fails a call at once.
func (c *call) checkUnlocked(v *vm) error {
	return failIf(v.config.has("lock") && !c.params.flag("skiplock"), "VM is locked (%s)", v.config["lock"])
}

func (c *call) checkDigest(v *vm) error {
	return failIf(cmp.Or(c.params["digest"], v.digest()) != v.digest(),
		"checksum mismatch (file change by other user?)")
}

func (v *vm) checkProtection(action string) error {
	return failIf(v.config.flag("protection"), "%s - protection mode enabled", action)
}

// withFileLock calls run while it holds the lock on a VM's config file. Other callers wait for that lock.
func (s *Simulator) withFileLock(
	ctx context.Context, vmid int, shared bool, wait time.Duration, run func() error,
) error {
	for deadline := time.Now().Add(wait); s.fileLocks[vmid] < 0 || s.fileLocks[vmid] > 0 && !shared; {
		if time.Now().After(deadline) {
			return fail("can't lock file '/var/lock/qemu-server/lock-%d.conf' - got timeout", vmid)
		}
		if err := s.sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	holder := -1
	if shared {
		holder = 1
	}
	s.fileLocks[vmid] += holder
	defer func() { s.fileLocks[vmid] -= holder }()
	return run()
}

// withVM runs on the call's VM under its file lock, once it has passed the check.
func (c *call) withVM(ctx context.Context, check, run func(*vm) error) error {
	return c.withFileLock(ctx, c.params.number("vmid", 0), false, lockWait, func() error {
		v, err := c.loadChecked(check)
		if err != nil {
			return err
		}
		return run(v)
	})
}

// forkVM starts a task that locks the call's VM, checks it, works, and then takes effect.
func (c *call) forkVM(kind string, check func(*vm) error, effect func(*task, *vm) error) *task {
	return c.fork(kind, c.params["vmid"], func(t *task) error {
		return c.withVM(t.ctx, check, func(v *vm) error {
			if err := t.work(); err != nil {
				return err
			}
			return effect(t, v)
		})
	})
}

// checkAndForkVM makes the check before the task as well, so that the request itself fails.
func (c *call) checkAndForkVM(kind string, check func(*vm) error, effect func(*task, *vm) error) (any, error) {
	if _, err := c.loadChecked(check); err != nil {
		return nil, err
	}
	return c.forkVM(kind, check, effect), nil
}

func (v *vm) digest() string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, v.config, v.pending)))
}

func (v *vm) aclPath() string { return "/vms/" + strconv.Itoa(v.id) }

func (v *vm) isTemplate() bool { return v.config.flag("template") }

// hasGuest is false for a VM that was started with nothing to boot.
func (v *vm) hasGuest() bool { return v.systemDisk != "" }

func (v *vm) hasAgent() bool { return parseProperties(v.config["agent"], "enabled").flag("enabled") }

// latest is the config with the pending changes made.
func (v *vm) latest() Params {
	config := maps.Clone(v.config)
	maps.Copy(config, v.pending)
	maps.DeleteFunc(config, func(_, value string) bool { return value == "" })
	return config
}

func memoryMiB(config Params) int {
	return parseProperties(config["memory"], "current").number("current", 512)
}

func (s *Simulator) running(v *vm) bool {
	return !v.started.IsZero() && (!v.hasGuest() || s.cfg.Hypervisor.Running(v.id))
}

func (s *Simulator) status(v *vm) string {
	switch {
	case v.host.offline:
		return "unknown"
	case s.running(v):
		return "running"
	}
	return "stopped"
}

// outline is what the cluster knows of a VM without hearing from its host.
func (v *vm) outline() object {
	o := object{"vmid": v.id, "status": "unknown"}
	for _, key := range []string{"lock", "tags"} {
		if v.config.has(key) {
			o[key] = v.config[key]
		}
	}
	return o
}

func (s *Simulator) describeVM(v *vm) object {
	o := v.outline()
	o["status"], o["name"] = s.status(v), cmp.Or(v.config["name"], fmt.Sprint("VM ", v.id))
	o["maxmem"], o["maxdisk"], o["uptime"] = int64(memoryMiB(v.config))*mib, 0, 0
	if disks := s.bootVolumes(v); len(disks) > 0 {
		o["maxdisk"] = disks[0].size
	}
	if o["status"] == "running" {
		o["uptime"] = int(time.Since(v.started).Seconds())
	}
	if v.isTemplate() {
		o["template"] = 1
	}
	return o
}

func (v *vm) cpus() int { return v.config.number("cores", 1) * v.config.number("sockets", 1) }

func (c *call) listVMs() (any, error) {
	list := []object{}
	for _, v := range c.sortedVMs() {
		if v.host == c.host && c.may(v.aclPath(), "VM.Audit") {
			o := c.describeVM(v)
			o["cpus"] = v.cpus()
			list = append(list, o)
		}
	}
	return list, nil
}

// listContainers returns an empty list. Only /cluster/resources lists the containers that a test adds.
func (c *call) listContainers() (any, error) { return []object{}, nil }

func (c *call) vmStatus() (any, error) {
	v, err := c.loadVM()
	if err != nil {
		return nil, err
	}
	o := c.describeVM(v)
	o["cpus"], o["qmpstatus"], o["ha"] = v.cpus(), o["status"], object{"managed": 0}
	if v.hasAgent() {
		o["agent"] = 1
	}
	return o, nil
}
