// Package existing takes machines that something else made into use, and gives them back.
package existing

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{tenancy}

// Maker registers existing machines as an owner's.
func Maker(owner string) guest.Maker {
	return func(scope *step.Scope, n *plan.Node, host shell.Host, after pulumi.Resource) pulumix.Output[guest.Booted] {
		host.HostKey = Pinned(host, n.Slot)
		using := tenancyUsing{Belief: guest.Believe(n), Timeout: time.Duration(n.Pool.ReadyTimeout)}
		want := terms{Owner: owner, Slot: n.Slot, Login: host, Wipe: n.Pool.Wipe, Record: using.Wanted()}
		if want.Record != nil {
			want.Uninstaller = plan.Digest(uninstallFile)
		}
		held := tenancy.Register(scope, n.Name, want, pulumix.Val(using), step.After(after), using.Postpone("record", "uninstaller"))
		if n.Fresh() {
			return held.Got
		}
		// This waits for the step too, but is known in a preview, where a new record would otherwise seem to change all that follows.
		return pulumix.Apply(held.Resource.URN(), func(pulumi.URN) guest.Booted { return want.booted() })
	}
}

// Pinned is the host key that is declared, or else the one from the first contact.
func Pinned(declared shell.Host, slot plan.Slot) string {
	key, _ := shell.ParseHostKey(declared.HostKey)
	return cmp.Or(key, slot.Found.HostKey)
}

// Recall adds what earlier runs recorded of a node's machine, and returns how they logged in to it.
func Recall(past *step.Past, name string, applied *plan.Applied) (login shell.Host) {
	if last := tenancy.Last(past, name); last != nil {
		applied.Slot, applied.Machine = &last.Want.Slot, &plan.Machine{Incarnation: last.Want.Slot.Incarnation}
		applied.Address, applied.Wipes, login = last.Want.Slot.Found.Address, last.Want.Wipe, last.Want.Login
		if applied.Turn != nil {
			applied.Address = applied.Turn.Address
		}
	}
	return login
}

// Names lists the nodes of which state has a tenancy.
func Names(past *step.Past) []string { return slices.Sorted(maps.Keys(tenancy.All(past))) }
