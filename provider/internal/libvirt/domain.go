package libvirt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cloudimage"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type domainUsing struct {
	guest.Belief
	Claim   claimWant     `json:"claim"`
	Image   spec.Image    `json:"image"`
	Login   shell.Host    `json:"login"`
	Timeout time.Duration `json:"timeout"`
}

var domain = step.Kind[plan.Machine, domainUsing, guest.Booted]{
	Name: "Domain",
	Run: func(ctx context.Context, last *step.Record[plan.Machine, guest.Booted], want plan.Machine, using domainUsing) (guest.Booted, error) {
		host, hangUp := connect(using.Claim.Slot.Host, using.Claim.Host)
		defer hangUp()
		wanted := using.spec(want)
		booted, known := guest.Booted{HostKey: wanted.HostPublicKey}, false
		// State only spares the question for a leased address here. What is done to the domain follows from the plan.
		if booted.Addresses, known = guest.StaticAddresses(want.Hardware.NICs); last != nil && sameLeases(last.Want, want) {
			booted, known = last.Got, true
		}
		var err error
		switch {
		case using.Refits || using.Unused:
			booted, err = using.start(ctx, host, wanted, want.Hardware.NICs)
		case using.Seen:
			if err = host.Autostart(ctx, wanted.Title, wanted.Autostart); err == nil && !known {
				booted, err = using.await(ctx, host, wanted, want.Hardware.NICs)
			}
		case !known:
			err = errors.New("its leased address is not in state, and its host cannot be asked; bring the host back")
		}
		if err != nil {
			return guest.Booted{}, fmt.Errorf("%s: %w", occupant(using.Login.Name, using.Claim.Slot.Host), err)
		}
		return booted, nil
	},
}

func sameLeases(a, b plan.Machine) bool {
	return a.Incarnation == b.Incarnation && a.Lease == b.Lease && slices.Equal(a.Hardware.NICs, b.Hardware.NICs)
}

// start makes the domain as it is wanted, waits for it, and records that it is in use before anything can be stored on it.
func (u domainUsing) start(ctx context.Context, host virsh.Host, wanted virsh.Spec, nics []plan.NIC) (booted guest.Booted, err error) {
	if u.Fresh || u.Unused {
		if wanted.Base, err = u.stock(ctx, host); err != nil {
			return booted, err
		}
	}
	record, err := u.ensure(ctx, host, wanted)
	if err == nil {
		booted, err = u.await(ctx, host, wanted, nics)
	}
	if err != nil {
		return booted, err
	}
	return booted, host.Note(ctx, wanted.Title, guest.EncodeRecord(record.InUse(booted.HostKey)))
}

func (u domainUsing) ensure(ctx context.Context, host virsh.Host, wanted virsh.Spec) (record plan.Record, err error) {
	found, err := host.Find(ctx, wanted.Title)
	if err != nil {
		return record, err
	}
	if record, wanted.Replace, err = decide(u.Belief, found); err != nil {
		return record, err
	}
	wanted.Record = guest.EncodeRecord(record)
	return record, host.Ensure(ctx, wanted)
}

// decide gives the record to write on a domain as it is now, and says whether its boot disk is to be replaced.
func decide(belief guest.Belief, found virsh.Domain) (record plan.Record, erase bool, err error) {
	want, has := belief.Record, guest.DecodeRecord(found.Record)
	if found.Standing == virsh.Ours {
		if erase, err = belief.Erasure.Confirm(has, want); err != nil {
			return record, false, err
		}
	}
	switch {
	case found.Standing == virsh.Foreign, found.Standing == virsh.Free && !belief.Fresh:
		return record, false, plan.ErrChanged
	case erase && found.Incarnation >= want.Incarnation, !erase && found.Incarnation != 0 && found.Incarnation != want.Incarnation:
		return record, false, plan.ErrChanged // Without a record, only the name of its boot volume shows that.
	case found.Standing == virsh.Ours && !erase:
		return want.Over(has), false, nil
	}
	record = want.Replacing(has)
	// Volumes that outlived their domain are taken back, and must not pass for unused.
	if slices.Contains(found.Boots, want.Incarnation) || found.Standing == virsh.Free && found.HasData && record.NeverUsed() {
		record.Used = record.Incarnation
	}
	return record, erase, nil
}

func (u domainUsing) stock(ctx context.Context, host virsh.Host) (string, error) {
	checksum, err := cloudimage.Checksum(ctx, u.Image)
	if err != nil {
		return "", err
	}
	step.Status(ctx, "fetching %s", u.Image.URL)
	return host.Stock(ctx, u.Claim.Title.Owner, u.Claim.Slot.Datastore, u.Image.URL, checksum)
}

// privateHostKey is given to the guest, so that not even the first contact is taken on trust.
func privateHostKey(name string, incarnation int, key spec.Secret) spec.Secret {
	return shell.DeriveKey(fmt.Sprint("host key ", name, incarnation, string(key)))
}

// HostKey is the one that a domain's disk was given. key is the stack's own SSH key.
func HostKey(name string, incarnation int, key spec.Secret) string {
	return shell.PublicKey(privateHostKey(name, incarnation, key))
}

func (u domainUsing) spec(want plan.Machine) virsh.Spec {
	hardware := want.Hardware
	hostKey := privateHostKey(u.Login.Name, want.Incarnation, u.Login.PrivateKey)
	wanted := virsh.Spec{
		Title: u.Claim.Title, Pool: u.Claim.Slot.Datastore, Incarnation: want.Incarnation, DNS: hardware.DNS,
		Cores: hardware.Cores, MemoryMiB: int(hardware.Memory), DiskGiB: int(hardware.Disk), UEFI: hardware.UEFI, Autostart: want.Listing.OnBoot,
		User: u.Login.User, AuthorizedKey: shell.PublicKey(u.Login.PrivateKey), HostPrivateKey: string(hostKey), HostPublicKey: shell.PublicKey(hostKey),
	}
	for _, nic := range hardware.NICs {
		if nic.Network != "" {
			nic.Bridge = ""
		}
		if len(wanted.DNS) == 0 && nic.Gateway != "" {
			wanted.DNS = []string{nic.Gateway}
		}
		wanted.NICs = append(wanted.NICs, virsh.NIC{
			MAC: strings.ToLower(nic.MAC), Bridge: nic.Bridge, Network: nic.Network, VLAN: nic.VLAN, MTU: nic.MTU,
			Address: strings.TrimSuffix(nic.Address, spec.DHCP), Gateway: nic.Gateway, Address6: nic.Address6, Gateway6: nic.Gateway6,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(hardware.Disks)) {
		disk := hardware.Disks[name]
		wanted.Disks = append(wanted.Disks, virsh.Disk{Serial: plan.Serial(name), Pool: disk.Datastore, GiB: int(disk.Size)})
	}
	return wanted
}

func (u domainUsing) await(ctx context.Context, host virsh.Host, wanted virsh.Spec, nics []plan.NIC) (guest.Booted, error) {
	session := u.Login.Session()
	defer session.Close()
	session.HostKey = wanted.HostPublicKey
	err := guest.AwaitBoot(ctx, session, u.Timeout, func(ctx context.Context) error {
		if u.Login.Address != spec.DHCP {
			return nil
		}
		addresses, err := host.Addresses(ctx, wanted.Title, wanted.NICs[0].MAC)
		if len(addresses) == 0 {
			return errors.Join(errors.New("libvirt knows of no lease for its first NIC; use a libvirt network, or give it an address"), err)
		}
		session.Address = addresses[0]
		return nil
	})
	if err != nil {
		return guest.Booted{}, err
	}
	return guest.Describe(ctx, session, nics, u.Timeout)
}
