package facts

import (
	"context"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func (f *Fleet) observeProxmox(ctx context.Context) (err error) {
	for host, online := range f.Site.Inventory.Online {
		f.Offline[host] = !online
	}
	claimed := map[int]bool{}
	for _, n := range f.Declared {
		claimed[n.VMID] = false
	}
	for _, was := range f.Applied {
		if was.Slot != nil {
			claimed[was.Slot.VMID] = true
		}
	}
	delete(claimed, 0)
	f.VMs, err = vm.Observe(ctx, f.Site, f.owner, claimed)
	for name, was := range f.Applied {
		if was.On(spec.PlatformProxmox) && was.Leased() && f.VMs[was.Slot.VMID].Standing == plan.Ours && !f.VMs[was.Slot.VMID].Stopped {
			f.Leases[name] = vm.Lease(ctx, f.Site, was)
		}
	}
	return err
}
