package guest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// Command prepares a program to run as root inside a guest, without SSH. The guest must be running.
func (h *Hypervisor) Command(ctx context.Context, vmid int, name string, args ...string) *exec.Cmd {
	pid := 0
	if m := h.machine(vmid); m != nil {
		pid = m.initPID()
	}
	enter := []string{"--target", strconv.Itoa(pid), "--mount", "--uts", "--ipc", "--net", "--pid", "--", name}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
	cmd.Env = []string{"HOME=/root", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/opt/lab/bin"}
	cmd.WaitDelay = time.Second
	if pid == 0 {
		cmd.Err = fmt.Errorf("VM %d is not running", vmid)
	}
	return cmd
}

// Shell runs a script as root inside a guest, and returns its output without surrounding space.
func (h *Hypervisor) Shell(ctx context.Context, vmid int, script string) (string, error) {
	out, err := output(h.Command(ctx, vmid, "sh", "-ec", script))
	if err != nil {
		err = fmt.Errorf("in VM %d, %s: %w", vmid, script, err)
	}
	return strings.TrimSpace(string(out)), err
}

// BootID returns an ID that changes whenever the guest boots.
func (h *Hypervisor) BootID(ctx context.Context, vmid int) (string, error) {
	return h.Shell(ctx, vmid, "cat /proc/sys/kernel/random/boot_id")
}

// DropSSH cuts a guest's SSH connections by killing their sshd processes. New ones are accepted.
func (h *Hypervisor) DropSSH(ctx context.Context, vmid int) error {
	_, err := h.Shell(ctx, vmid, `
		for pid in $(ss -Htnp state established | grep -oP '"sshd",pid=\K\d+'); do
			kill -KILL "$pid" || true
		done`)
	return err
}

// Console returns what a guest has printed since it was powered on.
func (h *Hypervisor) Console(vmid int) string {
	text, _ := os.ReadFile(filepath.Join(h.path("machines", strconv.Itoa(vmid)), "console"))
	return string(text)
}

// AgentReadFile reads a file through the guest agent.
func (h *Hypervisor) AgentReadFile(vmid int, path string) ([]byte, error) {
	return h.askAgent(vmid, "cat", "--", path)
}

// AgentInterfaces lists a guest's network interfaces through the guest agent.
func (h *Hypervisor) AgentInterfaces(vmid int) ([]pve.Interface, error) {
	out, err := h.askAgent(vmid, "ip", "-json", "address")
	if err != nil {
		return nil, err
	}
	var links []struct {
		Name      string `json:"ifname"`
		MAC       string `json:"address"`
		Addresses []struct {
			Local netip.Addr `json:"local"`
			Bits  int        `json:"prefixlen"`
		} `json:"addr_info"`
	}
	if err := json.Unmarshal(out, &links); err != nil {
		return nil, fmt.Errorf("reading the interfaces of VM %d: %w", vmid, err)
	}
	interfaces := make([]pve.Interface, len(links))
	for i, link := range links {
		interfaces[i] = pve.Interface{Name: link.Name, MAC: link.MAC}
		for _, address := range link.Addresses {
			interfaces[i].Addresses = append(interfaces[i].Addresses, netip.PrefixFrom(address.Local, address.Bits))
		}
	}
	return interfaces, nil
}

// askAgent does the work of the guest agent. It fails unless the agent's service runs and has its channel.
func (h *Hypervisor) askAgent(vmid int, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if m := h.machine(vmid); m == nil || !m.boot.Agent {
		return nil, pve.ErrNoAgent
	}
	if h.Command(ctx, vmid, "systemctl", "is-active", "--quiet", "qemu-guest-agent").Run() != nil {
		return nil, pve.ErrNoAgent
	}
	return output(h.Command(ctx, vmid, name, args...))
}
