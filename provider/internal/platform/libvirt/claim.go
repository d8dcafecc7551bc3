package libvirt

import (
	"context"
	"fmt"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/libvirt/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

type claimSpec struct {
	OwnerRef  virsh.OwnerRef  `json:"title"`
	Placement state.Placement `json:"slot"`
	// Host is kept for the day that it is no longer in the stack file, and so are the Serials of the data disks.
	Host    spec.Libvirt         `json:"host"`
	Serials []string             `json:"serials,omitempty"`
	Record  *state.MachineRecord `json:"record,omitempty"`
}

type claimParams struct {
	platform.Decision
	// Former is where the node's domain is, if it is to be made on another host.
	Former *claimSpec `json:"former,omitempty"`
}

// claim is recorded before its domain exists, so that no interruption can leave one that state does not know of.
// It keeps the record of a domain whose boot disk stays.
var claim = resource.Type[claimSpec, claimParams, resource.None]{
	Name:       "LibvirtClaim",
	SecretKeys: []string{"host"},
	Run: func(
		ctx context.Context, _ *resource.Record[claimSpec, resource.None], want claimSpec, params claimParams,
	) (resource.None, error) {
		var err error
		if params.Former != nil {
			want, err = *params.Former, params.Former.abandon(ctx, params.Decision)
		} else if params.Seen && !params.NeedsDisk {
			err = want.writeRecord(ctx, params.Decision)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", describeDomain(want.OwnerRef.Name, want.Placement.Host), err)
		}
		return resource.None{}, err
	},
	Delete: func(ctx context.Context, last resource.Record[claimSpec, resource.None]) error {
		c := last.Spec
		err := c.release(ctx)
		if offline(ctx, err) {
			resource.Warn(ctx, "domain %s is left behind on %s: %v; when that is back, %s", c.OwnerRef.Name,
				c.Placement.Host, err, c.OwnerRef.Remedy())
			return nil
		}
		return err
	},
}

func (c claimSpec) writeRecord(ctx context.Context, decision platform.Decision) error {
	host, hangUp := connect(c.Placement.Host, c.Host)
	defer hangUp()
	found, err := host.Find(ctx, c.OwnerRef)
	if err != nil {
		return err
	}
	record, _, err := decide(decision, found)
	if err != nil {
		return err
	}
	return host.WriteRecord(ctx, c.OwnerRef, state.EncodeRecord(record))
}

// abandon deletes a domain that never got as far as being used. Any other would take its data disks with it.
func (c claimSpec) abandon(ctx context.Context, decision platform.Decision) error {
	host, hangUp := connect(c.Placement.Host, c.Host)
	defer hangUp()
	found, err := host.Find(ctx, c.OwnerRef)
	if err != nil {
		return err
	}
	if found.Presence == plan.Owned {
		record := state.DecodeRecord(found.Record)
		if erase, _ := decision.Erasure.Confirm(record, decision.Record); !erase || !record.NeverUsed() {
			return fmt.Errorf("it has been in use, and stays where it is; set its host to %s", c.Placement.Host)
		}
	}
	return c.release(ctx)
}

func (c claimSpec) release(ctx context.Context) error {
	host, hangUp := connect(c.Placement.Host, c.Host)
	defer hangUp()
	found, err := host.Find(ctx, c.OwnerRef)
	if err != nil {
		return err
	}
	if record := state.DecodeRecord(found.Record); found.Presence == plan.Foreign ||
		record != nil && record.Node != c.OwnerRef.Name {
		resource.Warn(ctx, "domain %s on %s is not this stack's node of that name, and was spared",
			c.OwnerRef.Name, c.Placement.Host)
		return nil
	}
	spared, err := host.Delete(ctx, c.OwnerRef, c.Serials)
	if err != nil {
		return err
	}
	if len(spared) > 0 {
		resource.Warn(ctx, "of domain %s on %s, these disks were kept: %s", c.OwnerRef.Name, c.Placement.Host,
			strings.Join(spared, ", "))
	}
	if c.Placement.Datastore == "" { // It was abandoned before it had a disk.
		return nil
	}
	// Pulumi deletes last, so by then no new domain is about to use an image.
	return host.Sweep(ctx, c.OwnerRef.Owner, c.Placement.Datastore)
}
