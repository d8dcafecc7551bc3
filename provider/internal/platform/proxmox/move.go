package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resource"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// move takes a VM to another host, and its disks to other datastores. It compares with what Proxmox has now, so it also
// finishes a move that was interrupted.
type move struct {
	Host string `json:"host"`
	// Offline says that the node is out of service, and that its VM is powered off first.
	Offline bool `json:"offline,omitempty"`
	// Disks is plan.Node.DiskMoves.
	Disks map[string]string `json:"disks,omitempty"`
	// Datastore takes the other volumes whose storage the new host lacks.
	Datastore string `json:"datastore"`
}

func moveFor(n *plan.Node) *move {
	if !n.Moves() {
		return nil
	}
	return &move{Host: n.Host, Offline: n.Machine.MovesOffline, Disks: n.DiskMoves, Datastore: n.Datastore}
}

// moving makes a component's VMs move one at a time, also those that the plan does not order.
var moving sync.Mutex

const migrationTimeout = time.Hour

func (m move) run(ctx context.Context, ref pve.OwnerRef) error {
	moving.Lock()
	defer moving.Unlock()
	o, err := load(ctx, ref)
	if err == nil && o.VM.Host != m.Host {
		o, err = m.migrate(ctx, o)
	}
	if err != nil {
		return fmt.Errorf("migrating it to %s: %w", m.Host, err)
	}
	targets := m.targets(o)
	// The boot disk goes last, since the plan sees only that one of the disks that go with it.
	slots := slices.Sorted(maps.Keys(targets))
	if boot, _ := o.systemDisk(); targets[boot.Slot] != "" {
		slots = append(slices.DeleteFunc(slots, func(slot string) bool { return slot == boot.Slot }), boot.Slot)
	}
	for _, slot := range slots {
		resource.Progress(ctx, "moving %s to %s", slot, targets[slot])
		if err := o.VM.MoveDisk(ctx, slot, targets[slot]); err != nil {
			return fmt.Errorf("moving %s to %s: %w", slot, targets[slot], err)
		}
	}
	return nil
}

func (m move) migrate(ctx context.Context, o ownedVM) (ownedVM, error) {
	resource.Progress(ctx, "migrating to %s", m.Host)
	inventory, err := pve.From(ctx).Inventory(ctx)
	stops := false
	if err == nil && m.Offline {
		stops, err = o.VM.Running(ctx)
	}
	if err == nil && stops {
		err = o.VM.Shutdown(ctx, true)
	}
	if err == nil {
		_, err = o.VM.Migrate(ctx, m.Host, m.missingStorages(inventory, o))
		if err != nil && stops {
			err = errors.Join(err, o.VM.Start(context.WithoutCancel(ctx)))
		}
	}
	if err != nil {
		return o, err
	}
	ref := o.ref
	err = poll.Until(ctx, migrationTimeout, func(ctx context.Context) (err error) {
		if o, err = load(ctx, ref); err == nil && o.VM.Host != m.Host {
			return fmt.Errorf("it is still on %s; see what Proxmox's HA does with it", o.VM.Host)
		}
		return poll.Final(err)
	})
	return o, err
}

// targets returns the datastore for each slot whose disk has yet to move.
func (m move) targets(o ownedVM) map[string]string {
	targets := map[string]string{}
	boot, _ := o.systemDisk()
	for _, slot := range o.Config.OwnedBy(o.VM.ID) {
		disk, _ := o.Config.Disk(slot)
		var target string
		if isDataDisk(o.Config, slot) {
			target = m.Disks[strings.TrimPrefix(o.serial(slot), state.Serial(""))]
		} else if (slot == boot.Slot || o.isSystem(slot)) && disk.Datastore == boot.Datastore {
			target = m.Disks[plan.BootDisk]
		}
		if target != "" && target != disk.Datastore {
			targets[slot] = target
		}
	}
	return targets
}

// missingStorages maps each of the VM's storages that the new host lacks to one that its disks are declared on.
func (m move) missingStorages(inventory *pve.Inventory, o ownedVM) map[string]string {
	storages, targets := map[string]string{}, m.targets(o)
	for _, slot := range o.Config.Drives() {
		disk, _ := o.Config.Disk(slot)
		if _, there := inventory.Storage(m.Host, disk.Datastore); there {
			continue
		}
		if targets[slot] != "" {
			storages[disk.Datastore] = targets[slot]
		} else if storages[disk.Datastore] == "" {
			storages[disk.Datastore] = m.Datastore
		}
	}
	return storages
}

// movesOffline says whether Proxmox refuses a live migration, or the guest sees its host's own processor and so may
// crash after one.
func movesOffline(config pve.Config) bool {
	return slices.Contains([]string{"host", "max"}, config.CPUType()) || config["amd-sev"]+config["intel-tdx"] != "" ||
		config.Options("vga", "type")["clipboard"] == "vnc"
}
