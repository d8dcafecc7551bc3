package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gopkg.in/yaml.v3"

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
	// User can log in, and use sudo. The default is ubuntu.
	User string
	// AuthorizedKey and Password, if set, are the credentials of User.
	AuthorizedKey, Password string
	// SudoPassword makes sudo ask for Password.
	SudoPassword bool
	// Port is the port of sshd. The default is 22.
	Port int
	// MachineID is the content of /etc/machine-id. The default is a new one.
	MachineID string
	// RaspberryPi gives the guest Raspberry Pi OS's /etc/rpi-issue and /boot/firmware/cmdline.txt.
	// /proc/cgroups shows memory as disabled until it boots with cgroup_enable=memory on that line.
	RaspberryPi bool
	// Files are written, by path, before the first boot. They belong to root, and scripts become executable.
	Files map[string]string
}

// Boot starts a machine from a new cloud image, and waits for its first boot to finish. It returns the machine's
// hardware, which is needed to start it again.
func (l *Lab) Boot(ctx context.Context, m Machine) (pve.Boot, error) {
	userData, err := m.userData()
	if err != nil {
		return pve.Boot{}, err
	}
	disk, err := l.Guests.ImportDisk([]byte(guest.ImageMagic))
	if err != nil {
		return pve.Boot{}, err
	}
	if err := errors.Join(l.Guests.WriteFiles(disk, m.systemFiles()), l.Guests.WriteFiles(disk, m.Files)); err != nil {
		return pve.Boot{}, fmt.Errorf("machine %s: %w", m.Name, err)
	}
	mac := fmt.Sprintf("02:00:01:%02x:%02x:%02x", byte(m.VMID>>16), byte(m.VMID>>8), byte(m.VMID))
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

// BootAll boots machines in parallel.
func (l *Lab) BootAll(ctx context.Context, machines ...Machine) error {
	errs := make([]error, len(machines))
	var booting sync.WaitGroup
	for i, m := range machines {
		booting.Go(func() { _, errs[i] = l.Boot(ctx, m) })
	}
	booting.Wait()
	return errors.Join(errs...)
}

func (m Machine) userData() (string, error) {
	user := map[string]any{"name": cmp.Or(m.User, "ubuntu")}
	config := map[string]any{"hostname": m.Name, "manage_etc_hosts": true, "user": user}
	if m.AuthorizedKey != "" {
		config["ssh_authorized_keys"] = []string{m.AuthorizedKey}
	}
	if m.User == "root" {
		config["disable_root"] = false
	}
	if m.Password != "" {
		user["plain_text_passwd"], user["lock_passwd"] = m.Password, false
	}
	if m.SudoPassword {
		if m.Password == "" {
			return "", fmt.Errorf("machine %s has SudoPassword but no Password", m.Name)
		}
		user["sudo"] = "ALL=(ALL) ALL"
	}
	text, err := yaml.Marshal(config)
	return "#cloud-config\n" + string(text), err
}

func (m Machine) systemFiles() map[string]string {
	files := map[string]string{}
	if m.Port != 0 {
		files["/etc/ssh/sshd_config.d/port.conf"] = fmt.Sprintf("Port %d\n", m.Port)
	}
	if m.MachineID != "" {
		files["/etc/machine-id"] = m.MachineID + "\n"
	}
	if m.RaspberryPi {
		files["/etc/rpi-issue"] = "Raspberry Pi reference 2025-05-13\n"
		files["/boot/firmware/cmdline.txt"] = "console=serial0,115200 console=tty1 root=PARTUUID=1a2b3c4d-02 " +
			"rootfstype=ext4 fsck.repair=yes rootwait\n"
	}
	return files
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
