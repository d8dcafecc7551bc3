package proxmoxve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/lab/plugins/bridge"
)

// clone copies the template to the VM's host. If it fails, the caller records nothing in state, even if a VM is left.
func (v *vm) clone(ctx context.Context) error {
	from := bridge.Child(v.state, "clone")
	source := &vm{api: v.api, node: cmp.Or(bridge.Text(from, "nodeName"), v.node), id: bridge.Number(from, "vmId")}
	storage := bridge.Text(from, "datastoreId")
	form := params{
		"newid": strconv.Itoa(v.id), "full": encode(from["full"]), "storage": storage,
		"name": bridge.Text(v.state, "name"), "description": bridge.Text(v.state, "description"),
		"pool": bridge.Text(v.state, "poolId"),
	}.given()

	direct := source.node == v.node
	if !direct {
		var err error
		direct, err = source.onSharedStorage(ctx)
		if err != nil {
			return err
		}
		if direct {
			form["target"] = v.node
		}
	}
	if err := source.cloneWithRetries(ctx, form, bridge.Number(from, "retries")); err != nil || direct {
		return err
	}

	atSource := &vm{api: v.api, node: source.node, id: v.id}
	if err := atSource.awaitUnlock(ctx); err != nil {
		return err
	}
	return wrap("error waiting for VM migration", atSource.task(ctx, "POST", "migrate",
		params{"target": v.node, "with-local-disks": "1", "targetstorage": storage}.given()))
}

func (v *vm) onSharedStorage(ctx context.Context) (bool, error) {
	config, err := v.config(ctx)
	if err != nil {
		return false, err
	}
	stores := map[string]bool{}
	for _, d := range drivesOf(config) {
		stores[d.store] = true
	}
	for _, store := range slices.Sorted(maps.Keys(stores)) {
		var s struct{ Shared int }
		if err := v.do(ctx, "GET", fmt.Sprintf("nodes/%s/storage/%s/status", v.node, store), nil, &s); s.Shared == 0 {
			return false, err
		}
	}
	return true, nil
}

// cloneWithRetries tries again whatever the failure was, even a VMID that is taken.
func (v *vm) cloneWithRetries(ctx context.Context, form params, attempts int) error {
	var failures []error
	for n, pause := 1, 10*time.Second; ; n, pause = n+1, 2*pause {
		err := v.task(ctx, "POST", "clone", form)
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("#%d: %w", n, err))
		if n >= attempts || sleep(ctx, pause) != nil {
			return fmt.Errorf("error waiting for VM clone: All attempts fail:\n%w", errors.Join(failures...))
		}
	}
}

// setUp configures a fresh clone and starts it.
func (v *vm) setUp(ctx context.Context) error {
	if err := v.awaitUnlock(ctx); err != nil {
		return err
	}
	config, err := v.config(ctx)
	if err != nil {
		return err
	}
	change := settingsFor(v.state, configured)
	if initialization := bridge.Child(v.state, "initialization"); initialization != nil {
		slot := cmp.Or(cloudInitDrive(config).slot, "ide2")
		if err := v.configure(ctx, params{"delete": slot}); err != nil {
			return err
		}
		change[slot] = fmt.Sprintf("file=%s:cloudinit,media=cdrom,", initialization["datastoreId"])
	}
	if err := v.configure(ctx, change); err != nil {
		return err
	}
	config, err = v.config(ctx)
	if err != nil {
		return err
	}
	if err := v.fitDisks(ctx, config); err != nil {
		return err
	}
	if v.state["started"] == true {
		if err := v.power(ctx, "start"); err != nil {
			return err
		}
	}
	return v.read(ctx)
}

func (v *vm) fitDisks(ctx context.Context, config params) error {
	for _, disk := range bridge.List[bridge.Object](v.state, "disks") {
		if err := v.fitDisk(ctx, disk, drivesOf(config)); err != nil {
			return err
		}
	}
	return nil
}

// fitDisk adds, moves or grows a disk.
func (v *vm) fitDisk(ctx context.Context, disk bridge.Object, drives map[string]drive) error {
	slot, store, size := bridge.Text(disk, "interface"), bridge.Text(disk, "datastoreId"), bridge.Number(disk, "size")
	present, ok := drives[slot]
	if !ok {
		format := cmp.Or(bridge.Text(disk, "fileFormat"), "qcow2")
		return wrap("disk update fails", v.configure(ctx, params{
			slot: fmt.Sprintf("file=%s:%d,format=%s,size=%d,%s", store, size, format, size<<30, diskOptions),
		}))
	}
	if size < present.gibibytes() {
		return fmt.Errorf("disk resize fails requests size (%dG) is lower than current size (%d)", size, present.bytes)
	}
	if store != present.store {
		if err := v.task(ctx, "POST", "move_disk", params{"disk": slot, "storage": store, "delete": "1"}); err != nil {
			return wrap("disk move fails", err)
		}
	}
	if size == present.gibibytes() {
		return nil
	}
	return wrap("disk resize fails", retryOn(ctx, "got timeout", func() error {
		return v.task(ctx, "PUT", "resize", params{"disk": slot, "size": strconv.Itoa(size << 30)})
	}))
}
