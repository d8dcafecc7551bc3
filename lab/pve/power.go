package pve

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"
)

func (c *call) startVM() (any, error) { return c.forkStart(), nil }

func (c *call) forkStart() *task {
	check := func(v *vm) error {
		return cmp.Or(failIf(v.isTemplate(), "you can't start a vm if it's a template"),
			c.checkUnlocked(v), failIf(c.running(v), "VM %d already running", v.id))
	}
	return c.forkVM("qmstart", check, c.powerOn)
}

// startAsRoot starts a VM on the host's own initiative, such as after a reboot.
func (s *Simulator) startAsRoot(v *vm) *task {
	return (&call{Simulator: s, user: root, host: v.host, params: Params{"vmid": strconv.Itoa(v.id)}}).forkStart()
}

func (s *Simulator) powerOn(t *task, v *vm) error {
	// The guest may have powered itself off without the simulator noticing.
	if err := cmp.Or(s.powerOff(v), s.applyPending(v), checkStartable(v)); err != nil {
		return err
	}
	boot := Boot{VMID: v.id, Agent: v.hasAgent()}
	for _, key := range v.config.keys() {
		if family(key) == "net" {
			nic := parseNIC(v.config[key])
			if nic.has("bridge") && !slices.Contains(bridges, nic["bridge"]) {
				t.printf("bridge '%s' does not exist", nic["bridge"])
				return fail("start failed: QEMU exited with code 1")
			}
			boot.NICs = append(boot.NICs, NIC{MAC: nic["macaddr"], Bridge: nic["bridge"], VLAN: nic.number("tag", 0)})
		} else if d := parseDrive(v.config[key]); isDrive(key) && !listed("none cdrom", d.file) &&
			s.volumeOn(v.host, d.file) == nil {
			return fail("volume '%s' does not exist", d.file)
		}
	}
	var err error
	boot.Seed, err = s.seed(v)
	if err != nil {
		return err
	}
	if v.config["bios"] == "ovmf" && !v.config.has("efidisk0") {
		t.warn("no efidisk configured! Using temporary efivars disk.")
	}
	v.pci, err = s.choosePCI(v)
	if err != nil {
		return err
	}
	v.systemDisk, err = s.startGuest(v, boot)
	if err != nil {
		v.pci = nil
		return fail("start failed: %v", err)
	}
	v.started = time.Now()
	v.starts++
	return nil
}

// startGuest boots the first disk that holds a system, and returns it. There may be none.
func (s *Simulator) startGuest(v *vm, boot Boot) (disk string, err error) {
	volumes := s.bootVolumes(v)
	first := slices.IndexFunc(volumes, func(vol *volume) bool { return vol.bootable })
	if first < 0 {
		return "", nil
	}
	boot.Disk, v.plugged = volumes[first].disk, nil
	boot.DataDisks, err = s.dataDisks(v, boot.Disk)
	if err == nil {
		s.unlocked(func() { err = s.cfg.Hypervisor.Start(boot) })
	}
	return boot.Disk, err
}

func (s *Simulator) powerOff(v *vm) (err error) {
	if !v.started.IsZero() && v.hasGuest() {
		s.unlocked(func() { err = s.cfg.Hypervisor.Stop(v.id) })
	}
	if err == nil {
		v.started, v.pci = time.Time{}, nil
	}
	return err
}

func (s *Simulator) stop(_ *task, v *vm) error {
	if err := s.powerOff(v); err != nil {
		return err
	}
	return s.applyPending(v)
}

// checkStoppable lets a stop of a stopped VM succeed, even a locked one.
func (c *call) checkStoppable(v *vm) error {
	if !c.running(v) {
		return nil
	}
	return c.checkUnlocked(v)
}

func (c *call) stopVM() (any, error) {
	if c.params.flag("overrule-shutdown") {
		for _, t := range c.tasks {
			if t.kind == "qmshutdown" && t.id == c.params["vmid"] && c.needOnTask(t, "Sys.Modify") == nil {
				t.cancel()
			}
		}
	}
	return c.forkVM("qmstop", c.checkStoppable, c.stop), nil
}

func (c *call) shutdownVM() (any, error) {
	return c.forkVM("qmshutdown", c.checkStoppable, c.shutdown), nil
}

func (c *call) shutdown(t *task, v *vm) error {
	if c.running(v) && v.hasGuest() {
		ctx, cancel := context.WithTimeout(t.ctx, time.Duration(c.params.number("timeout", 60))*time.Second)
		defer cancel()
		var err error
		c.unlocked(func() { err = c.cfg.Hypervisor.Shutdown(ctx, v.id) })
		switch {
		case t.ctx.Err() != nil:
			return errInterrupted
		case err != nil && !c.params.flag("forceStop"):
			t.printf("%v", err)
			return fail("VM quit/powerdown failed - got timeout")
		}
	}
	return c.stop(t, v)
}

// rebootVM's task ends when the guest is off. The start that follows is a task of its own.
func (c *call) rebootVM() (any, error) {
	if _, err := c.loadChecked(func(v *vm) error {
		return failIf(!c.running(v), "VM %d not running", v.id)
	}); err != nil {
		return nil, err
	}
	return c.forkVM("qmreboot", c.checkStoppable, func(t *task, v *vm) error {
		if !c.running(v) {
			return nil
		}
		err := c.shutdown(t, v)
		if err == nil {
			c.startAsRoot(v)
		}
		return err
	}), nil
}
