package libvirt

import (
	"cmp"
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
	Carry   *guest.Carry  `json:"carry,omitempty"`
	// HostKey is the one that the guest has now.
	HostKey string `json:"hostKey,omitempty"`
}

func (p domainParams) starts() bool { return p.MayReboot || p.Unused }

// domain is the LibvirtDomain resource, which defines and starts a domain.
var domain = resource.Type[state.Boot, domainParams, guest.Booted]{
	Name: "LibvirtDomain",
	Run: func(
		ctx context.Context, last *resource.Record[state.Boot, guest.Booted], want state.Boot, params domainParams,
	) (guest.Booted, error) {
		host, disconnect := connect(params.Claim.Placement.Host, params.Claim.Host)
		defer disconnect()
		wanted := params.spec(want)
		booted, known := guest.Booted{HostKey: wanted.HostPublicKey}, false
		// The last record only saves asking for a leased address again. The plan decides what is done to the domain.
		booted.Addresses, known = guest.StaticAddresses(want.Hardware.NICs)
		if last != nil && platform.SameLeases(last.Spec, want) {
			booted, known = last.Status, true
		}
		var err error
		switch {
		case params.starts():
			booted, err = params.start(ctx, host, wanted, want.Hardware.NICs)
		case params.Seen:
			err = host.Autostart(ctx, wanted.OwnerRef, wanted.Autostart)
			if err == nil && !known {
				booted, err = params.await(ctx, host, wanted, want.Hardware.NICs)
			}
			if err == nil && want.Metadata.Stopped {
				err = host.Shutdown(ctx, wanted.OwnerRef)
			}
		case !known:
			err = errors.New("its leased address is not in state, and its host cannot be asked; bring the host back")
		}
		if err != nil {
			where := describeDomain(params.Login.Name, params.Claim.Placement.Host)
			return guest.Booted{}, fmt.Errorf("%s: %w", where, err)
		}
		return booted, nil
	},
	Predict: platform.PredictBoot,
	Drift: func(ctx context.Context, want state.Boot, params domainParams) ([]string, error) {
		host, disconnect := connect(params.Claim.Placement.Host, params.Claim.Host)
		defer disconnect()
		found, err := host.Find(ctx, params.Claim.OwnerRef)
		same := found.Cores == want.Hardware.Cores && found.Memory == want.Hardware.Memory
		if err != nil || found.Presence != plan.Owned || same {
			return nil, err
		}
		return []string{platform.HardwareDrift(params.Login.Name, "cores or memory changed in libvirt")}, nil
	},
}

// start makes the domain match its spec, and waits until it has booted. It then records that the boot disk is in use,
// before anything can be stored on it.
func (p domainParams) start(
	ctx context.Context, host virsh.Host, wanted virsh.Spec, nics []state.NIC,
) (booted guest.Booted, err error) {
	if p.NeedsDisk || p.Unused {
		wanted.Base, err = p.cacheImage(ctx, host)
		if err != nil {
			return booted, err
		}
	}
	record, err := p.ensure(ctx, host, wanted)
	if err == nil && (p.NeedsDisk || p.Unused) {
		restart := func(ctx context.Context) error { return host.Restart(ctx, wanted.OwnerRef) }
		err = guest.RestartIfSilent(ctx, p.Login, p.Timeout, restart)
	}
	if err == nil {
		booted, err = p.await(ctx, host, wanted, nics)
	}
	var found virsh.Domain
	if err == nil {
		found, err = host.Find(ctx, wanted.OwnerRef)
	}
	if err == nil && found.Carries {
		err = guest.Unpack(ctx, booted.Complete(p.Login), record.DiskUnused())
	}
	if err == nil {
		err = host.WriteRecord(ctx, wanted.OwnerRef, state.EncodeRecord(record.MarkedInUse(booted.HostKey)))
	}
	if err != nil || !found.Carries {
		return booted, err
	}
	if err := errors.Join(host.DropCarryDisk(ctx, wanted.OwnerRef), host.Restart(ctx, wanted.OwnerRef)); err != nil {
		return booted, err
	}
	return p.await(ctx, host, wanted, nics)
}

// ensure gives the domain its definition, its disks and its record, and starts it.
func (p domainParams) ensure(ctx context.Context, host virsh.Host, wanted virsh.Spec) (state.MachineRecord, error) {
	found, err := host.Find(ctx, wanted.OwnerRef)
	if err != nil {
		return state.MachineRecord{}, err
	}
	record, erase, err := decide(p.Decision, found)
	if err == nil && erase {
		// Packing can take hours, so the erasure is confirmed again afterwards.
		if err = p.pack(ctx, host, found); err == nil {
			found, err = host.Find(ctx, wanted.OwnerRef)
		}
		if err == nil {
			record, erase, err = decide(p.Decision, found)
		}
	}
	if err != nil {
		return record, err
	}
	wanted.Record, wanted.Replace = state.EncodeRecord(record), erase
	return record, host.Ensure(ctx, wanted)
}

// decide returns the record to write, given the domain as it is now.
// It also says whether the boot disk must be replaced.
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
		// The disk generation comes from the name of the boot volume, so this check works without a record too.
		return record, false, state.ErrChanged
	case found.Presence == plan.Owned && !erase:
		return want.MergedWith(has), false, nil
	}
	record = want.Replacing(has)
	// Volumes that are left from a deleted domain are attached again, and must not count as unused.
	if slices.Contains(found.BootGenerations, want.DiskGeneration) ||
		found.Presence == plan.Absent && found.HasData && record.NeverUsed() {
		record.Used = record.DiskGeneration
	}
	return record, erase, nil
}

func (p domainParams) cacheImage(ctx context.Context, host virsh.Host) (string, error) {
	checksum, err := cloudimage.Checksum(ctx, p.Image)
	if err != nil {
		return "", err
	}
	resource.Progress(ctx, "fetching its image")
	return host.CacheImage(ctx, p.Claim.OwnerRef.Owner, p.Claim.Placement.Datastore, p.Image.URL, checksum)
}

// privateHostKey derives the host key that the guest is given, so that even the first contact can be verified.
func privateHostKey(name string, diskGeneration int, key spec.Secret) spec.Secret {
	return ssh.DeriveKey(fmt.Sprint("host key ", name, diskGeneration, string(key)))
}

func (p domainParams) spec(want state.Boot) virsh.Spec {
	hardware := want.Hardware
	hostKey := privateHostKey(p.Login.Name, want.DiskGeneration, p.Login.PrivateKey)
	wanted := virsh.Spec{
		OwnerRef: p.Claim.OwnerRef, Pool: p.Claim.Placement.Datastore, DiskGeneration: want.DiskGeneration,
		Hardware: hardware, Autostart: want.Metadata.OnBoot,
		User: p.Login.User, AuthorizedKey: ssh.PublicKey(p.Login.PrivateKey), HostPrivateKey: string(hostKey),
		HostPublicKey: ssh.PublicKey(hostKey),
	}
	if !p.starts() { // After a rotation of the SSH key, a guest keeps its host key until it is started again.
		wanted.HostPublicKey = cmp.Or(p.HostKey, wanted.HostPublicKey)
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

func (p domainParams) await(
	ctx context.Context, host virsh.Host, wanted virsh.Spec, nics []state.NIC,
) (guest.Booted, error) {
	session := p.Login.Session()
	defer session.Close()
	session.HostKey = wanted.HostPublicKey
	err := guest.AwaitBoot(ctx, session, p.Timeout, func(ctx context.Context) error {
		if p.Login.Address != spec.DHCP {
			return nil
		}
		addresses, err := host.Addresses(ctx, wanted.OwnerRef, wanted.NICs[0].MAC)
		if len(addresses) == 0 {
			noLease := errors.New("libvirt knows of no lease for its first NIC; " +
				"use a libvirt network, or give it an address")
			return errors.Join(noLease, err)
		}
		session.Address = addresses[0]
		return nil
	})
	if err != nil {
		return guest.Booted{}, err
	}
	return guest.AwaitAddresses(ctx, session, nics, p.Timeout)
}
