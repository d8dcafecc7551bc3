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

// Source is the template or template copy that a VM is cloned from, with the settings that the clone must repeat.
type Source struct {
	VMID  int    `json:"vmId"`
	Host  string `json:"host"`
	Disk  string `json:"disk"`
	CDROM string `json:"cdrom"`
	Agent bool   `json:"agent"`
	// Built says that proxk3s built the template, so the guest agent is sure to be installed.
	Built bool `json:"built"`
	// Shared says that the template's storage is shared, so Proxmox clones straight to any host.
	Shared bool `json:"shared,omitempty"`
	// Linked says that the clone is a linked clone, which starts out sharing the template's blocks.
	Linked bool `json:"linked,omitempty"`
	// Firewall says that the template's first NIC goes through Proxmox's firewall.
	Firewall bool `json:"firewall,omitempty"`
	// Disks are the slots of the template's extra disks.
	Disks []string `json:"disks,omitempty"`
	// FreedFor is the disk generation for which the claim has freed the VMID.
	FreedFor int `json:"vacated,omitempty"`
	// ImageStore is where the image is downloaded to, for a VM that has no template.
	ImageStore pve.Store `json:"imageStore,omitzero"`
}

// TemplateNotes starts the notes of every template that proxk3s builds.
const TemplateNotes = "Built by proxk3s"

// BuilderNotes starts the notes of a VM that is to become such a template.
const BuilderNotes = "Being built by proxk3s. Do not convert it by hand."

// findSource picks the template or a copy of it. It prefers one on the host that the clone goes to.
func findSource(ctx context.Context, inventory *pve.Inventory, request Request) (Source, error) {
	ids := append([]int{request.Template}, slices.Sorted(maps.Values(request.Copies))...)
	if local := slices.IndexFunc(ids, func(id int) bool { return inventory.VMs[id].Host == request.Host }); local > 0 {
		ids[0], ids[local] = ids[local], ids[0]
	}
	var failures []error
	for _, id := range ids {
		source, err := checkTemplate(ctx, inventory, id, request)
		if err == nil {
			return source, nil
		}
		failures = append(failures, err)
	}
	return Source{}, errors.Join(failures...)
}

// checkTemplate checks that a request can be cloned from template id, and describes that template.
func checkTemplate(ctx context.Context, inventory *pve.Inventory, id int, request Request) (Source, error) {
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
	case isUnfinishedTemplate(config):
		return Source{}, fmt.Errorf("template %d is not finished; run a plain `pulumi up` in the stack that builds it",
			id)
	case !config.IsTemplate():
		return Source{},
			fmt.Errorf("VM %d is not a template; convert it with `qm template %d`, or fix the VMID", id, id)
	case !hasDisk:
		return Source{}, fmt.Errorf("template %d has no disk to boot from; use one made from a cloud image", id)
	case config.Protected():
		return Source{}, fmt.Errorf("template %d is protected, so its clones would be too, and could not be set up; "+
			"run `qm set %[1]d --protection 0`", id)
	case custom["user"] != "" || custom["network"] != "":
		return Source{}, fmt.Errorf("the cicustom of template %d would replace each node's name, key or address; "+
			"keep only its vendor part", id)
	case disk.GiB > int(request.Disk):
		return Source{}, fmt.Errorf("the disk of template %d has %dGiB; give the nodes at least that", id, disk.GiB)
	case request.Clone == spec.CloneLinked && disk.Datastore != request.Datastore:
		return Source{}, fmt.Errorf("a linked clone of template %d stays on %s; use that datastore, or clone: full",
			id, disk.Datastore)
	}
	if err := checkCrossHostClone(inventory, id, template.Host, disk.Datastore, request); err != nil {
		return Source{}, err
	}
	// On LVM-thin, a linked clone is quick, and still works after its template is deleted. It is the default only for a
	// template that proxk3s built, since another template may have more disks.
	built := strings.HasPrefix(config["description"], TemplateNotes)
	linkByDefault := built && storage.Type == "lvmthin" && template.Host == request.Host &&
		disk.Datastore == request.Datastore
	return Source{
		VMID: id, Host: template.Host, Disk: disk.Slot, CDROM: cdromSlot(config), Shared: storage.Shared,
		Disks: extraDisks(config, id), Agent: config.HasAgent(), Built: built,
		Firewall: config.Options("net0", "model")["firewall"] == "1",
		Linked:   request.Clone == spec.CloneLinked || request.Clone == spec.CloneAuto && linkByDefault,
	}, nil
}

func extraDisks(template pve.Config, id int) (slots []string) {
	boot, _ := template.BootDisk()
	for _, slot := range template.OwnedBy(id) {
		if slot != boot.Slot && slot != efiSlot && slot != tpmSlot && !strings.HasPrefix(slot, "unused") {
			slots = append(slots, slot)
		}
	}
	return slots
}

// checkCrossHostClone checks a template on another host's local storage. Such a template is cloned on its own host, and
// the clone is then migrated.
func checkCrossHostClone(inventory *pve.Inventory, id int, from, datastore string, request Request) error {
	if storage, _ := inventory.Storage(from, datastore); from == request.Host || storage.Shared {
		return nil
	}
	if request.Clone == spec.CloneLinked {
		return fmt.Errorf("a linked clone of template %d cannot leave %s; "+
			"add a copy of the template on %s, or use clone: full", id, from, request.Host)
	}
	if _, there := inventory.Storage(from, request.Datastore); !there &&
		inventory.CheckStorage(request.Host, request.Datastore, "images") == nil {
		return fmt.Errorf("template %d is cloned on %s, which has no storage %s; use a template that is on %s", id,
			from, request.Datastore, request.Host)
	}
	return nil
}

// cdromSlot finds a slot for the empty CD drive that the ProxmoxVE provider always adds.
// A q35 machine may have only even IDE slots.
func cdromSlot(config pve.Config) string {
	slots := []string{"ide0", "ide2", "sata5"}
	for _, slot := range slots {
		if config[slot] == "" || strings.HasPrefix(config[slot], "none") {
			return slot
		}
	}
	return slots[0]
}

// isUnfinishedTemplate says whether a VM is one of proxk3s's builders. 0.1.0 gave those the template's notes from the
// start.
func isUnfinishedTemplate(vm pve.Config) bool {
	return strings.HasPrefix(vm["description"], BuilderNotes) ||
		strings.HasPrefix(vm["description"], TemplateNotes) && !vm.IsTemplate()
}
