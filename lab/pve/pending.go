package pve

import (
	"cmp"
	"maps"
	"slices"
)

// liveOptions take effect on a running VM. The cloud-init ones reach the guest at its next start.
const liveOptions = `cpulimit cpuunits description hookscript lock migrate_downtime migrate_speed name onboot
	protection shares startup tags unused vmstatestorage ` + cloudInitOptions

// applyPending makes all pending changes to a stopped VM, and the hot-pluggable ones to a running VM.
func (s *Simulator) applyPending(v *vm) error {
	running := s.running(v)
	for _, key := range v.pending.keys() {
		old, value := v.config[key], v.pending[key]
		if running && old != value && !canHotplug(v.config, key, value) {
			continue
		}
		delete(v.pending, key)
		v.config[key] = value
		if value == "" {
			delete(v.config, key)
		}
		if file := parseDrive(value).file; isDrive(key) && file != parseDrive(old).file {
			if err := s.detach(v, parseDrive(old)); err != nil {
				return err
			}
		}
	}
	// Proxmox drops the entry of an unused disk that is in a drive, whenever it writes the config.
	for _, key := range v.config.keys() {
		if file := parseDrive(v.config[key]).file; isDrive(key) {
			maps.DeleteFunc(v.config, func(key, unused string) bool {
				return family(key) == "unused" && unused == file
			})
		}
	}
	return nil
}

func unplugsBootDisk(config Params, key, value string) bool {
	old := parseDrive(config[key])
	return config.has(key) && isDisk(key, old) && slices.Contains(bootOrder(config), key) &&
		old.file != parseDrive(value).file
}

func canHotplug(config Params, key, value string) bool {
	features := cmp.Or(config["hotplug"], "1")
	if features == "1" {
		features = "network,disk,usb"
	}
	enabled := func(feature string) bool { return slices.Contains(splitList(features), feature) }
	old := config[key]
	switch family(key) {
	case "net":
		return enabled("network")
	case "tablet":
		return enabled("usb")
	case "memory":
		return enabled("memory")
	case "vcpus":
		return enabled("cpu")
	case "balloon":
		return (old == "0") == (value == "0")
	case "agent":
		device := func(text string) Params { return parseProperties(text, "enabled").without("fstrim_cloned_disks") }
		return old != "" && maps.Equal(device(old), device(value))
	case "ide", "sata", "scsi", "virtio":
		before, after := parseDrive(old), parseDrive(value)
		if before.isCDROM() && after.isCDROM() {
			return true
		}
		if before.file == after.file {
			return !slices.ContainsFunc([]string{"aio", "cache", "discard", "iothread", "queues", "ro", "ssd"},
				func(option string) bool { return before.options[option] != after.options[option] })
		}
		return enabled("disk") && listed("scsi virtio", family(key)) && !unplugsBootDisk(config, key, value)
	}
	return listed(liveOptions, family(key))
}
