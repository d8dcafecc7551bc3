package libvirt

import (
	"context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/libvirt/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// pack saves the folders that are to be kept of the domain's boot disk. If that disk is unused, they are saved already.
func (p domainParams) pack(ctx context.Context, host virsh.Host, found virsh.Domain) error {
	ref := p.Claim.OwnerRef
	setDisk := func(gibibytes int) error {
		if gibibytes == 0 {
			return host.DropCarryDisk(ctx, ref)
		}
		if err := host.AddCarryDisk(ctx, ref, p.Claim.Placement.Datastore, gibibytes); err != nil {
			return err
		}
		return host.Restart(ctx, ref)
	}
	switch {
	case state.DecodeRecord(found.Record).DiskUnused():
		return nil
	case p.Carry == nil:
		return setDisk(0)
	case !found.Running:
		if err := host.Restart(ctx, ref); err != nil {
			return err
		}
	}
	return p.Carry.Pack(ctx, setDisk)
}
