// Package vm makes machines on Proxmox VE. Each is three resources:
//
//   - a claim, which keeps the VM's record, and is all that ever erases a disk or deletes the VM;
//   - a ProxmoxVE VirtualMachine, which clones the template, or else a creation;
//   - a guest, which sets the hardware, boots the VM and pins its host key.
//
// It is the only package that imports the ProxmoxVE SDK.
package vm

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{claim, creation, guestStep, guardStep}

type claimWant struct {
	Owner string    `json:"owner"`
	Slot  plan.Slot `json:"slot"`
	// Keeps says that the VM has data disks, and so may have a keeper.
	Keeps bool `json:"keeps,omitempty"`
	// Record lacks what only the VM knows.
	Record plan.Record `json:"record,omitzero"`
	// Mend is when a run last found the VM's record other than it should be.
	Mend string `json:"mend,omitempty"`
}

func (w claimWant) title() pve.Title { return pve.Title{Owner: w.Owner, VMID: w.Slot.VMID} }

type claimUsing struct {
	Order Order      `json:"order"`
	Login shell.Host `json:"login"`
	// Creates says that a VM is made next, so that the VMID has to be free.
	Creates bool `json:"creates,omitempty"`
	// Erases says that the plan found a boot disk to erase.
	Erases  bool         `json:"erases,omitempty"`
	Fresh   bool         `json:"fresh,omitempty"`
	Erasure plan.Erasure `json:"erasure,omitempty"`
	HostKey string       `json:"hostKey,omitempty"`
}

type claimRecord = step.Record[claimWant, Source]

// claim is recorded before its VM exists, so that no interruption can leave a VM that state does not know of.
var claim = step.Kind[claimWant, claimUsing, Source]{
	Name: "Claim",
	Run: func(ctx context.Context, last *claimRecord, want claimWant, using claimUsing) (Source, error) {
		source, err := using.run(ctx, last, want)
		if err != nil {
			err = fmt.Errorf("%s: %w", want.Record.Node, err)
		}
		return source, err
	},
	Delete: remove,
}

func registerClaim(scope *step.Scope, n *plan.Node, title pve.Title, using claimUsing, after pulumi.Resource) step.Step[Source] {
	using.Fresh, using.Erases, using.Erasure, using.HostKey = n.Fresh(), erases(n), n.Erasure, knownKey(n)
	want := claimWant{Owner: title.Owner, Slot: n.Slot, Keeps: len(n.Disks) > 0, Record: n.Record}
	want.Record.Used, want.Record.HostKey = 0, ""
	opts := []pulumi.ResourceOption{step.After(after)}
	found := n.VM.Record
	if n.VM.Standing == plan.Ours && (using.Erases || found == nil || *found != using.kept(want.Record, found)) {
		want.Mend = time.Now().UTC().Format(time.RFC3339Nano)
	} else { // The last value stays, so that the run after a mend has nothing to do.
		opts = append(opts, pulumi.IgnoreChanges([]string{"want.mend"}))
	}
	return claim.Register(scope, n.Name, want, pulumix.Val(using), opts...)
}

// confirm is Erasure.Confirm. A fresh node whose unused disk has the wanted incarnation already gets that disk once more,
// since the run that made it may have ended before the VM was set up for it.
func confirm(erasure plan.Erasure, fresh bool, found *plan.Record, want plan.Record) (erase bool, err error) {
	if fresh && found.DiskUnused() && found.Incarnation == want.Incarnation {
		erasure = plan.Unused
		want.Incarnation++
	}
	return erasure.Confirm(found, want)
}

// kept is the record for a VM that keeps its boot disk.
func (u claimUsing) kept(want plan.Record, found *plan.Record) plan.Record {
	record := want.Over(found)
	if !record.DiskUnused() {
		record.HostKey = cmp.Or(record.HostKey, u.HostKey)
	}
	return record
}

func (u claimUsing) run(ctx context.Context, last *claimRecord, want claimWant) (Source, error) {
	title := want.title()
	if last != nil && last.Want.Slot.VMID != title.VMID {
		if err := abandon(ctx, *last, want.Record); err != nil {
			return Source{}, err
		}
		last = nil
	}
	if u.Creates {
		return u.vacate(ctx, last, want)
	}

	var source Source
	if last != nil && last.Want.Slot.Incarnation == want.Slot.Incarnation {
		source = last.Got
	}
	held, err := pve.From(ctx).Settle(ctx, title)
	switch {
	case err != nil || held.Standing == pve.Offline && !u.Fresh: // A later run finds that the record is still to be written.
		return source, err
	case held.Standing != pve.Ours:
		return source, held.Obstacle(title)
	}
	o := asOwn(title, held)
	erase, err := confirm(u.Erasure, u.Fresh, o.note.record(), want.Record)
	if err != nil || erase != u.Erases {
		return source, cmp.Or(err, plan.ErrChanged)
	}
	boot := bootSlot(o, last)
	if erase {
		return rebuild{claimUsing: u, title: title, want: want.Record, boot: boot}.run(ctx, o)
	}
	if source.Disk == "" && source.VMID == 0 {
		source.Agent = held.Config.HasAgent()
	}
	return source, u.keep(ctx, want, boot)
}

// bootSlot is where the stack put the boot disk. Only a VM without a note has to be judged by state, or by its boot order.
func bootSlot(o own, last *claimRecord) string {
	if o.note == nil && last != nil {
		if disk, found := o.Config.Disk(cmp.Or(last.Got.Disk, firstSlot)); found {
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
func (u claimUsing) keep(ctx context.Context, want claimWant, boot string) error {
	err := amend(ctx, want.title(), func(o own) (pve.Params, error) {
		if _, err := plan.Keep.Confirm(o.note.record(), want.Record); err != nil {
			return nil, err
		}
		next := *cmp.Or(o.note, &note{})
		next.Record, next.Boot = u.kept(want.Record, o.note.record()), boot
		return o.noting(next), nil
	})
	if pve.ReadOnly(err) && !u.Fresh {
		step.Warn(ctx, "Proxmox has no quorum, so a later run writes the record in the notes of VM %d", want.Slot.VMID)
		return nil
	}
	return err
}

// vacate sees that the VMID is free for a new VM.
func (u claimUsing) vacate(ctx context.Context, last *claimRecord, want claimWant) (Source, error) {
	source, err := u.Order.source(ctx)
	if err != nil {
		return source, err
	}
	left, err := discard(ctx, want.title(), u.Erasure, want.Record)
	if err == nil && left.Standing != pve.Free {
		err = left.Obstacle(want.title())
	}
	if err == nil && last != nil {
		err = dropLeftovers(ctx, *last)
	}
	source.Vacated = want.Slot.Incarnation
	return source, err
}
