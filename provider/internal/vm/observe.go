package vm

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// Recall adds what earlier runs recorded of a node's VM. It returns what that showed of itself.
func Recall(past *step.Past, name string, applied *plan.Applied) (booted guest.Booted) {
	if last := claim.Last(past, name); last != nil {
		applied.Slot = &last.Want.Slot
	}
	if last := guestStep.Last(past, name); last != nil {
		applied.Machine, booted = &last.Want, last.Got
	}
	return booted
}

// Observe finds what has become of each VMID. claimed holds those that the owner has a claim on.
func Observe(ctx context.Context, site pve.Site, owner string, claimed map[int]bool) (map[int]plan.VM, error) {
	var mutex sync.Mutex
	vms := map[int]plan.VM{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for id, isClaimed := range claimed {
		if _, listed := site.Inventory.VMs[id]; !listed && !isClaimed {
			continue // The claim makes sure of it, which saves a request for each new node.
		}
		group.Go(func() error {
			title := pve.Title{Owner: owner, VMID: id}
			held, err := site.Client.Look(ctx, site.Inventory, title)
			vm := plan.VM{Host: held.VM.Host, Occupant: held.Occupant(), Mark: title.Mark()}
			switch {
			case held.Standing == pve.Free:
				vm.Standing = plan.Free
			case held.Standing == pve.Offline:
				vm.Standing = plan.Unseen
			case held.Standing == pve.Ours, held.Standing == pve.Busy && isClaimed:
				vm.Standing = plan.Ours
			default:
				vm.Standing = plan.Foreign
			}
			if err == nil && held.Standing == pve.Ours && held.VM.Stopped {
				// The inventory lags, and a stopped node is restarted without a drain.
				var running bool
				running, err = held.VM.Running(ctx)
				vm.Stopped = !running
			}
			mutex.Lock()
			defer mutex.Unlock()
			vms[id] = vm
			return err
		})
	}
	return vms, group.Wait()
}

// Lease is the address that a running VM has from DHCP on its first NIC, or empty if it does not tell.
func Lease(ctx context.Context, site pve.Site, was plan.Applied) string {
	address, _ := site.Inventory.VMs[was.Slot.VMID].Address(ctx, was.Machine.Hardware.NICs[0].MAC)
	return address
}
