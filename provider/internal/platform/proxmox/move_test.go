package proxmox

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

func vmWith(config pve.Config) ownedVM {
	return ownedVM{VMStatus: pve.VMStatus{VM: pve.VM{ID: 101, Host: "pve1"}, Config: config}}
}

func TestOnlyTheStacksDisksMove(t *testing.T) {
	t.Parallel()
	vm := vmWith(pve.Config{
		"scsi0": "slow:vm-101-disk-0,size=8G", "efidisk0": "slow:vm-101-disk-1,size=4M",
		"scsi1": "slow:vm-101-disk-2,size=1G", "ide2": "slow:vm-101-cloudinit,media=cdrom",
		"virtio1": "slow:vm-101-disk-3,size=1G,serial=data-a", "virtio2": "big:vm-101-disk-0,size=1G,serial=data-b",
	})
	m := move{Disks: map[string]string{plan.BootDisk: "fast", "b": "big"}}
	assert.Equal(t, map[string]string{"scsi0": "fast", "efidisk0": "fast"}, m.targets(vm))
}

func TestAFailedMigrationLeavesTheVMOnOrOffAsItWas(t *testing.T) {
	t.Parallel()
	for stopped, writes := range map[bool][]string{true: nil, false: {"POST shutdown", "POST start"}} {
		vm := markedVM(nil)
		vm.stopped = stopped
		err := move{Host: "pve2", Offline: true}.run(pve.WithClient(t.Context(), vm.serve(t)), refTo(101))
		require.ErrorContains(t, err, "no such cluster node")
		assert.Equal(t, writes, vm.writes)
	}
}

func TestWhatTiesAVMToItsHost(t *testing.T) {
	t.Parallel()
	vm := vmWith(pve.Config{
		"scsi0": "local-lvm:vm-101-disk-0,size=8G", "ide2": "local-lvm:vm-101-cloudinit,media=cdrom",
		"ide3": "none,media=cdrom", "usb0": "host=spice", "serial0": "socket",
		"scsi1": "database-ssd:101/vm-101-disk-0.raw,size=1G",
	})
	assert.Empty(t, vm.ties(inventory(t), "pve2"))
	for slot, value := range map[string]string{
		"hostpci0": "mapping=gpu", "usb1": "host=1-2", "serial1": "/dev/ttyS0", "scsi1": "local-lvm:vm-9999-pvc-1,size=1G",
		"scsi2": "/dev/sdb,size=1T", "ide0": "local:iso/a.iso,media=cdrom",
		"scsi3": "local-zfs:base-9000-disk-0/vm-101-disk-1,size=8G",
	} {
		assert.Len(t, vmWith(pve.Config{slot: value}).ties(inventory(t), "pve2"), 1, value)
	}
}

func TestACarryDiskStaysWhileItHasTheOnlyCopy(t *testing.T) {
	t.Parallel()
	vm := markedVM(&state.MachineRecord{Node: "h-w-1", DiskGeneration: 2, Used: 1})
	vm.config["virtio1"] = "local-lvm:vm-101-disk-2,size=2G,serial=proxk3s-carry"
	require.NoError(t, dropCarryDisk(pve.WithClient(t.Context(), vm.serve(t)), claimOf(state.MachineRecord{}).ref()))
	assert.Contains(t, vm.config, "virtio1")
	assert.NotContains(t, vm.config, "delete")
}

// A record that was lost is written again as in use, also before the volumes are unpacked.
func TestAMoveKeepsACarryDiskWhateverTheRecordSays(t *testing.T) {
	t.Parallel()
	record := state.MachineRecord{Node: "h-w-1", DiskGeneration: 2, Used: 2}
	vm := markedVM(&record)
	vm.config["virtio1"] = "local-lvm:vm-101-disk-2,size=2G,serial=proxk3s-carry"
	params := claimParams{Move: &move{Host: "pve1"}}
	_, err := params.run(pve.WithClient(t.Context(), vm.serve(t)), nil, claimOf(record))
	require.NoError(t, err)
	assert.Contains(t, vm.config, "virtio1")
	assert.NotContains(t, vm.config, "delete")
}
