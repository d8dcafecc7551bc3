// Package libvirt makes machines on a libvirt host. Each is two steps: a claim, which is all that ever
// deletes the domain, and the domain itself.
package libvirt

import (
	"maps"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{claim, domain}

// Maker registers domains as an owner's.
func Maker(owner string, hosts map[string]spec.Libvirt) guest.Maker {
	return func(scope *step.Scope, n *plan.Node, login shell.Host, after pulumi.Resource) pulumix.Output[guest.Booted] {
		belief := guest.Believe(n)
		want := claimWant{Title: virsh.Title{Owner: owner, Name: n.Name}, Slot: n.Slot, Host: hosts[n.Host], Record: belief.Wanted()}
		for _, name := range slices.Sorted(maps.Keys(n.Disks)) {
			want.Serials = append(want.Serials, plan.Serial(name))
		}
		claiming := claimUsing{Belief: belief}
		if n.VM.Standing == plan.Ours && n.VM.Host != n.Host {
			claiming.Former = &claimWant{Title: want.Title, Slot: plan.Slot{Host: n.VM.Host, Datastore: n.VM.Datastore}, Host: hosts[n.VM.Host]}
		}
		claimed := claim.Register(scope, n.Name, want, pulumix.Val(claiming), step.After(after), belief.Postpone("record"))
		using := domainUsing{
			Belief: belief, Claim: want, Image: resolve.SourceImage(n.Template), Login: login, Timeout: time.Duration(n.Pool.ReadyTimeout),
		}
		return domain.Register(scope, n.Name, n.Machine, pulumix.Val(using), step.After(claimed.Resource)).Got
	}
}

// Recall adds what earlier runs recorded of a node's domain. It returns what that showed of itself, and its host.
func Recall(past *step.Past, name string, applied *plan.Applied) (booted guest.Booted, host spec.Libvirt) {
	if last := claim.Last(past, name); last != nil {
		applied.Slot, host = &last.Want.Slot, last.Want.Host
	}
	if last := domain.Last(past, name); last != nil {
		applied.Machine, booted = &last.Want, last.Got
	}
	return booted, host
}

// Names lists the nodes of which state has a claim or a domain.
func Names(past *step.Past) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(claim.All(past))), maps.Keys(domain.All(past)))
	slices.Sort(names)
	return slices.Compact(names)
}
