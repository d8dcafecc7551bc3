package libvirt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/cloudimage"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/libvirt/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type domainParams struct {
	platform.Decision
	Claim   claimSpec     `json:"claim"`
	Image   spec.Image    `json:"image"`
	Login   ssh.Host      `json:"login"`
	Timeout time.Duration `json:"timeout"`
}

var domain = resource.Type[state.Boot, domainParams, guest.Booted]{
	Name: "LibvirtDomain",
	Run: func(
		ctx context.Context, last *resource.Record[state.Boot, guest.Booted], want state.Boot, params domainParams,
	) (guest.Booted, error) {
		host, hangUp := connect(params.Claim.Placement.Host, params.Claim.Host)
		defer hangUp()
		wanted := params.spec(want)
		booted, known := guest.Booted{HostKey: wanted.HostPublicKey}, false
		// State only spares the question for a leased address here. What is done to the domain follows from the plan.
		booted.Addresses, known = guest.StaticAddresses(want.Hardware.NICs)
		if last != nil && sameLeases(last.Spec, want) {
			booted, known = last.Status, true
		}
		var err error
		switch {
		case params.MayReboot || params.Unused:
			booted, err = params.start(ctx, host, wanted, want.Hardware.NICs)
		case params.Seen:
			err = host.Autostart(ctx, wanted.OwnerRef, wanted.Autostart)
			if err == nil && !known {
				booted, err = params.await(ctx, host, wanted, want.Hardware.NICs)
			}
		case !known:
			err = errors.New("its leased address is not in state, and its host cannot be asked; bring the host back")
		}
		if err != nil {
			return guest.Booted{}, fmt.Errorf("%s: %w", describeDomain(params.Login.Name, params.Claim.Placement.Host),
				err)
		}
		return booted, nil
	},
}

func sameLeases(a, b state.Boot) bool {
	return a.DiskGeneration == b.DiskGeneration && a.Lease == b.Lease && slices.Equal(a.Hardware.NICs, b.Hardware.NICs)
}

// start makes the domain as it is wanted, waits for it, and records that it is in use before anything can be stored on
// it.
func (u domainParams) start(
	ctx context.Context, host virsh.Host, wanted virsh.Spec, nics []state.NIC,
) (booted guest.Booted, err error) {
	if u.NeedsDisk || u.Unused {
		wanted.Base, err = u.cacheImage(ctx, host)
		if err != nil {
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
	return booted, host.WriteRecord(ctx, wanted.OwnerRef, state.EncodeRecord(record.InUse(booted.HostKey)))
}

func (u domainParams) ensure(
	ctx context.Context, host virsh.Host, wanted virsh.Spec,
) (record state.MachineRecord, err error) {
	found, err := host.Find(ctx, wanted.OwnerRef)
	if err != nil {
		return record, err
	}
	record, wanted.Replace, err = decide(u.Decision, found)
	if err != nil {
		return record, err
	}
	wanted.Record = state.EncodeRecord(record)
	return record, host.Ensure(ctx, wanted)
}

// decide gives the record to write on a domain as it is now, and says whether its boot disk is to be replaced.
func decide(decision platform.Decision, found virsh.Domain) (record state.MachineRecord, erase bool, err error) {
	want, has := decision.Record, state.DecodeRecord(found.Record)
	if found.Presence == plan.Owned {
		erase, err = decision.Erasure.Confirm(has, want)
		if err != nil {
			return record, false, err
		}
	}
	switch {
	case found.Presence == plan.Foreign, found.Presence == plan.Absent && !decision.NeedsDisk:
		return record, false, state.ErrChanged
	case erase && found.DiskGeneration >= want.DiskGeneration,
		!erase && found.DiskGeneration != 0 && found.DiskGeneration != want.DiskGeneration:
		return record, false, state.ErrChanged // Without a record, only the name of its boot volume shows that.
	case found.Presence == plan.Owned && !erase:
		return want.Over(has), false, nil
	}
	record = want.Replacing(has)
	// Volumes that outlived their domain are taken back, and must not pass for unused.
	if slices.Contains(found.Boots, want.DiskGeneration) ||
		found.Presence == plan.Absent && found.HasData && record.NeverUsed() {
		record.Used = record.DiskGeneration
	}
	return record, erase, nil
}

func (u domainParams) cacheImage(ctx context.Context, host virsh.Host) (string, error) {
	checksum, err := cloudimage.Checksum(ctx, u.Image)
	if err != nil {
		return "", err
	}
	resource.Progress(ctx, "fetching %s", u.Image.URL)
	return host.CacheImage(ctx, u.Claim.OwnerRef.Owner, u.Claim.Placement.Datastore, u.Image.URL, checksum)
}

// privateHostKey is given to the guest, so that not even the first contact is taken on trust.
func privateHostKey(name string, diskGeneration int, key spec.Secret) spec.Secret {
	return ssh.DeriveKey(fmt.Sprint("host key ", name, diskGeneration, string(key)))
}

func (u domainParams) spec(want state.Boot) virsh.Spec {
	hardware := want.Hardware
	hostKey := privateHostKey(u.Login.Name, want.DiskGeneration, u.Login.PrivateKey)
	wanted := virsh.Spec{
		OwnerRef: u.Claim.OwnerRef, Pool: u.Claim.Placement.Datastore, DiskGeneration: want.DiskGeneration,
		Hardware: hardware, Autostart: want.Metadata.OnBoot,
		User: u.Login.User, AuthorizedKey: ssh.PublicKey(u.Login.PrivateKey), HostPrivateKey: string(hostKey),
		HostPublicKey: ssh.PublicKey(hostKey),
	}
	wanted.NICs = nil
	for _, nic := range hardware.NICs {
		if nic.Network != "" {
			nic.Bridge = ""
		}
		if len(wanted.DNS) == 0 && nic.Gateway != "" {
			wanted.DNS = []string{nic.Gateway}
		}
		nic.MAC, nic.Address = strings.ToLower(nic.MAC), strings.TrimSuffix(nic.Address, spec.DHCP)
		wanted.NICs = append(wanted.NICs, nic)
	}
	for _, name := range slices.Sorted(maps.Keys(hardware.Disks)) {
		disk := hardware.Disks[name]
		wanted.DataDisks = append(wanted.DataDisks, virsh.Disk{
			Serial: state.Serial(name), Pool: disk.Datastore, GiB: int(disk.Size),
		})
	}
	return wanted
}

func (u domainParams) await(
	ctx context.Context, host virsh.Host, wanted virsh.Spec, nics []state.NIC,
) (guest.Booted, error) {
	session := u.Login.Session()
	defer session.Close()
	session.HostKey = wanted.HostPublicKey
	err := guest.AwaitBoot(ctx, session, u.Timeout, func(ctx context.Context) error {
		if u.Login.Address != spec.DHCP {
			return nil
		}
		addresses, err := host.Addresses(ctx, wanted.OwnerRef, wanted.NICs[0].MAC)
		if len(addresses) == 0 {
			return errors.Join(
				errors.New("libvirt knows of no lease for its first NIC; "+
					"use a libvirt network, or give it an address"), err)
		}
		session.Address = addresses[0]
		return nil
	})
	if err != nil {
		return guest.Booted{}, err
	}
	return guest.Describe(ctx, session, nics, u.Timeout)
}
