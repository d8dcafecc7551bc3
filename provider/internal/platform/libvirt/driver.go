// Package libvirt makes VMs on libvirt hosts. Each VM is two resources: a LibvirtClaim, which alone deletes
// the domain, and a LibvirtDomain, which defines and starts it. Package virsh runs the commands.
package libvirt

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/libvirt/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Resources implements platform.Platform.
func (Platform) Resources() []resource.AnyType { return []resource.AnyType{claim, domain} }

// AddFootprint implements platform.Platform.
func (Platform) AddFootprint(stack spec.Stack, n config.Node, footprint *state.Footprint) {
	for _, host := range stack.Libvirt {
		footprint.AddDomain(n.Name, cmp.Or(host.SSH, &spec.SSHHost{}).Address)
	}
}

// NewDriver implements platform.Platform.
func (Platform) NewDriver(stack spec.Stack, _ func(string) string) platform.Driver {
	return driver{hosts: stack.Libvirt}
}

type driver struct {
	Platform
	hosts map[string]spec.Libvirt
}

// Recorded implements platform.Driver.
func (driver) Recorded(prior *state.Prior) []string {
	return slices.Concat(claim.Names(prior), domain.Names(prior))
}

// Load implements platform.Driver.
func (driver) Load(prior *state.Prior, name string, record *plan.NodeRecord) {
	if last := claim.Last(prior, name); last != nil {
		record.Placement = &last.Spec.Placement
	}
	platform.LoadBoot(record, domain.Last(prior, name))
}

// Observe also asks the hosts that the stack no longer declares, as long as state has a domain on them.
func (d driver) Observe(ctx context.Context, c platform.Component, facts *plan.Facts) error {
	hosts := map[string]spec.Libvirt{}
	for _, name := range c.Names {
		if last := claim.Last(c.Prior, name); last != nil {
			hosts[last.Spec.Placement.Host] = last.Spec.Host
		}
	}
	maps.Copy(hosts, d.hosts)
	return observeHosts(ctx, hosts, c.Owner, c.Names, facts)
}

// HostKey does not ask the libvirt host, since a domain's host key is derived from the stack's SSH key.
func (driver) HostKey(
	_ context.Context, c platform.Component, name string, record plan.NodeRecord, _ plan.Machine,
) string {
	return ssh.PublicKey(privateHostKey(name, record.Placement.DiskGeneration, c.Key))
}

// Keep implements platform.Driver.
func (driver) Keep(scope *resource.Scope, prior *state.Prior, name string, after pulumi.Resource) {
	claim.Keep(scope, prior, name, after)
}

// Registrar implements platform.Driver.
func (d driver) Registrar(_ *resource.Scope, c platform.Component) platform.Registrar {
	return func(
		scope *resource.Scope, n *plan.Node, login ssh.Host, after pulumi.Resource,
	) pulumix.Output[guest.Booted] {
		decision := platform.DecisionFor(n)
		want := claimSpec{
			OwnerRef: virsh.OwnerRef{Owner: c.Owner, Name: n.Name}, Placement: n.Placement, Host: d.hosts[n.Host],
			Record: decision.RecordForSpec(),
		}
		for _, name := range slices.Sorted(maps.Keys(n.Disks)) {
			want.Serials = append(want.Serials, state.Serial(name))
		}
		claiming := claimParams{Decision: decision}
		if n.Machine.Presence == plan.Owned && n.Machine.Host != n.Host {
			claiming.Former = &claimSpec{
				OwnerRef:  want.OwnerRef,
				Placement: state.Placement{Host: n.Machine.Host, Datastore: n.Machine.Datastore},
				Host:      d.hosts[n.Machine.Host],
			}
		}
		claimed := claim.Register(scope, n.Name, want, pulumix.Val(claiming), resource.After(after),
			decision.IgnoreWhileUnreachable("record"))
		params := domainParams{
			Decision: decision, Claim: want, Image: config.SourceImage(n.Template), Login: login,
			Timeout: time.Duration(n.Pool.ReadyTimeout), Carry: c.Carry(n), HostKey: n.Was.HostKey,
		}
		return domain.Register(scope, n.Name, n.Boot, pulumix.Val(params), resource.After(claimed.Resource)).Status
	}
}
