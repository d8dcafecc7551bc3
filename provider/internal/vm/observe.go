package vm

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

const (
	// parallelReads leaves some of a host's few API workers to others.
	parallelReads = 8
	// glanceTimeout is for a question whose answer a run can do without.
	glanceTimeout = 15 * time.Second
)

// Recall adds what earlier runs recorded of a node's VM. It returns what that showed of itself.
func Recall(past *step.Past, name string, applied *plan.Applied) (booted guest.Booted) {
	if last := claim.Last(past, name); last != nil {
		applied.Slot = &last.Want.Slot
	}
	if last := guestStep.Last(past, name); last != nil {
		applied.Machine, booted = &last.Want, last.Got
	}
	applied.Cloned = step.Outputs[struct{}](past, cloneToken, name) != nil
	return booted
}

// Observe finds what has become of each of the VMIDs, and which other VMs bear the owner's mark.
func Observe(ctx context.Context, site pve.Site, owner string, ids []int) (vms map[int]plan.VM, strays []plan.VM, err error) {
	var mutex sync.Mutex
	vms = map[int]plan.VM{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		group.Go(func() error {
			title := pve.Title{Owner: owner, VMID: id}
			held, err := site.Client.LookPatiently(ctx, site.Inventory, title)
			if err != nil {
				return err
			}
			vm, err := describe(ctx, asOwn(title, held))
			mutex.Lock()
			defer mutex.Unlock()
			vms[id] = vm
			return err
		})
	}
	for _, id := range slices.Sorted(maps.Keys(site.Inventory.VMs)) {
		if slices.Contains(ids, id) || site.Inventory.VMs[id].Template || owner == spec.Unknown {
			continue
		}
		group.Go(func() error {
			if vm, found := stray(ctx, site, pve.Title{Owner: owner, VMID: id}); found {
				mutex.Lock()
				defer mutex.Unlock()
				strays = append(strays, vm)
			}
			return nil
		})
	}
	err = group.Wait()
	slices.SortFunc(strays, func(a, b plan.VM) int { return a.VMID - b.VMID })
	return vms, strays, err
}

// stray has no error, since most of the VMs that it looks at are other people's.
func stray(ctx context.Context, site pve.Site, title pve.Title) (vm plan.VM, found bool) {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	held, err := site.Client.Look(ctx, site.Inventory, title)
	if err != nil || held.Standing != pve.Ours || held.Config.IsTemplate() || isHelper(held.Config) {
		return plan.VM{}, false
	}
	vm, _ = describe(ctx, asOwn(title, held)) // Without an answer it counts as running.
	return vm, true
}

// isHelper says whether a VM only holds disks for another.
func isHelper(config pve.Config) bool {
	return strings.HasPrefix(config["description"], keeperNotes) || strings.HasPrefix(config["description"], donorNotes)
}

func describe(ctx context.Context, o own) (plan.VM, error) {
	vm := plan.VM{Host: o.VM.Host, Occupant: o.Occupant(), Mark: o.title.Mark()}
	switch {
	case o.Standing == pve.Free:
		vm.Standing = plan.Free
	case o.Standing == pve.Offline:
		vm.Standing = plan.Unseen
	case o.Hidden:
		vm.Standing = plan.Hidden
	case o.Standing == pve.Ours:
		vm.Standing = plan.Ours
	default:
		vm.Standing, vm.OtherOwner = plan.Foreign, o.Marked()
	}
	if vm.Standing != plan.Ours {
		return vm, nil
	}

	vm.Name, vm.VMID, vm.Record = o.Config["name"], o.VM.ID, o.note.record()
	vm.OtherDisks, vm.Protected = o.otherDisks(), o.Config.Protected()
	if vm.Record != nil {
		vm.Incarnation = vm.Record.Incarnation
	}
	boot, _ := o.systemDisk()
	vm.Datastore, vm.Disk = boot.Datastore, spec.GiB(boot.GiB)
	for serial, disk := range dataDisks(o.Config) {
		if vm.Disks == nil {
			vm.Disks = map[string]spec.DataDisk{}
		}
		vm.Disks[strings.TrimPrefix(serial, plan.Serial(""))] = spec.DataDisk{Size: spec.GiB(disk.GiB), Datastore: disk.Datastore}
	}
	if !o.VM.Stopped {
		return vm, nil
	}
	// The inventory lags, and a stopped node is restarted without a drain.
	running, err := o.VM.Running(ctx)
	vm.Stopped = err == nil && !running
	return vm, err
}

// Lease is the address that a running VM has from DHCP on its first NIC, or empty if it does not tell.
// Of was, it needs only the VMID in the Slot.
func Lease(ctx context.Context, site pve.Site, was plan.Applied) string {
	vm, listed := site.Inventory.VMs[was.Slot.VMID]
	if !listed {
		return ""
	}
	config, err := vm.Config(ctx)
	if err != nil {
		return ""
	}
	address, _ := vm.Address(ctx, config.MAC("net0"))
	return address
}

// HostKey is the one that a running VM's guest agent tells, or empty if it does not.
func HostKey(ctx context.Context, site pve.Site, vmID int) string {
	vm, listed := site.Inventory.VMs[vmID]
	if !listed {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	file, err := vm.ReadFile(ctx, hostKeyFile)
	if err != nil {
		return ""
	}
	key, _ := shell.ParseHostKey(file)
	return key
}
