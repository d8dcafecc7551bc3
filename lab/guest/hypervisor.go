// Package guest runs the lab's virtual machines as system containers: systemd-nspawn on an overlay
// of a shared image. They share the host's kernel, and are no security boundary.
package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// Config configures a Hypervisor and its guests.
type Config struct {
	// Dir is an empty directory for disks and run-time files. It must not be on an overlay file system.
	Dir string
	// Name is the name of the guests' cgroup, unique on the host.
	Name string
	// Image is the root file system below every disk.
	Image string
	// Programs is the directory that guests see at /opt/lab/bin.
	Programs string
	// AptSource is the line of the guests' sources.list.
	AptSource string
	Network   *Network
	// Log receives a message for each guest that crashes.
	Log io.Writer
}

// Hypervisor implements pve.Hypervisor. Its guests die with this process.
type Hypervisor struct {
	config Config
	cgroup cgroup

	mu       sync.Mutex
	machines map[int]*machine
	closed   bool
}

var _ pve.Hypervisor = (*Hypervisor)(nil)

// cgroupsFile lists a hypervisor's cgroups. They are the only thing outside its directory that can outlive it.
const cgroupsFile = "cgroups"

// New makes a hypervisor with no disks. It needs root.
func New(config Config) (*Hypervisor, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	h := &Hypervisor{
		config:   config,
		cgroup:   hostCgroup(string(membership)).child(config.Name),
		machines: map[int]*machine{},
	}
	if len(h.cgroup) == 0 {
		return nil, fmt.Errorf("no cgroup file system is mounted at %s: guests need a writable one", cgroupRoot)
	}
	if err := writeLayer(h.path("layer"), config.AptSource); err != nil {
		return nil, err
	}
	if err := os.WriteFile(h.path(cgroupsFile), []byte(strings.Join(h.cgroup, "\n")), 0o644); err != nil {
		return nil, err
	}
	if err := errors.Join(h.cgroup.create(), h.cgroup.child("host").create()); err != nil {
		return nil, errors.Join(err, h.cgroup.remove())
	}
	return h, nil
}

// HostCommand prepares a program to run on the host, in the guests' network. It ends on Close or
// Sweep at the latest, and so does all that it starts.
func (h *Hypervisor) HostCommand(ctx context.Context, name string, args ...string) *exec.Cmd {
	join := []string{"-c", `echo 0 >"$0/cgroup.procs" && exec "$@"`, h.cgroup.child("host")[0], name}
	cmd := h.config.Network.command(ctx, "/bin/sh", append(join, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Close stops every guest. The caller must remove Config.Dir.
func (h *Hypervisor) Close() error {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	var stopping sync.WaitGroup
	for _, m := range h.machines {
		stopping.Go(m.stop)
	}
	stopping.Wait()
	return h.cgroup.remove()
}

// Sweep removes the cgroups of a hypervisor in dir whose process was killed.
func Sweep(dir string) error {
	recorded, err := os.ReadFile(filepath.Join(dir, cgroupsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, cgroup(strings.Split(string(recorded), "\n")).remove())
}

// Start powers a guest on, and returns without waiting for it to boot.
func (h *Hypervisor) Start(boot pve.Boot) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errors.New("the lab is closed")
	}
	if m := h.machines[boot.VMID]; m != nil && m.running() {
		return fmt.Errorf("VM %d is already running", boot.VMID)
	}
	if err := errors.Join(h.checkIdle(boot.Disk), h.checkDataDisks(nil, boot.DataDisks)); err != nil {
		return err
	}
	m, err := h.powerOn(boot)
	if err != nil {
		return fmt.Errorf("starting VM %d: %w", boot.VMID, err)
	}
	h.machines[boot.VMID] = m
	return nil
}

// Shutdown asks a guest to power off and waits until it has.
func (h *Hypervisor) Shutdown(ctx context.Context, vmid int) error {
	m := h.machine(vmid)
	if m == nil {
		return nil
	}
	for {
		// A guest that has only just started misses the request, so it is repeated.
		m.pressPowerButton()
		select {
		case <-m.off:
			return nil
		case <-ctx.Done():
			return fmt.Errorf("VM %d did not power off: %w", vmid, ctx.Err())
		case <-time.After(time.Second):
		}
	}
}

// Stop kills a guest at once, like a power cut.
func (h *Hypervisor) Stop(vmid int) error {
	if m := h.machine(vmid); m != nil {
		m.stop()
	}
	return nil
}

// Running reports whether a guest is powered on. A guest can also power itself off.
func (h *Hypervisor) Running(vmid int) bool {
	m := h.machine(vmid)
	return m != nil && m.running()
}

// machine returns the guest last started under vmid, or nil.
func (h *Hypervisor) machine(vmid int) *machine {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.machines[vmid]
}

func (h *Hypervisor) path(elements ...string) string {
	return filepath.Join(append([]string{h.config.Dir}, elements...)...)
}
