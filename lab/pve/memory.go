package pve

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"regexp"
	"sync"
)

// Memory is a Hypervisor with no real guests, for tests that need no root. A guest is up as soon
// as it is started, with the static IPv4 addresses in its seed, and with an agent if it has the channel.
type Memory struct {
	mu     sync.Mutex
	made   int
	disks  map[string]bool
	guests map[int]Boot
	files  map[string][]byte
}

// NewMemory returns a Memory with no disks.
func NewMemory() *Memory {
	return &Memory{disks: map[string]bool{}, guests: map[int]Boot{}, files: map[string][]byte{}}
}

// Boot returns what a running guest was started with, and its data disks as they are now.
func (m *Memory) Boot(vmid int) (Boot, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	boot, ok := m.guests[vmid]
	return boot, ok
}

// PowerOff simulates a guest that powers itself off.
func (m *Memory) PowerOff(vmid int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.guests, vmid)
}

// Disks counts the disks that exist.
func (m *Memory) Disks() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.disks)
}

// SetFile puts a file in every guest, for its agent to read.
func (m *Memory) SetFile(path string, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[path] = data
}

// ImportDisk implements Hypervisor.
func (m *Memory) ImportDisk([]byte) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.newDisk(), nil
}

// BlankDisk implements Hypervisor.
func (m *Memory) BlankDisk() (string, error) { return m.ImportDisk(nil) }

// CloneDisk implements Hypervisor.
func (m *Memory) CloneDisk(source string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.checkDisk(source); err != nil {
		return "", err
	}
	return m.newDisk(), nil
}

// DeleteDisk implements Hypervisor.
func (m *Memory) DeleteDisk(disk string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer delete(m.disks, disk)
	return m.checkDisk(disk)
}

func (m *Memory) newDisk() string {
	m.made++
	disk := fmt.Sprint("disk-", m.made)
	m.disks[disk] = true
	return disk
}

func (m *Memory) checkDisk(disk string) error { return failIf(!m.disks[disk], "no disk %q", disk) }

// Start implements Hypervisor.
func (m *Memory) Start(boot Boot) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.run(boot)
}

// SetDataDisks implements Hypervisor.
func (m *Memory) SetDataDisks(vmid int, disks []DataDisk) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	boot, running := m.guests[vmid]
	if !running {
		return nil
	}
	boot.DataDisks = disks
	return m.run(boot)
}

func (m *Memory) run(boot Boot) error {
	err := m.checkDisk(boot.Disk)
	for _, disk := range boot.DataDisks {
		err = cmp.Or(err, m.checkDisk(disk.Disk))
	}
	if err == nil {
		m.guests[boot.VMID] = boot
	}
	return err
}

// Shutdown implements Hypervisor.
func (m *Memory) Shutdown(_ context.Context, vmid int) error { return m.Stop(vmid) }

// Stop implements Hypervisor.
func (m *Memory) Stop(vmid int) error {
	m.PowerOff(vmid)
	return nil
}

// Running implements Hypervisor.
func (m *Memory) Running(vmid int) bool {
	_, ok := m.Boot(vmid)
	return ok
}

// AgentReadFile implements Hypervisor.
func (m *Memory) AgentReadFile(vmid int, path string) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.guests[vmid].Agent {
		return nil, ErrNoAgent
	}
	data, ok := m.files[path]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return data, nil
}

var seededInterface = regexp.MustCompile(
	`name: (\w+)\s+mac_address: '(.+)'\s+subnets:(?:\s+- type: static\s+address: '(.+)'\s+netmask: '(.+)')?`)

// AgentInterfaces implements Hypervisor.
func (m *Memory) AgentInterfaces(vmid int) ([]Interface, error) {
	boot, _ := m.Boot(vmid)
	if !boot.Agent {
		return nil, ErrNoAgent
	}
	interfaces := []Interface{{"lo", "00:00:00:00:00:00", []netip.Prefix{netip.PrefixFrom(loopback, 8)}}}
	for _, found := range seededInterface.FindAllStringSubmatch(boot.Seed["network-config"], -1) {
		i := Interface{Name: found[1], MAC: found[2]}
		if addr, err := netip.ParseAddr(found[3]); err == nil {
			bits, _ := net.IPMask(net.ParseIP(found[4]).To4()).Size()
			i.Addresses = []netip.Prefix{netip.PrefixFrom(addr, bits)}
		}
		interfaces = append(interfaces, i)
	}
	return interfaces, nil
}
