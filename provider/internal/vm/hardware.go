package vm

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
)

// Changes gives the keys that differ between a VM's configuration and the hardware that it should
// have. Whatever else the keys hold, such as MAC addresses and CPU flags, is kept.
func Changes(config pve.Config, want plan.Hardware) pve.Params {
	changes := pve.Params{}
	set := func(key, defaultName string, wanted pve.Options) {
		options := config.Options(key, defaultName)
		before := options.String()
		for name, value := range wanted {
			options[name] = value
		}
		if options.String() != before {
			changes[key] = options.String()
		}
	}
	set("cpu", "cputype", pve.Options{"cputype": want.CPUType})
	for i, nic := range want.NICs {
		set("net"+strconv.Itoa(i), "model", pve.Options{"bridge": nic.Bridge, "tag": unlessZero(nic.VLAN), "mtu": unlessZero(nic.MTU)})
		set("ipconfig"+strconv.Itoa(i), "", pve.Options{"ip": nic.Address, "gw": nic.Gateway})
	}
	if config["cores"] != strconv.Itoa(want.Cores) || !slices.Contains([]string{"", "1"}, config["sockets"]) {
		changes["cores"], changes["sockets"] = want.Cores, 1
	}
	if config.Options("memory", "current")["current"] != strconv.Itoa(int(want.Memory)) {
		// Ballooning takes memory that the kubelet has promised to pods.
		changes["memory"], changes["balloon"] = strconv.Itoa(int(want.Memory)), 0
	}
	switch servers := strings.Join(want.DNS, " "); servers {
	case config["nameserver"]:
	case "":
		changes["delete"] = "nameserver"
	default:
		changes["nameserver"] = servers
	}
	return changes
}

func unlessZero(number int) string {
	if number == 0 {
		return ""
	}
	return strconv.Itoa(number)
}

// refit gives a VM the hardware that it should have, powering it off only if something differs.
// It goes by what Proxmox has now, so that it also finishes a refit that was interrupted.
func refit(ctx context.Context, held pve.Holding, want plan.Hardware) error {
	changes := Changes(held.Config, want)
	disk, hasDisk := held.Config.BootDisk()
	grows := hasDisk && disk.GiB < int(want.Disk)
	if len(changes) > 0 || grows {
		step.Status(ctx, "shutting down to change the hardware")
		if err := held.VM.Shutdown(ctx, true); err != nil {
			return err
		}
	}
	if len(changes) > 0 {
		if err := held.VM.Configure(ctx, changes); err != nil {
			return err
		}
	}
	if grows {
		if err := held.VM.Grow(ctx, disk.Slot, int(want.Disk)); err != nil {
			return err
		}
	}
	return held.VM.Start(ctx)
}

// relist changes how Proxmox files a VM. Tags that were added by hand stay.
func relist(ctx context.Context, held pve.Holding, was, want plan.Listing) error {
	tags := strings.FieldsFunc(held.Config["tags"], func(r rune) bool { return strings.ContainsRune(";, ", r) })
	tags = slices.DeleteFunc(tags, func(tag string) bool { return slices.Contains(was.Tags, tag) || slices.Contains(want.Tags, tag) })
	err := held.VM.Configure(ctx, pve.Params{"tags": strings.Join(append(tags, want.Tags...), ";"), "onboot": pve.Bit(want.OnBoot)})
	if err != nil || was.ResourcePool == want.ResourcePool {
		return err
	}
	return held.VM.MoveToPool(ctx, want.ResourcePool)
}
