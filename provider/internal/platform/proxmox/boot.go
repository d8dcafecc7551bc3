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
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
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
	// Installer says that the VM boots an installer ISO, so proxk3s cannot log in to it.
	Installer bool          `json:"installer,omitempty"`
	Timeout   time.Duration `json:"timeout"`

	// The remaining fields come from the plan, since the resource's own last record may be old or missing.
	NeedsDisk bool `json:"needsDisk,omitempty"`
	MayReboot bool `json:"mayReboot,omitempty"`
	// Was is the VM's previous boot. It is nil for a new VM, and if state has lost it.
	Was     *state.Boot `json:"was,omitempty"`
	HostKey string      `json:"hostKey,omitempty"`
}

type bootRecord = resource.Record[state.Boot, guest.Booted]

// bootVM is the ProxmoxBoot resource, which sets a VM's hardware, starts it and pins its host key.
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
		if err != nil {
			return booted, err
		}
		return booted, params.finish(ctx, o, want, booted)
	},
	Predict: platform.PredictBoot,
	Drift:   bootDrift,
	Repair:  repairMetadata,
}

func (p bootParams) run(ctx context.Context, o ownedVM, last *bootRecord, want state.Boot) (guest.Booted, error) {
	var was state.Boot
	if p.Was != nil {
		was = *p.Was
	}
	if p.Was == nil || p.NeedsDisk || !reflect.DeepEqual(was.Metadata, want.Metadata) {
		if err := applyMetadata(ctx, o.VMStatus, was.Metadata, want.Metadata); err != nil {
			return guest.Booted{}, fmt.Errorf("%s: updating its tags and options: %w", p.Host.Name, err)
		}
	}
	if !p.MayReboot {
		return p.describe(ctx, o, last, want)
	}

	before := was.Hardware
	if p.NeedsDisk || p.Was == nil {
		// The VM has its template's firmware, and there is no earlier hardware to go back to.
		before = want.Hardware
		before.PCI = was.Hardware.PCI
	}
	booted, err := p.boot(ctx, before, want)
	if err == nil {
		return booted, nil
	}
	// A failed resource records nothing. A run that reverts the edit would then treat the new firmware and PCI devices
	// as added by hand, and keep them. So those are put back even if the run was cancelled.
	firmwareChanged := before.UEFI != want.Hardware.UEFI || !slices.Equal(before.PCI, want.Hardware.PCI)
	switch {
	case p.Was != nil && firmwareChanged, !p.NeedsDisk && ctx.Err() == nil:
		err = errors.Join(err, p.undo(context.WithoutCancel(ctx), want.Hardware, before))
	case p.NeedsDisk && ssh.Stranger(err):
		err = errors.Join(err, p.stopClash(context.WithoutCancel(ctx)))
	}
	return booted, err
}

// finish puts a VM's boot disk to use, with what a rebuild has carried over. It powers off the VM of a stopped cluster.
func (p bootParams) finish(ctx context.Context, o ownedVM, want state.Boot, booted guest.Booted) error {
	if o.carrySlot() != "" {
		if err := guest.Unpack(ctx, booted.Complete(p.Host), o.note.record().DiskUnused()); err != nil {
			return err
		}
	}
	if o.note != nil {
		if err := p.markInUse(ctx, want, booted.HostKey); err != nil {
			return err
		}
	}
	var err error
	if o.carrySlot() != "" {
		err = dropCarryDisk(ctx, p.OwnerRef)
	}
	// cloud-init would bring a replaced key back whenever it takes the VM for a new instance.
	if key := loginSettings(p.Host)["sshkeys"]; err == nil && want.Keys > 0 && !want.Hardware.Adopted &&
		o.Config["sshkeys"] != key {
		err = o.VM.Configure(ctx, pve.Params{"sshkeys": key})
	}
	if err == nil && want.Metadata.Stopped {
		resource.Progress(ctx, "powering %s off", p.Host.Name)
		err = o.VM.Shutdown(ctx, true)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", p.Host.Name, err)
	}
	return nil
}

// boot gives the VM its hardware, and waits until it is up.
func (p bootParams) boot(ctx context.Context, was state.Hardware, want state.Boot) (guest.Booted, error) {
	o, err := p.prepare(ctx)
	if err == nil {
		err = applyHardware(ctx, o, was, want.Hardware)
	}
	if err == nil && p.NeedsDisk && p.Source.VMID != 0 {
		err = update(ctx, p.OwnerRef, func(o ownedVM) (pve.Params, error) {
			return cloneChanges(o.Config, p.Source), nil
		})
	}
	if err == nil && !p.Installer {
		err = placeCloudInit(ctx, p.OwnerRef)
	}
	if err != nil {
		return guest.Booted{}, fmt.Errorf("%s: changing its hardware: %w", p.Host.Name, err)
	}
	if p.Installer && o.note != nil {
		// There is no way to know when somebody begins to install, so the disk counts as in use from the start.
		if err := p.markInUse(ctx, want, ""); err != nil {
			return guest.Booted{}, err
		}
	}
	err = o.VM.Start(ctx)
	if err == nil && p.NeedsDisk && !p.Installer && !p.Source.Built {
		err = guest.RestartIfSilent(ctx, p.Host, p.Timeout, o.VM.Restart)
	}
	if err != nil {
		return guest.Booted{}, fmt.Errorf("%s: starting it: %w", p.Host.Name, err)
	}
	return p.await(ctx, o.VM, want.Hardware.NICs, p.HostKey)
}

// prepare cleans up after a rebuild that was cancelled. For a new boot disk, it marks the template's extra disks.
func (p bootParams) prepare(ctx context.Context) (o ownedVM, err error) {
	switch {
	case !p.NeedsDisk:
		err = errors.Join(cleanUpRebuild(ctx, p.OwnerRef), dropImage(ctx, p.Source.ImageStore, p.OwnerRef))
	case len(p.Source.Disks) > 0:
		err = update(ctx, p.OwnerRef, markTemplateDisks)
	}
	if err != nil {
		return o, err
	}
	return load(ctx, p.OwnerRef)
}

// undo starts the VM with the hardware that it had before a change failed. Disks that were added or grown stay.
func (p bootParams) undo(ctx context.Context, tried, was state.Hardware) error {
	o, err := load(ctx, p.OwnerRef)
	changed := err == nil && len(Changes(o.Config, tried, was)) > 0
	if err == nil {
		was.Disk, was.Disks = 0, nil
		err = applyHardware(ctx, o, tried, was)
	}
	if err == nil {
		err = o.VM.Start(ctx)
	}
	switch {
	case err != nil:
		return fmt.Errorf("starting it with the hardware that it had: %w; do that in Proxmox", err)
	case changed:
		return errors.New("it is started again with the hardware that it had")
	}
	return nil
}

// stopClash shuts a new VM down, so that the machine that has its address stays reachable.
func (p bootParams) stopClash(ctx context.Context) error {
	o, err := load(ctx, p.OwnerRef)
	if err == nil {
		err = o.VM.Shutdown(ctx, true)
	}
	if err != nil {
		return fmt.Errorf("another machine has its address, and it could not be shut down: %w", err)
	}
	return errors.New("another machine has its address, so it was shut down; give one of them another address")
}

// describe returns the host key and the addresses of a VM that is left as it is, on or off.
// It asks the guest only for what is not known.
func (p bootParams) describe(ctx context.Context, o ownedVM, last *bootRecord, want state.Boot) (guest.Booted, error) {
	nics := want.Hardware.NICs
	addresses, static := guest.StaticAddresses(nics)
	switch {
	case p.Installer:
		return guest.Booted{}, nil
	case p.HostKey == "":
	case static:
		return guest.Booted{HostKey: p.HostKey, Addresses: addresses}, nil
	case last != nil && last.Status.HostKey == p.HostKey && last.Spec.Lease == want.Lease &&
		slices.Equal(last.Spec.Hardware.NICs, nics):
		return last.Status, nil
	}
	running, err := o.VM.Running(ctx)
	if err == nil && !running {
		err = fmt.Errorf("%s is powered off, and only it can tell its address or host key; run `qm start %d`",
			p.Host.Name, o.VM.ID)
	}
	if err != nil {
		return guest.Booted{}, err
	}
	return p.await(ctx, o.VM, nics, p.HostKey)
}

// markInUse records in the VM's notes that the boot disk is in use, so that no run erases it as empty. The resources
// that follow run only after this has succeeded.
func (p bootParams) markInUse(ctx context.Context, want state.Boot, hostKey string) error {
	err := update(ctx, p.OwnerRef, func(o ownedVM) (pve.Params, error) {
		if o.note == nil || o.note.DiskGeneration != want.DiskGeneration {
			return nil, state.ErrChanged
		}
		used := *o.note
		used.MachineRecord, used.ExtraDisks = used.MarkedInUse(hostKey), nil
		used.GenerationID = cmp.Or(used.GenerationID, o.Config["vmgenid"])
		return o.noteChange(used), nil
	})
	if err != nil {
		return fmt.Errorf("%s: recording that its disk is in use: %w", p.Host.Name, err)
	}
	return nil
}

// await waits for a VM that has been started. Without a host key, it pins one.
func (p bootParams) await(ctx context.Context, vm pve.VM, nics []state.NIC, hostKey string) (guest.Booted, error) {
	if p.Installer {
		return guest.Booted{}, nil
	}
	session := p.Host.Session()
	defer session.Close()
	session.HostKey = hostKey
	pinning := pinning{vm: vm, source: p.Source, session: session}
	findAddress := func(ctx context.Context) error {
		if p.Host.Address != spec.DHCP {
			return nil
		}
		address, err := vm.Address(ctx, nics[0].MAC)
		if address == "" {
			return fmt.Errorf("it has no lease, or no guest agent to tell it; "+
				"use a template that has one, or give it an address: %w", cmp.Or(err, errNoLease))
		}
		session.Address = address
		return nil
	}
	err := guest.AwaitBoot(ctx, session, p.Timeout, func(ctx context.Context) error {
		if err := findAddress(ctx); err != nil || hostKey != "" {
			return err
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
		if _, err := session.Run(ctx, p.Timeout, keepHostKey, nil); err != nil {
			return guest.Booted{}, fmt.Errorf("%s: pinning its host key: %w", session.Name, err)
		}
	}
	if p.NeedsDisk && p.Source.VMID != 0 && !p.Source.Built {
		if err := p.ownMachineID(ctx, vm, session, findAddress); err != nil {
			return guest.Booted{}, fmt.Errorf("%s: replacing its template's machine-id: %w", session.Name, err)
		}
	}
	return guest.AwaitAddresses(ctx, session, nics, p.Timeout)
}

// keepHostKey stops cloud-init from replacing the host key. A change of the network makes it see a new instance.
const keepHostKey = `echo 'ssh_deletekeys: false' | put /etc/cloud/cloud.cfg.d/99-proxk3s.cfg 644`

var errNoLease = errors.New("its first NIC has no address")
