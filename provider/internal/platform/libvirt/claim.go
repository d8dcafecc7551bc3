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
	// Host and the Serials of the data disks are stored,
	// since the claim needs them after they are removed from the stack file.
	Host    spec.Libvirt         `json:"host"`
	Serials []string             `json:"serials,omitempty"`
	Record  *state.MachineRecord `json:"record,omitempty"`
}

type claimParams struct {
	platform.Decision
	// Former is where the node's domain is now, if the domain is to be created on another host.
	Former *claimSpec `json:"former,omitempty"`
}

// claim is the LibvirtClaim resource. It is recorded before its domain exists, so that no interruption can leave a
// domain that state does not know of. It updates the record of a domain that keeps its boot disk.
var claim = resource.Type[claimSpec, claimParams, resource.None]{
	Name:       "LibvirtClaim",
	SecretKeys: []string{"host"},
	Run: func(
		ctx context.Context, _ *resource.Record[claimSpec, resource.None], want claimSpec, params claimParams,
	) (resource.None, error) {
		var err error
		if params.Former != nil {
			want, err = *params.Former, params.Former.deleteUnused(ctx, params.Decision)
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
				c.Placement.Host, err, c.OwnerRef.ManualDelete())
			return nil
		}
		return err
	},
}

func (c claimSpec) writeRecord(ctx context.Context, decision platform.Decision) error {
	host, disconnect := connect(c.Placement.Host, c.Host)
	defer disconnect()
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

// deleteUnused deletes a domain that was never in use. It refuses any other domain, whose data disks would be lost.
func (c claimSpec) deleteUnused(ctx context.Context, decision platform.Decision) error {
	host, disconnect := connect(c.Placement.Host, c.Host)
	defer disconnect()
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

// release deletes the domain and its volumes, and then the base images that are no longer used.
func (c claimSpec) release(ctx context.Context) error {
	host, disconnect := connect(c.Placement.Host, c.Host)
	defer disconnect()
	found, err := host.Find(ctx, c.OwnerRef)
	if err != nil {
		return err
	}
	record := state.DecodeRecord(found.Record)
	if found.Presence == plan.Foreign || record != nil && record.Node != c.OwnerRef.Name {
		resource.Warn(ctx, "domain %s on %s is not this stack's node of that name, and was spared",
			c.OwnerRef.Name, c.Placement.Host)
		return nil
	}
	kept, err := host.Delete(ctx, c.OwnerRef, c.Serials)
	if err != nil {
		return err
	}
	if len(kept) > 0 {
		resource.Warn(ctx, "these disks of domain %s on %s were kept: %s", c.OwnerRef.Name, c.Placement.Host,
			strings.Join(kept, ", "))
	}
	if c.Placement.Datastore == "" { // The domain never had a disk.
		return nil
	}
	// Pulumi runs deletes last, so no new domain is still about to use an image.
	return host.DeleteUnusedImages(ctx, c.OwnerRef.Owner, c.Placement.Datastore)
}
