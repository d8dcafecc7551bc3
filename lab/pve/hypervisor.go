package pve

import (
	"context"
	"errors"
	"net/netip"
)

// Hypervisor holds the contents of disks and runs guests for the simulator. Disks are known by
// opaque IDs, so that Proxmox can rename and move volumes freely. It must be safe for concurrent use.
type Hypervisor interface {
	// ImportDisk makes a disk from the bytes of a downloaded cloud image.
	ImportDisk(image []byte) (disk string, err error)
	// BlankDisk makes a data disk of zeros, whose size is set when a guest gets it.
	BlankDisk() (disk string, err error)
	CloneDisk(source string) (disk string, err error)
	DeleteDisk(disk string) error

	// Start powers a guest on, and returns without waiting for it to boot.
	Start(boot Boot) error
	// SetDataDisks plugs, unplugs and grows the data disks of a running guest.
	SetDataDisks(vmid int, disks []DataDisk) error
	// Shutdown asks a guest to power off and waits until it has.
	Shutdown(ctx context.Context, vmid int) error
	// Stop kills a guest at once, like a power cut.
	Stop(vmid int) error
	// Running reports whether a guest is powered on. A guest can also power itself off.
	Running(vmid int) bool

	// AgentReadFile and AgentInterfaces return ErrNoAgent while no guest agent runs in the guest.
	AgentReadFile(vmid int, path string) ([]byte, error)
	AgentInterfaces(vmid int) ([]Interface, error)
}

// ErrNoAgent is what Proxmox says of a guest whose agent does not answer.
var ErrNoAgent = errors.New("QEMU guest agent is not running")

// Boot is the hardware that a guest is started with.
type Boot struct {
	VMID      int
	Disk      string
	DataDisks []DataDisk
	NICs      []NIC
	// Agent says whether the guest has the channel that a guest agent needs.
	Agent bool
	// Seed holds the NoCloud files by name: user-data, meta-data and network-config.
	Seed map[string]string
}

// DataDisk is a disk that a guest sees as a block device.
type DataDisk struct {
	Disk string
	Size int64
	// ID is its name in /dev/disk/by-id, if it has one.
	ID string
}

// NIC is a network device, plugged into a bridge.
type NIC struct {
	MAC    string
	Bridge string
	VLAN   int
}

// Interface is a network interface as the guest agent reports it.
type Interface struct {
	Name      string
	MAC       string
	Addresses []netip.Prefix
}
