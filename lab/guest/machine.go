package guest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

//go:embed boot.sh
var bootScript string

const (
	// exitReboot is how systemd-nspawn exits when its guest reboots.
	exitReboot = 133
	// signalPowerOff is SIGRTMIN+4, on which systemd powers off.
	signalPowerOff = syscall.Signal(38)
)

// machine is a guest from power-on to power-off, through any number of reboots.
type machine struct {
	*Hypervisor
	boot     pve.Boot
	dir      string
	drives   drives
	nspawn   atomic.Int64 // the process ID of systemd-nspawn, or 0
	pullPlug context.CancelFunc
	off      chan struct{}
}

func (h *Hypervisor) powerOn(boot pve.Boot) (*machine, error) {
	m := &machine{Hypervisor: h, boot: boot, dir: h.path("machines", strconv.Itoa(boot.VMID)), off: make(chan struct{})}
	seed := filepath.Join(m.dir, "cidata")
	if err := errors.Join(os.RemoveAll(m.dir), os.MkdirAll(seed, 0o700),
		os.Mkdir(filepath.Join(m.dir, "drives"), 0o700)); err != nil {
		return nil, err
	}
	for name, content := range boot.Seed {
		if err := os.WriteFile(filepath.Join(seed, name), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	console, err := os.Create(filepath.Join(m.dir, "console"))
	if err != nil {
		return nil, err
	}
	m.drives.loops = map[string]*loop{}
	if err := m.plug(boot.DataDisks); err != nil {
		return nil, errors.Join(err, m.drives.release(), console.Close())
	}

	ctx, cancel := context.WithCancel(context.Background())
	m.pullPlug = cancel
	go func() {
		defer close(m.off)
		defer console.Close()
		// The parent-death signal fires when the starting thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := m.run(ctx, console)
		for rebooted(err) {
			err = m.run(ctx, console)
		}
		if err != nil && ctx.Err() == nil {
			text := h.Console(boot.VMID)
			fmt.Fprintf(h.config.Log, "lab: VM %d crashed: %v\n%s\n", boot.VMID, err, text[max(0, len(text)-1000):])
		}
		if err := m.drives.release(); err != nil {
			fmt.Fprintf(h.config.Log, "lab: releasing the disks of VM %d: %v\n", boot.VMID, err)
		}
	}()
	return m, nil
}

func rebooted(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == exitReboot
}

// run takes the guest through one boot.
func (m *machine) run(ctx context.Context, console *os.File) error {
	group := m.cgroup.child(strconv.Itoa(m.boot.VMID))
	defer group.remove() //nolint:errcheck // Close tries again, and reports.
	if err := group.create(); err != nil {
		return err
	}

	var nics, unplug strings.Builder
	for i, nic := range m.boot.NICs {
		// As on Proxmox, each VLAN of a bridge is a bridge of its own.
		bridge := nic.Bridge
		if nic.VLAN != 0 {
			bridge += fmt.Sprintf("v%d", nic.VLAN)
		}
		port := fmt.Sprintf("tap%di%d", m.boot.VMID, i)
		fmt.Fprintf(&nics, "%s %s ens%d %s\n", bridge, port, 18+i, nic.MAC)
		fmt.Fprintf(&unplug, "link delete %s\n", port)
	}
	// The kernel may keep a dead guest's interfaces for minutes, so delete them. Some may be gone already.
	disconnect := func() { _ = m.config.Network.ip(unplug.String()) }
	defer disconnect()

	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", bootScript, "boot.sh"}, group...)...)
	cmd.Dir = m.dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"vmid=" + strconv.Itoa(m.boot.VMID),
		"layers=" + m.path("layer") + ":" + m.config.Image,
		"disk=" + m.disk(m.boot.Disk),
		"programs=" + m.config.Programs,
		"agent=" + strconv.FormatBool(m.boot.Agent),
		"nics=" + nics.String(),
	}
	cmd.ExtraFiles = []*os.File{m.config.Network.namespace}
	cmd.Stdout, cmd.Stderr = console, console
	// nspawn is the first process of these namespaces, so all their processes and mounts end when it does.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWPID | syscall.CLONE_NEWNET,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
		Setsid:       true,
	}
	cmd.Cancel = func() error {
		disconnect() // Do this first: a machine that loses power does not close its connections.
		return cmd.Process.Kill()
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	m.nspawn.Store(int64(cmd.Process.Pid))
	defer m.nspawn.Store(0)
	return cmd.Wait()
}

func (m *machine) running() bool {
	select {
	case <-m.off:
		return false
	default:
		return true
	}
}

func (m *machine) stop() {
	m.pullPlug()
	<-m.off
}

func (m *machine) pressPowerButton() {
	if pid := m.initPID(); pid != 0 {
		_ = syscall.Kill(pid, signalPowerOff) // it may just have exited
	}
}

// initPID returns the host's process ID of the guest's systemd, or 0 while there is none.
func (m *machine) initPID() int {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%[1]d/task/%[1]d/children", m.nspawn.Load()))
	for child := range strings.FieldsSeq(string(children)) {
		if name, _ := os.ReadFile("/proc/" + child + "/comm"); string(name) == "systemd\n" {
			pid, _ := strconv.Atoi(child)
			return pid
		}
	}
	return 0
}
