package vm

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Recall adds what earlier runs recorded of a node's VM. It returns the pinned host key, if there is one.
func Recall(past *step.Past, name string, applied *plan.Applied) (hostKey string) {
	if last := claim.Last(past, name); last != nil {
		applied.Slot = &last.Want.Slot
	}
	if last := guest.Last(past, name); last != nil {
		applied.Machine, hostKey = &last.Want, last.Got.HostKey
	}
	return hostKey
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

// CheckRoom adds to problems whatever would keep the plan's new VMs from being made. If it is early,
// a template that is not there passes as one that is yet to be built.
func CheckRoom(ctx context.Context, inventory *pve.Inventory, stack spec.Stack, nodes []*plan.Node, early bool, problems *spec.Problems) {
	asked := map[string]bool{}
	for _, n := range nodes {
		template := stack.Templates[n.Pool.Template]
		order := OrderFor(n, template)
		key := n.PoolName + plan.Digest(order)
		if !n.Fresh() || asked[key] {
			continue
		}
		asked[key] = true
		if online, known := inventory.Online[n.Host]; !online {
			if !known { // The plan has refused a host that is only offline.
				problems.Add(hostPath(n, stack), "%v", inventory.CheckHost(n.Host))
			}
			continue
		}
		if err := inventory.CheckStorage(n.Host, n.Datastore, "images"); err != nil {
			path := n.Path(n.Own.Datastore != "", "datastore", "datastore")
			if n.Datastore == stack.Proxmox.Datastore {
				path = "proxmox.datastore"
			}
			problems.Add(path, "%v", err)
		}
		if _, there := inventory.VMs[template.ID()]; early && !there {
			continue
		}
		if err := checkSource(ctx, inventory, template, order, stack.Proxmox.Hosts[0]); err != nil {
			problems.Add(n.Path(false, "", "template"), "%v", err)
		}
	}
}

func hostPath(n *plan.Node, stack spec.Stack) string {
	if n.Own.Host == "" && slices.Equal(n.Pool.Hosts, stack.Proxmox.Hosts) {
		return "proxmox.hosts"
	}
	return n.Path(n.Own.Host != "", "host", "hosts")
}

// checkSource goes by the stack where the template may be yet to be built.
func checkSource(ctx context.Context, inventory *pve.Inventory, template spec.Template, order Order, firstHost string) error {
	home := cmp.Or(template.Host, inventory.VMs[template.VMID].Host, firstHost)
	if online, known := inventory.Online[home]; !template.Built() || known && !online {
		_, err := findSource(ctx, inventory, order)
		return err
	}
	if _, copied := template.Copies[order.Host]; copied || !inventory.Online[home] {
		return nil
	}
	return checkJourney(inventory, template.VMID, home, template.Datastore, order)
}
