package vm

import (
	"sync"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Maker registers VMs as an owner's, and the ProxmoxVE provider for a login with one endpoint. The provider
// finds what the login lacks in its environment.
func Maker(scope *step.Scope, owner string, login spec.Proxmox) guest.Maker {
	provider := sync.OnceValue(func() pulumi.ProviderResource { return newProvider(scope, login) })
	return func(scope *step.Scope, n *plan.Node, host shell.Host, after pulumi.Resource) pulumix.Output[guest.Booted] {
		title, creates := pve.Title{Owner: owner, VMID: n.Slot.VMID}, creates(n)
		order := orderFor(n, login.ImageDatastore)
		claimed := registerClaim(scope, n, title, claimUsing{Order: order, Login: host, Creates: creates}, after)

		// Which of the two it is goes by the slot, as an edit of the template must not make a VM anew.
		made := claimed.Resource
		switch {
		case !n.Slot.Cloned():
			using := creationUsing{Order: order, Login: host, Listing: n.Machine.Listing}
			if creates {
				using.Notes = firstNotes(title, firstRecord(n), Source{Disk: firstSlot})
			}
			made = creation.Register(scope, n.Name, creationWant{title, n.Slot.Incarnation}, pulumix.Val(using), step.After(made)).Resource
		case creates || n.Was.Cloned:
			made = clone(scope, n, title, claimed.Got, host, pulumi.Provider(provider()), step.After(made))
		}

		using := guestUsing{
			Title: title, Host: host, Installer: n.ISO != "", Timeout: time.Duration(n.Pool.ReadyTimeout),
			Fresh: n.Fresh(), Refits: n.Refits(), HostKey: knownKey(n),
		}
		if !creates {
			using.Was = n.Was.Machine
		}
		return guestStep.Register(scope, n.Name, n.Machine, pulumix.Apply(claimed.Got, func(source Source) guestUsing {
			using.Source = source
			return using
		}), step.After(made)).Got
	}
}

// creates says whether the node gets a new VM in this run. Any other keeps the one that it has, even through a rebuild.
func creates(n *plan.Node) bool {
	if n.VM.Standing != plan.Ours {
		return n.Fresh()
	}
	return erases(n) && n.VM.Record.NeverUsed() && n.VM.Record.Incarnation < n.Record.Incarnation && len(n.VM.OtherDisks) == 0
}

// erases says whether the node has a boot disk that goes in this run.
func erases(n *plan.Node) bool {
	erase, _ := confirm(n.Erasure, n.Fresh(), n.VM.Record, n.Record)
	return erase && n.VM.Standing == plan.Ours
}

// firstRecord is the one that the node's VM is created with.
func firstRecord(n *plan.Node) plan.Record {
	record := n.Record
	if n.VM.Record != nil {
		record = record.Over(n.VM.Record)
	}
	record.Used, record.HostKey = 0, ""
	return record
}

// knownKey is the host key of the disk that the node is to have, if that has booted.
func knownKey(n *plan.Node) string {
	if n.Fresh() {
		return ""
	}
	return n.Was.HostKey
}
