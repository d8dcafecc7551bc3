package proxmox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Source is the template or copy that a VM is cloned from, and what the clone must repeat of it.
type Source struct {
	VMID  int    `json:"vmId"`
	Host  string `json:"host"`
	Disk  string `json:"disk"`
	CDROM string `json:"cdrom"`
	Agent bool   `json:"agent"`
	// Built says that proxk3s built it, so that the guest agent is sure to be installed.
	Built bool `json:"built"`
	// Shared says that its storage is, in which case Proxmox clones straight to any host.
	Shared bool `json:"shared,omitempty"`
	// Linked says that the clone starts out sharing its blocks.
	Linked bool `json:"linked,omitempty"`
	// Disks are the slots of its further disks.
	Disks []string `json:"disks,omitempty"`
	// Vacated is the incarnation for which the claim left the VMID free.
	Vacated int `json:"vacated,omitempty"`
	// ImageStore is where the image is downloaded to, for a VM that has no template.
	ImageStore pve.Store `json:"imageStore,omitzero"`
}

// TemplateNotes starts the notes of every template that proxk3s builds.
const TemplateNotes = "Built by proxk3s"

// findSource picks the template or a copy of it, best one on the host that the clone goes to.
func findSource(ctx context.Context, inventory *pve.Inventory, order Request) (Source, error) {
	ids := append([]int{order.Template}, slices.Sorted(maps.Values(order.Copies))...)
	if local := slices.IndexFunc(ids, func(id int) bool { return inventory.VMs[id].Host == order.Host }); local > 0 {
		ids[0], ids[local] = ids[local], ids[0]
	}
	var failures []error
	for _, id := range ids {
		source, err := examine(ctx, inventory, id, order)
		if err == nil {
			return source, nil
		}
		failures = append(failures, err)
	}
	return Source{}, errors.Join(failures...)
}

func examine(ctx context.Context, inventory *pve.Inventory, id int, order Request) (Source, error) {
	template, found := inventory.VMs[id]
	if !found {
		return Source{},
			fmt.Errorf("there is no template %d that this login may audit; build it first, or fix the VMID", id)
	}
	if !inventory.Online[template.Host] {
		return Source{},
			fmt.Errorf("template %d is on %s, which is offline; bring that host back, or use a template on another",
				id, template.Host)
	}
	config, err := template.Config(ctx)
	if err != nil {
		return Source{}, err
	}
	disk, hasDisk := config.BootDisk()
	storage, _ := inventory.Storage(template.Host, disk.Datastore)
	custom := config.Options("cicustom", "")
	switch {
	case !config.IsTemplate():
		return Source{}, fmt.Errorf("VM %d is not a template; convert it with `qm template %d`, or fix the VMID", id,
			id)
	case !hasDisk:
		return Source{}, fmt.Errorf("template %d has no disk to boot from; use one made from a cloud image", id)
	case config.Protected():
		return Source{},
			fmt.Errorf("template %d is protected, and so would its clones be, which then cannot be set up; "+
				"run `qm set %[1]d --protection 0`", id)
	case custom["user"] != "" || custom["network"] != "":
		return Source{},
			fmt.Errorf("the cicustom of template %d would replace each node's name, key or address; "+
				"keep only its vendor part", id)
	case disk.GiB > int(order.Disk):
		return Source{}, fmt.Errorf("the disk of template %d has %dGiB; give the nodes at least that", id, disk.GiB)
	case order.Clone == spec.CloneLinked && disk.Datastore != order.Datastore:
		return Source{}, fmt.Errorf("a linked clone of template %d stays on %s; use that datastore, or clone: full",
			id, disk.Datastore)
	}
	if err := checkCrossHostClone(inventory, id, template.Host, disk.Datastore, order); err != nil {
		return Source{}, err
	}
	// A thin volume's snapshot takes a moment, and outlives the volume. Somebody else's template may have other disks.
	built := strings.HasPrefix(config["description"], TemplateNotes)
	linksFreely := built && storage.Type == "lvmthin" && template.Host == order.Host &&
		disk.Datastore == order.Datastore
	return Source{
		VMID: id, Host: template.Host, Disk: disk.Slot, CDROM: cdromSlot(config), Shared: storage.Shared,
		Disks: furtherDisks(config, id),
		Agent: config.HasAgent(), Built: built, Linked: order.Clone == spec.CloneLinked ||
			order.Clone == spec.CloneAuto && linksFreely,
	}, nil
}

func furtherDisks(template pve.Config, id int) (slots []string) {
	boot, _ := template.BootDisk()
	for _, slot := range template.OwnedBy(id) {
		if slot != boot.Slot && slot != efiSlot && slot != tpmSlot && !strings.HasPrefix(slot, "unused") {
			slots = append(slots, slot)
		}
	}
	return slots
}

// checkCrossHostClone is for a template on another host's own storage, which is cloned there and then migrated.
func checkCrossHostClone(inventory *pve.Inventory, id int, from, datastore string, order Request) error {
	if storage, _ := inventory.Storage(from, datastore); from == order.Host || storage.Shared {
		return nil
	}
	if order.Clone == spec.CloneLinked {
		return fmt.Errorf(
			"a linked clone of template %d cannot leave %s; add a copy of the template on %s, or use clone: full", id,
			from, order.Host)
	}
	if _, there := inventory.Storage(from, order.Datastore); !there &&
		inventory.CheckStorage(order.Host, order.Datastore, "images") == nil {
		return fmt.Errorf("template %d is cloned on %s, which has no storage %s; use a template that is on %s", id,
			from, order.Datastore, order.Host)
	}
	return nil
}

// cdromSlot finds room for the empty drive that the provider insists on. q35 may have only even IDE slots.
func cdromSlot(config pve.Config) string {
	slots := []string{"ide0", "ide2", "sata5"}
	for _, slot := range slots {
		if config[slot] == "" || strings.HasPrefix(config[slot], "none") {
			return slot
		}
	}
	return slots[0]
}
