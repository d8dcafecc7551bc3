package proxmox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type bootParams struct {
	OwnerRef pve.OwnerRef `json:"title"`
	// Host has no host key yet.
	Host   ssh.Host `json:"host"`
	Source Source   `json:"source"`
	// Installer says that nothing can log in to it.
	Installer bool          `json:"installer,omitempty"`
	Timeout   time.Duration `json:"timeout"`

	// The rest is what the plan believes. The step's own last record may be old, or missing.
	NeedsDisk bool `json:"needsDisk,omitempty"`
	MayReboot bool `json:"mayReboot,omitempty"`
	// Was is nil for a new VM, and for one of which state has lost this.
	Was     *state.Boot `json:"was,omitempty"`
	HostKey string      `json:"hostKey,omitempty"`
}

type bootRecord = resource.Record[state.Boot, guest.Booted]

var bootVM = resource.Type[state.Boot, bootParams, guest.Booted]{
	Name: "ProxmoxBoot",
	Run: func(ctx context.Context, last *bootRecord, want state.Boot, params bootParams) (guest.Booted, error) {
		o, err := load(ctx, params.OwnerRef)
		if err != nil {
			return guest.Booted{}, fmt.Errorf("%s: %w", params.Host.Name, err)
		}
		if o.note == nil && params.NeedsDisk || o.note != nil && o.note.DiskGeneration != want.DiskGeneration {
			return guest.Booted{}, fmt.Errorf("%s: %w", params.Host.Name, state.ErrChanged)
		}
		if o.note != nil {
			params.HostKey = cmp.Or(params.HostKey, o.note.HostKey)
		}
		if o.note.record().DiskUnused() {
			params.HostKey, params.MayReboot = "", true
		}
		booted, err := params.run(ctx, o, last, want)
		if err == nil && o.note != nil {
			err = params.putToUse(ctx, want, booted.HostKey)
		}
		return booted, err
	},
}

func (u bootParams) run(ctx context.Context, o ownedVM, last *bootRecord, want state.Boot) (guest.Booted, error) {
	var was state.Boot
	if u.Was != nil {
		was = *u.Was
	}
	if u.Was == nil || !reflect.DeepEqual(was.Metadata, want.Metadata) {
		if err := applyMetadata(ctx, o.VMStatus, was.Metadata, want.Metadata); err != nil {
			return guest.Booted{}, fmt.Errorf("%s: updating its tags and options: %w", u.Host.Name, err)
		}
	}
	if !u.MayReboot {
		return u.describe(ctx, o, last, want)
	}

	before := was.Hardware
	if u.NeedsDisk || u.Was == nil { // Its firmware is its template's, and there is no other hardware to go back to.
		before = want.Hardware
		before.PCI = was.Hardware.PCI
	}
	booted, err := u.boot(ctx, before, want)
	// A failed step records nothing, so a run that reverts the edit would take these for added by hand.
	if err != nil && u.Was != nil &&
		(before.UEFI != want.Hardware.UEFI || !slices.Equal(before.PCI, want.Hardware.PCI)) {
		err = errors.Join(err, u.undo(context.WithoutCancel(ctx), want.Hardware, before))
	}
	return booted, err
}

// boot gives the VM its hardware, and waits until it is up.
func (u bootParams) boot(ctx context.Context, was state.Hardware, want state.Boot) (guest.Booted, error) {
	o, err := u.prepare(ctx)
	if err == nil {
		err = applyHardware(ctx, o, was, want.Hardware)
	}
	if err != nil {
		return guest.Booted{}, fmt.Errorf("%s: changing its hardware: %w", u.Host.Name, err)
	}
	if u.Installer && o.note != nil { // Nothing tells when somebody begins to install.
		if err := u.putToUse(ctx, want, ""); err != nil {
			return guest.Booted{}, err
		}
	}
	if err := o.VM.Start(ctx); err != nil {
		return guest.Booted{}, fmt.Errorf("%s: starting it: %w", u.Host.Name, err)
	}
	return u.await(ctx, o.VM, want.Hardware.NICs, u.HostKey)
}

// prepare clears away a rebuild that was called off, or marks the disks of a new one.
func (u bootParams) prepare(ctx context.Context) (o ownedVM, err error) {
	switch {
	case !u.NeedsDisk:
		err = errors.Join(tidy(ctx, u.OwnerRef), dropImage(ctx, u.Source.ImageStore, u.OwnerRef))
	case len(u.Source.Disks) > 0:
		err = update(ctx, u.OwnerRef, markTemplateDisks)
	}
	if err != nil {
		return o, err
	}
	return load(ctx, u.OwnerRef)
}

func (u bootParams) undo(ctx context.Context, tried, was state.Hardware) error {
	o, err := load(ctx, u.OwnerRef)
	if err == nil {
		err = applyHardware(ctx, o, tried, was)
	}
	if err == nil {
		err = o.VM.Start(ctx)
	}
	if err != nil {
		return fmt.Errorf("putting its firmware and PCI devices back: %w; do that in Proxmox", err)
	}
	return errors.New("it is started again with the hardware that it had")
}

// describe is for a VM that is left as it is, on or off. It asks the guest only for what is not known.
func (u bootParams) describe(ctx context.Context, o ownedVM, last *bootRecord, want state.Boot) (guest.Booted, error) {
	nics := want.Hardware.NICs
	addresses, static := guest.StaticAddresses(nics)
	switch {
	case u.Installer:
		return guest.Booted{}, nil
	case u.HostKey == "":
	case static:
		return guest.Booted{HostKey: u.HostKey, Addresses: addresses}, nil
	case last != nil && last.Status.HostKey == u.HostKey && last.Spec.Lease == want.Lease &&
		slices.Equal(last.Spec.Hardware.NICs, nics):
		return last.Status, nil
	}
	running, err := o.VM.Running(ctx)
	if err == nil && !running {
		err = fmt.Errorf("%s is powered off, and only it can tell its address or host key; run `qm start %d`",
			u.Host.Name, o.VM.ID)
	}
	if err != nil {
		return guest.Booted{}, err
	}
	return u.await(ctx, o.VM, nics, u.HostKey)
}

// putToUse ends the proof that the boot disk holds nothing. No later step runs without it.
func (u bootParams) putToUse(ctx context.Context, want state.Boot, hostKey string) error {
	err := update(ctx, u.OwnerRef, func(o ownedVM) (pve.Params, error) {
		if o.note == nil || o.note.DiskGeneration != want.DiskGeneration {
			return nil, state.ErrChanged
		}
		used := *o.note
		used.MachineRecord, used.With = used.InUse(hostKey), nil
		return o.noteChange(used), nil
	})
	if err != nil {
		return fmt.Errorf("%s: noting that its disk is in use: %w", u.Host.Name, err)
	}
	return nil
}

// await waits for a VM that has been started. Without a host key, it pins one.
func (u bootParams) await(ctx context.Context, vm pve.VM, nics []state.NIC, hostKey string) (guest.Booted, error) {
	if u.Installer {
		return guest.Booted{}, nil
	}
	session := u.Host.Session()
	defer session.Close()
	session.HostKey = hostKey
	pinning := pinning{vm: vm, source: u.Source, session: session}
	err := guest.AwaitBoot(ctx, session, u.Timeout, func(ctx context.Context) error {
		if u.Host.Address == spec.DHCP {
			address, err := vm.Address(ctx, nics[0].MAC)
			if address == "" {
				return fmt.Errorf("it has no lease, or no guest agent to tell it; "+
					"use a template that has one, or give it an address: %w", cmp.Or(err, errNoLease))
			}
			session.Address = address
		}
		if hostKey != "" {
			return nil
		}
		return pinning.try(ctx)
	})
	if err != nil {
		return guest.Booted{}, err
	}
	if pinning.firstContact {
		resource.Warn(ctx, "%s has no guest agent, so its host key was trusted on first contact", session.Name)
	}
	if hostKey == "" {
		if _, err := session.Run(ctx, u.Timeout, keepHostKey, nil); err != nil {
			return guest.Booted{}, fmt.Errorf("%s: pinning its host key: %w", session.Name, err)
		}
	}
	return guest.Describe(ctx, session, nics, u.Timeout)
}

// keepHostKey is needed because a change of the network makes cloud-init see a new instance.
const keepHostKey = `echo 'ssh_deletekeys: false' | put /etc/cloud/cloud.cfg.d/99-proxk3s.cfg 644`

var errNoLease = errors.New("its first NIC has no address")
