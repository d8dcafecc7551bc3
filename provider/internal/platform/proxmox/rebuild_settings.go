package proxmox

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
)

// applySettings gives a VM with a new boot disk the other disks and settings that come from its template.
func (r rebuild) applySettings(ctx context.Context, vm pve.VM, donor pve.VMStatus, source Source) error {
	o, err := load(ctx, r.ref)
	if err != nil {
		return err
	}
	if old := o.Config.CloudInit(); old != "" {
		// A new cloud-init drive cannot be added in the same write that removes the old one.
		if err := vm.Configure(ctx, pve.Params{"delete": old}); err != nil {
			return err
		}
	}
	for _, slot := range append([]string{efiSlot, tpmSlot}, source.Disks...) {
		if _, taken := o.Config.Disk(slot); taken || donor.Config[slot] == "" {
			continue // The VM's own TPM may hold the keys to its data disks.
		}
		if err := giveDisk(ctx, donor, slot, vm); err != nil {
			return err
		}
	}
	return update(ctx, r.ref, func(o ownedVM) (pve.Params, error) {
		return r.settingChanges(o.Config, donor.Config), nil
	})
}

func (r rebuild) settingChanges(has, donor pve.Config) pve.Params {
	c := changes{config: has, params: pve.Params{"name": r.Login.Name}}
	hasPCI := slices.ContainsFunc(slices.Collect(maps.Keys(has)), func(key string) bool {
		return strings.HasPrefix(key, "hostpci")
	})
	if has["agent"] != "" || donor.HasAgent() {
		// Its other options stay: after a refresh, the ProxmoxVE provider refuses an agent that has no type.
		c.set("agent", "enabled", pve.Options{"enabled": strconv.Itoa(pve.Bit(donor.HasAgent()))})
	}
	for _, key := range []string{"bios", "machine", "scsihw", "ciupgrade", "cicustom"} {
		// Disks and devices that were added by hand may depend on these two.
		needed := key == "scsihw" || key == "machine" && hasPCI
		if donor[key] == "" && !needed {
			c.remove(key)
		} else if donor[key] != "" && donor[key] != has[key] {
			c.params[key] = donor[key]
		}
	}
	if has["serial0"] == "" {
		c.params["serial0"] = "socket"
	}
	if r.Request.ISO != "" {
		slot := driveSlot(has, installerSlot)
		c.params[slot], c.params["boot"] = r.Request.ISO+",media=cdrom", "order="+firstSlot+";"+slot
	} else {
		slot := driveSlot(has, cmp.Or(donor.CloudInit(), installerSlot))
		c.params[slot], c.params["citype"] = r.Request.Datastore+":cloudinit", "nocloud"
		maps.Copy(c.params, loginSettings(r.Login))
	}
	return c.done()
}

// driveSlot finds a slot for a CD drive, and prefers best. It may replace another CD drive, but not a disk.
func driveSlot(config pve.Config, best string) string {
	for _, slot := range []string{best, "ide2", "ide0", "sata4"} {
		if !isDisk(config, slot) {
			return slot
		}
	}
	return "sata5"
}
