package lab

import (
	"context"
	"fmt"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/guest"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// Machine is a guest that Proxmox does not know of.
type Machine struct {
	// VMID names the guest in Lab.Guests. No VM of the simulator may have it.
	VMID int
	Name string
	// Address is an address of the lab's network, without a prefix length.
	Address string
	// AuthorizedKey, if set, logs in as ubuntu.
	AuthorizedKey string
}

// Boot starts a machine from a fresh cloud image, and waits for its first boot to finish. It returns
// the hardware, for starting it again.
func (l *Lab) Boot(ctx context.Context, m Machine) (pve.Boot, error) {
	disk, err := l.Guests.ImportDisk([]byte(guest.ImageMagic))
	if err != nil {
		return pve.Boot{}, err
	}
	mac := fmt.Sprintf("02:00:01:%02x:%02x:%02x", byte(m.VMID>>16), byte(m.VMID>>8), byte(m.VMID))
	userData := fmt.Sprintf("#cloud-config\nhostname: %s\nmanage_etc_hosts: true\n", m.Name)
	if m.AuthorizedKey != "" {
		userData += fmt.Sprintf("ssh_authorized_keys: [%q]\n", m.AuthorizedKey)
	}
	boot := pve.Boot{
		VMID: m.VMID, Disk: disk, Agent: true,
		NICs: []pve.NIC{{MAC: mac, Bridge: Bridge}},
		Seed: map[string]string{
			"meta-data":      "instance-id: " + disk + "\n",
			"user-data":      userData,
			"network-config": fmt.Sprintf(networkConfig, mac, m.Address, within(CIDR, Gateway).Bits(), Gateway),
		},
	}
	if err := l.Guests.Start(boot); err != nil {
		return boot, err
	}
	return boot, l.AwaitBoot(ctx, m.VMID)
}

const networkConfig = `version: 1
config:
  - type: physical
    name: eth0
    mac_address: "%s"
    subnets: [{type: static, address: %s/%d, gateway: %s}]
`

// AwaitBoot waits until cloud-init has finished in a guest's current boot.
func (l *Lab) AwaitBoot(ctx context.Context, vmid int) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for l.Guests.Command(ctx, vmid, "test", "-e", "/run/cloud-init/result.json").Run() != nil {
		if ctx.Err() != nil || !l.Guests.Running(vmid) {
			return fmt.Errorf("VM %d did not finish booting; its console shows:\n%s", vmid, l.Guests.Console(vmid))
		}
		time.Sleep(200 * time.Millisecond)
	}
	return nil
}
