package facts

import (
	"context"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/vm"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func (f *Fleet) observeProxmox(ctx context.Context) error {
	for host, online := range f.Site.Inventory.Online {
		f.Offline[host] = !online
	}
	ids, leased := map[int]bool{}, map[string]int{}
	for _, n := range f.Declared {
		ids[n.VMID] = true
		if n.Address == spec.DHCP && n.ISO == "" {
			leased[n.Name] = n.VMID
		}
	}
	for name, was := range f.Applied {
		if was.Slot == nil {
			continue
		}
		ids[was.Slot.VMID] = true
		if was.Leased() {
			leased[name] = was.Slot.VMID
		} else if was.Machine != nil {
			delete(leased, name) // It has a static address until its edit is applied.
		}
	}
	delete(ids, 0)
	vms, strays, err := vm.Observe(ctx, f.Site, f.owner, slices.Collect(maps.Keys(ids)))
	f.VMs, f.Strays = vms, append(f.Strays, strays...)
	for name, id := range leased {
		if vms[id].Standing == plan.Ours && !vms[id].Stopped {
			f.Leases[name] = vm.Lease(ctx, f.Site, plan.Applied{Slot: &plan.Slot{VMID: id}})
		}
	}
	return err
}
