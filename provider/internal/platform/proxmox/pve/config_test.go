package pve

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNumbersAreReadAsWritten(t *testing.T) {
	t.Parallel()
	var config Config
	require.NoError(t, json.Unmarshal([]byte(`{"memory": 1048576000, "cores": "2", "template": 1}`), &config))
	assert.Equal(t, Config{"memory": "1048576000", "cores": "2", "template": "1"}, config)
}

func TestBootDisk(t *testing.T) {
	t.Parallel()
	for want, config := range map[Disk]Config{
		{"scsi0", "local-lvm", "vm-1-disk-0", 20}:        {"scsi0": "local-lvm:vm-1-disk-0,discard=on,size=20G"},
		{"scsi0", "nfs", "9/base-9.raw/1/vm-1.qcow2", 4}: {"scsi0": "file=nfs:9/base-9.raw/1/vm-1.qcow2,size=3584M"},
		{"virtio1", "a", "b", 1024}: {
			"boot": "order=ide2;net0;virtio1", "ide2": "local:iso/x.iso,media=cdrom,size=1G",
			"net0":    "virtio=BC:24:11:00:00:01",
			"virtio1": "a:b,size=1T", "scsi0": "c:d,size=1G",
		},
		{"sata1", "a", "b", 2}: {"boot": "c", "bootdisk": "sata1", "sata1": "a:b,size=1073741825"},
		{}:                     {"ide2": "local-lvm:vm-1-cloudinit,media=cdrom"},
	} {
		disk, found := config.BootDisk()
		assert.Equal(t, want, disk)
		assert.Equal(t, want != Disk{}, found)
	}
}

func TestHasAgent(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]bool{
		"": false, "0,fstrim_cloned_disks=1": false, "1": true, "type=virtio,enabled=1": true,
	} {
		assert.Equal(t, want, Config{"agent": value}.HasAgent(), value)
	}
}
