package virsh

import (
	"errors"
	"fmt"
	"net"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Spec is a domain as it should be.
type Spec struct {
	OwnerRef OwnerRef
	// Pool holds the boot disk, the seed and Base.
	Pool string
	// Base is a volume from CacheImage. It is needed only to create the boot disk.
	Base string
	// DiskGeneration numbers the boot disk: a new number is a new disk.
	DiskGeneration int
	// Replace allows erasing a boot disk of another disk generation.
	Replace bool
	// Record is kept in the domain's metadata, and so changes together with its boot disk.
	Record string

	// Hardware's NICs become eth0, eth1 and so on. Each is on either a bridge or a libvirt network,
	// and one without an Address uses DHCP.
	state.Hardware
	DataDisks []Disk
	Autostart bool

	User, AuthorizedKey string
	// The host key is Ed25519, in OpenSSH's formats.
	HostPrivateKey, HostPublicKey string
}

// Disk is a data disk, which the guest sees at /dev/disk/by-id/virtio-<Serial>.
type Disk struct {
	// Pool defaults to the boot disk's.
	Serial, Pool string
	GiB          int
}

// maxSerial is the length at which virtio cuts off a serial.
const maxSerial = 20

func (s Spec) check() error {
	errs := []error{s.OwnerRef.check()}
	if s.Cores < 1 || s.Memory < 1 || s.Disk < 1 {
		errs = append(errs, errors.New("cores, memory and disk must be above zero"))
	}
	if s.User == "" || s.AuthorizedKey == "" || s.HostPrivateKey == "" || s.HostPublicKey == "" {
		errs = append(errs, errors.New("a user, an authorized key and a host key are required"))
	}
	for i, nic := range s.NICs {
		if mac, err := net.ParseMAC(nic.MAC); err != nil || len(mac) != 6 || len(nic.MAC) != 17 || nic.MAC[2] != ':' {
			errs = append(errs, fmt.Errorf("eth%d: %q is not a MAC address such as 52:54:00:12:34:56", i, nic.MAC))
		}
		if (nic.Bridge == "") == (nic.Network == "") {
			errs = append(errs, fmt.Errorf("eth%d needs either a bridge or a libvirt network", i))
		}
	}
	seen := map[string]bool{}
	for _, disk := range s.DataDisks {
		errs = append(errs, checkWord("the disk serial", disk.Serial))
		if len(disk.Serial) > maxSerial || seen[disk.Serial] || disk.GiB < 1 {
			errs = append(errs, fmt.Errorf("disk %s needs a size, and a serial of its own with at most %d characters",
				disk.Serial, maxSerial))
		}
		seen[disk.Serial] = true
	}
	return errors.Join(errs...)
}
