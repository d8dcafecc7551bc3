package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

type claimSpec struct {
	Owner     string          `json:"owner"`
	Placement state.Placement `json:"slot"`
	// HasDataDisks says that the VM has data disks, which may still be parked in a keeper VM (see parked_disks.go).
	HasDataDisks bool `json:"keeps,omitempty"`
	// Record leaves out Used and HostKey, which only the record in the VM's notes has.
	Record state.MachineRecord `json:"record,omitzero"`
	// Repair is the time when a run last found the VM's record missing or wrong, or a disk to erase.
	// A new value makes Pulumi run the claim.
	Repair string `json:"repair,omitempty"`
}

func (c claimSpec) ref() pve.OwnerRef { return pve.OwnerRef{Owner: c.Owner, VMID: c.Placement.VMID} }

type claimParams struct {
	Request Request  `json:"request"`
	Login   ssh.Host `json:"login"`
	// Creates says that a new VM is created after the claim, so the VMID has to be free.
	Creates bool `json:"creates,omitempty"`
	// Erases says that the plan found a boot disk to erase.
	Erases    bool          `json:"erases,omitempty"`
	NeedsDisk bool          `json:"needsDisk,omitempty"`
	Erasure   state.Erasure `json:"erasure,omitempty"`
	HostKey   string        `json:"hostKey,omitempty"`
	Move      *move         `json:"move,omitempty"`
	Carry     *guest.Carry  `json:"carry,omitempty"`
}

type claimRecord = resource.Record[claimSpec, Source]

// claim is the ProxmoxClaim resource.
// It is recorded before its VM exists, so that no interruption can leave a VM that state does not know of.
var claim = resource.Type[claimSpec, claimParams, Source]{
	Name: "ProxmoxClaim",
	Run: func(ctx context.Context, last *claimRecord, want claimSpec, params claimParams) (Source, error) {
		source, err := params.run(ctx, last, want)
		if err != nil {
			err = fmt.Errorf("%s: %w", want.Record.Node, err)
		}
		return source, err
	},
	Delete: remove,
}

func registerClaim(
	scope *resource.Scope, n *plan.Node, ref pve.OwnerRef, params claimParams, after pulumi.Resource,
) resource.Registered[Source] {
	params.NeedsDisk, params.Erases, params.Erasure, params.HostKey = n.NeedsDisk(), erases(n), n.Erasure, knownKey(n)
	want := claimSpec{Owner: ref.Owner, Placement: n.Placement, HasDataDisks: len(n.Disks) > 0, Record: n.Record}
	want.Record.Used, want.Record.HostKey = 0, ""
	opts := []pulumi.ResourceOption{resource.After(after)}
	// A stopped node rolls, and so is put right, only when it starts.
	found, rolledBack := n.Machine.Record, n.Machine.RolledBack && !n.Drain.Stopped
	if n.Machine.Presence == plan.Owned &&
		(params.Erases || rolledBack || found == nil || *found != params.keptRecord(want.Record, found)) {
		want.Repair = time.Now().UTC().Format(time.RFC3339Nano)
	} else { // The last value stays, so that the run after a fix has nothing to do.
		opts = append(opts, pulumi.IgnoreChanges([]string{"want.repair"}))
	}
	return claim.Register(scope, n.Name, want, pulumix.Val(params), opts...)
}

// confirm is Erasure.Confirm with one more case. If the node needs a disk, and has an unused one of the wanted
// generation, that disk is replaced again. The run that made it may have ended before it had set the VM up for it.
func confirm(
	erasure state.Erasure, needsDisk bool, found *state.MachineRecord, want state.MachineRecord,
) (erase bool, err error) {
	if needsDisk && found.DiskUnused() && found.DiskGeneration == want.DiskGeneration {
		erasure = state.EraseUnused
		want.DiskGeneration++
	}
	return erasure.Confirm(found, want)
}

// keptRecord returns the record for a VM that keeps its boot disk.
func (p claimParams) keptRecord(want state.MachineRecord, found *state.MachineRecord) state.MachineRecord {
	record := want.MergedWith(found)
	if !record.DiskUnused() {
		record.HostKey = cmp.Or(record.HostKey, p.HostKey)
	}
	return record
}

func (p claimParams) run(ctx context.Context, last *claimRecord, want claimSpec) (Source, error) {
	ref := want.ref()
	if last != nil && last.Spec.Placement.VMID != ref.VMID {
		if err := releaseOldVMID(ctx, *last, want.Record); err != nil {
			return Source{}, err
		}
		last = nil
	}
	if p.Creates {
		return p.freeVMID(ctx, last, want)
	}

	var source Source
	if last != nil && last.Spec.Placement.DiskGeneration == want.Placement.DiskGeneration {
		source = last.Status
	}
	found, err := pve.From(ctx).WaitUnlocked(ctx, ref)
	switch {
	// A later run finds that the record is still to be written.
	case err != nil || found.Presence == plan.HostOffline && !p.NeedsDisk:
		return source, err
	case found.Presence != plan.Owned:
		return source, found.NotOwnedError(ref)
	}
	o := asOwned(ref, found)
	erase, err := confirm(p.Erasure, p.NeedsDisk, o.note.record(), want.Record)
	if err != nil || erase != p.Erases {
		return source, cmp.Or(err, state.ErrChanged)
	}
	if o, err = p.prepare(ctx, o); err != nil {
		return source, err
	}
	boot := bootSlot(o, last)
	if erase {
		return rebuild{claimParams: p, ref: ref, want: want.Record, boot: boot}.run(ctx, o)
	}
	if source.Disk == "" && source.VMID == 0 {
		source.Agent = found.Config.HasAgent()
	}
	return source, p.keep(ctx, want, boot)
}

// prepare saves what is to be kept of a boot disk that will be erased, and moves the VM. It returns the VM as it is
// then.
func (p claimParams) prepare(ctx context.Context, o ownedVM) (ownedVM, error) {
	if !p.Erases && p.Move == nil {
		return o, nil
	}
	if p.Erases {
		if err := p.pack(ctx, o); err != nil {
			return o, err
		}
	}
	if p.Move != nil {
		if err := p.Move.run(ctx, o.ref); err != nil {
			return o, err
		}
	}
	return load(ctx, o.ref)
}

// bootSlot returns the slot where the stack put the boot disk. The VM's note has it. Without a note, it comes from
// state, or else from the boot order.
func bootSlot(o ownedVM, last *claimRecord) string {
	if o.note == nil && last != nil {
		if disk, found := o.Config.Disk(cmp.Or(last.Status.Disk, firstSlot)); found {
			return disk.Slot
		}
	}
	if o.note != nil && o.note.Boot != "" {
		return o.note.Boot
	}
	disk, _ := o.bootDisk()
	return disk.Slot
}

// keep writes the record of a VM that stays as it is.
func (p claimParams) keep(ctx context.Context, want claimSpec, boot string) error {
	canWait := !p.NeedsDisk
	err := update(ctx, want.ref(), func(o ownedVM) (pve.Params, error) {
		if o.note != nil && o.note.Address != want.Record.Address {
			canWait = false // The next run would look for the node at its old address.
		}
		if _, err := state.EraseNothing.Confirm(o.note.record(), want.Record); err != nil {
			return nil, err
		}
		next := *cmp.Or(o.note, &note{})
		next.MachineRecord, next.Boot = p.keptRecord(want.Record, o.note.record()), boot
		next.GenerationID = o.Config["vmgenid"]
		return o.noteChange(next), nil
	})
	if pve.ReadOnly(err) && canWait {
		resource.Warn(ctx,
			"Proxmox has no quorum, so a later run writes the record in the notes of VM %d", want.Placement.VMID)
		return nil
	}
	return err
}

// freeVMID makes sure that the VMID is free for a new VM.
func (p claimParams) freeVMID(ctx context.Context, last *claimRecord, want claimSpec) (Source, error) {
	source, err := p.Request.source(ctx)
	if err != nil {
		return source, err
	}
	left, err := deleteUnused(ctx, want.ref(), p.Erasure, want.Record)
	if err == nil && left.Presence != plan.Absent {
		err = left.NotOwnedError(want.ref())
	}
	if err == nil && last != nil {
		err = dropLeftovers(ctx, *last)
	}
	source.FreedFor = want.Placement.DiskGeneration
	return source, err
}
