package proxmoxve

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// rebooting are the properties whose change reboots the VM. Nothing turns that off.
var rebooting = []string{
	"agent", "cpu", "initialization", "memory", "networkDevices", "operatingSystem", "serialDevices", "vga",
}

// update applies the changed properties, whose new values are in state.
func (v *vm) update(ctx context.Context, changed []string) error {
	has := func(name string) bool { return slices.Contains(changed, name) }
	if has("poolId") {
		return bridge.NotModelled("a change of poolId")
	}
	config, err := v.config(ctx)
	if err != nil {
		return err
	}
	change := settingsFor(v.state, append(changed, "name"))
	for key, block := range map[string]string{"affinity": "cpu", "hugepages": "memory"} {
		if has(block) && config[key] != "" && change[key] == "" {
			change["delete"] = strings.TrimSuffix(key+","+change["delete"], ",")
		}
	}
	reboot := slices.ContainsFunc(rebooting, has)
	for _, disk := range bridge.List[bridge.Object](v.state, "disks") {
		if d, ok := drivesOf(config)[bridge.Text(disk, "interface")]; ok && has("disks") {
			change[d.slot] = fmt.Sprintf("file=%s,size=%d,%s", d.volume, d.bytes, diskOptions)
			reboot = reboot || d.options["aio"] != "io_uring" // as in a fresh clone, where it is unset
		}
	}
	if err := v.configure(ctx, change); err != nil {
		return err
	}
	if has("disks") {
		if err := v.fitDisks(ctx, config); err != nil {
			return err
		}
	}

	switch {
	case has("started") && v.state["started"] == true:
		err = v.power(ctx, "start")
	case has("started"):
		err = v.power(ctx, "shutdown")
	case reboot:
		err = v.reboot(ctx)
	}
	if err != nil {
		return err
	}
	return v.read(ctx)
}

func (v *vm) reboot(ctx context.Context) error {
	if s, err := v.status(ctx); err != nil || s.Status == "stopped" {
		return err
	}
	if err := v.task(ctx, "POST", "status/reboot", params{"timeout": v.seconds("timeoutReboot")}); err != nil {
		return wrap("error waiting for VM reboot", err)
	}
	// The task ends before the VM starts again. The real plugin misses the status "stopped" only
	// because it polls slowly.
	return sleep(ctx, time.Second)
}
