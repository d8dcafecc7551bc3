// Package existing uses machines that something else made. Each has one resource, a HostClaim, which marks
// the machine as the stack's, and uninstalls K3s when the machine leaves the stack.
package existing

import (
	"cmp"
	"context"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Resources implements platform.Platform.
func (Platform) Resources() []resource.AnyType { return []resource.AnyType{claim} }

// AddFootprint implements platform.Platform.
func (Platform) AddFootprint(_ spec.Stack, n config.Node, footprint *state.Footprint) {
	footprint.AddHost(n.Login.Address)
	footprint.AddSites(cmp.Or(n.Login.Bastion, &spec.SSHHost{}).Address)
}

// NewDriver implements platform.Platform.
func (Platform) NewDriver(spec.Stack, func(string) string) platform.Driver { return driver{} }

// parallelLogins is how many machines are asked at once.
const parallelLogins = 32

type driver struct{ Platform }

// Recorded implements platform.Driver.
func (driver) Recorded(prior *state.Prior) []string { return claim.Names(prior) }

// Load implements platform.Driver.
func (driver) Load(prior *state.Prior, name string, record *plan.NodeRecord) {
	last := claim.Last(prior, name)
	if last == nil {
		return
	}
	placement := &last.Spec.Placement
	record.Placement, record.Boot = placement, &state.Boot{DiskGeneration: placement.DiskGeneration}
	record.Address, record.Wipes, record.Login = placement.HostInfo.Address, last.Spec.Wipe, last.Spec.Login
	if record.Drain != nil {
		record.Address = record.Drain.Address
	}
}

// Observe implements platform.Driver.
func (driver) Observe(ctx context.Context, c platform.Component, facts *plan.Facts) error {
	observeAll(ctx, c.Logins, c.Owner, facts)
	return nil
}

// HostKey finds nothing, since an existing machine's host key comes only from the user or from the first contact.
func (driver) HostKey(context.Context, platform.Component, string, plan.NodeRecord, plan.Machine) string {
	return ""
}

// Preflight has nothing to add to what Inspect has found.
func (driver) Preflight(context.Context, []*plan.Node, bool, *spec.Problems) {}

// Keep implements platform.Driver.
func (driver) Keep(scope *resource.Scope, prior *state.Prior, name string, after pulumi.Resource) {
	claim.Keep(scope, prior, name, after)
}

// Registrar implements platform.Driver.
func (driver) Registrar(_ *resource.Scope, c platform.Component) platform.Registrar {
	return func(
		scope *resource.Scope, n *plan.Node, host ssh.Host, after pulumi.Resource,
	) pulumix.Output[guest.Booted] {
		host.HostKey = guest.PinnedKey(host, n.Placement)
		params := claimParams{Decision: platform.DecisionFor(n), Timeout: time.Duration(n.Pool.ReadyTimeout)}
		want := claimSpec{
			Owner: c.Owner, Placement: n.Placement, Login: host, Wipe: n.Pool.Wipe, Record: params.RecordForSpec(),
		}
		if want.Record != nil {
			want.Uninstaller = state.Digest(uninstallFile)
		}
		claimed := claim.Register(scope, n.Name, want, pulumix.Val(params), resource.After(after),
			params.IgnoreWhileUnreachable("record", "uninstaller"))
		if n.NeedsDisk() {
			return claimed.Status
		}
		// The URN also waits for the claim, but it is known in a preview. With the status, a new record would seem to
		// change every resource that follows.
		return pulumix.Apply(claimed.Resource.URN(), func(pulumi.URN) guest.Booted { return want.booted() })
	}
}
