package pve

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	otherVM   = "/nodes/pve1/qemu/200"
	csiVolume = "local-lvm:vm-9999-pvc-1"
)

// dataDisks are those that the running clone has.
func (c *testCluster) dataDisks() []DataDisk {
	c.t.Helper()
	boot, running := c.guests.Boot(101)
	require.True(c.t, running)
	return boot.DataDisks
}

func TestDataDiskKeepsItsContents(t *testing.T) {
	c := withClone(t, Config{})
	c.must("POST /nodes/pve1/qemu", "vmid=200", "protection=1",
		"virtio0=local-lvm:8,serial=data,backup=0", "scsi0=local-zfs:1")

	c.must("POST "+otherVM+"/move_disk", "disk=virtio0", "target-vmid=101", "target-disk=virtio1")
	require.Equal(t, "local-lvm:vm-101-disk-1,backup=0,serial=data,size=8G", c.vm(101).Config["virtio1"])
	require.NotContains(t, c.vm(200).Config, "virtio0")
	require.Len(t, c.dataDisks(), 1)
	contents := c.dataDisks()[0].Disk
	c.must("PUT "+clone+"/resize", "disk=virtio1", "size=+1G")
	require.Equal(t, []DataDisk{{contents, 9 * gib, "virtio-data"}}, c.dataDisks())
	c.must("PUT "+clone+"/config", "virtio1=local-lvm:vm-101-disk-1,serial=other")
	require.Empty(t, c.vm(101).Pending)
	require.Equal(t, "virtio-data", c.dataDisks()[0].ID, "a running guest keeps the old serial number")

	c.must("PUT "+clone+"/config", "delete=virtio1")
	require.Empty(t, c.dataDisks())
	c.must("POST "+clone+"/move_disk", "disk=unused0", "target-vmid=200", "target-disk=virtio0")
	require.Equal(t, "local-lvm:vm-200-disk-0,size=9G", c.vm(200).Config["virtio0"],
		"an unused disk has lost its options")

	c.must("POST "+otherVM+"/migrate", "target=pve2")
	c.must("POST "+clone+"/migrate", "target=pve2", "online=1", "with-local-disks=1")
	require.Empty(t, c.column("volid", "/nodes/pve1/storage/local-zfs/content"))
	c.must("POST /nodes/pve2/qemu/200/move_disk", "disk=virtio0", "target-vmid=101", "target-disk=scsi2")
	require.Equal(t, []DataDisk{{contents, 9 * gib, "scsi-0QEMU_QEMU_HARDDISK_drive-scsi2"}}, c.dataDisks())

	c.must("POST /nodes/pve2/qemu/200/move_disk", "disk=scsi0", "target-vmid=101", "target-disk=unused3")
	require.Equal(t, "local-zfs:vm-101-disk-0", c.vm(101).Config["unused3"])
	require.NotContains(t, c.vm(200).Config, "boot")
	require.Empty(t, c.Violations())
}

func TestRefusedReassignments(t *testing.T) {
	c := withClone(t, Config{})
	c.must("POST /nodes/pve1/qemu", "vmid=200", "scsi0=local-lvm:8,ssd=1", "scsi1=nfs:1", "ide0=none,media=cdrom")
	c.must("POST /nodes/pve1/qemu", "vmid=201")
	c.must("POST /nodes/pve2/qemu", "vmid=202")
	c.pveum("pveum acl modify /vms/201 --users proxk3s@pve --roles PVEAuditor\n" +
		"pveum acl modify /storage/nfs --users proxk3s@pve --roles PVEAuditor")
	before := c.Snapshot()
	for want, params := range map[string][]string{
		"500 Target disk key 'scsi0' is already in use for VM '101'": {"target-vmid=101"},
		"500 Both VMs need to be on the same node (pve1 != pve2)":    {"target-vmid=202"},
		"500 could not find target VM 203":                           {"target-vmid=203"},
		"500 Can't move disks from or to template VMs":               {"target-vmid=9000"},
		"must be different than source VMID":                         {"target-vmid=200"},
		"but not both":                                               {"target-vmid=101", "storage=nfs"},
		"either needs to be set":                                     {},
		"(/vms/201, VM.Config.Disk)":                                 {"target-vmid=201"},
		"(/storage/nfs, Datastore.AllocateSpace)":                    {"target-vmid=101", "disk=scsi1"},
		"500 Disk 'scsi5' for VM '200' does not exist":               {"target-vmid=101", "disk=scsi5"},
		"500 CD drive contents can't be moved":                       {"target-vmid=101", "disk=ide0"},
		"500 VM 101: detected modified configuration":                {"target-vmid=101", "target-digest=00"},
		"500 failed to parse source disk for target disk format":     {"target-vmid=101", "target-disk=virtio0"},
	} {
		c.refused(want, "POST "+otherVM+"/move_disk", append([]string{"disk=scsi0"}, params...)...)
	}
	c.refused("while the source VM is running - detach first", "POST "+clone+"/move_disk", "disk=scsi0",
		"target-vmid=200", "target-disk=scsi2")
	require.Equal(t, before, c.Snapshot())
}

func TestAllocatingVolumes(t *testing.T) {
	c := newTestCluster(t, Config{})
	allocate := func(storage string) string { return "POST /nodes/pve1/storage/" + storage + "/content" }
	require.Equal(t, csiVolume, c.must(allocate("local-lvm"), "vmid=9999", "filename=vm-9999-pvc-1", "size=1M"))
	require.Equal(t, "nfs:9999/vm-9999-pvc-2.qcow2",
		c.must(allocate("nfs"), "vmid=9999", "filename=vm-9999-pvc-2.qcow2", "size=2048"))
	require.EqualValues(t, "volume "+csiVolume+" on pve1, 4M\nvolume nfs:9999/vm-9999-pvc-2.qcow2 on every host, 2M\n",
		c.Snapshot())

	c.refused("already exists", allocate("local-lvm"), "vmid=9999", "filename=vm-9999-pvc-1", "size=1G")
	c.refused("illegal name 'pvc-1' - should be 'vm-9999-*'", allocate("local-zfs"), "vmid=9999",
		"filename=pvc-1", "size=1G")
	c.refused("unable to parse volume filename", allocate("nfs"), "vmid=9999", "filename=vm-9999-pvc-3", "size=1G")
	c.refused("different storage formats", allocate("nfs"), "vmid=9999", "filename=vm-9999-pvc-3.raw",
		"format=qcow2", "size=1G")
	c.refused("size: value does not match", allocate("nfs"), "vmid=9999", "filename=vm-9999-pvc-3.raw", "size=1T")
	c.pveum("pveum acl modify /storage/nfs --users proxk3s@pve --roles PVEAuditor")
	c.refused("(/storage/nfs, Datastore.AllocateSpace)", allocate("nfs"), "vmid=9999",
		"filename=vm-9999-pvc-3.raw", "size=1G")
}

func TestVolumeOfAnotherOwner(t *testing.T) {
	c := withClone(t, Config{})
	c.must("POST /nodes/pve1/storage/local-lvm/content", "vmid=9999", "filename=vm-9999-pvc-1", "size=1G")
	c.must("POST "+clone+"/config", "scsi1="+csiVolume+",backup=0")
	require.Len(t, c.dataDisks(), 1)
	c.must("PUT "+clone+"/config", "delete=scsi1")
	require.NotContains(t, c.vm(101).Config, "unused0")
	c.must("POST "+clone+"/config", "scsi1="+csiVolume)

	c.must("POST "+clone+"/clone", "newid=102")
	require.Equal(t, "local-lvm:vm-102-disk-1,size=1G", c.vm(102).Config["scsi1"])

	c.must("POST " + clone + "/status/stop")
	upid, err := c.try("POST "+clone+"/migrate", "target=pve2")
	require.ErrorContains(t, err, "migration aborted")
	require.Contains(t, c.column("t", taskURL(upid)+"/log"),
		"ERROR: can't migrate local disk '"+csiVolume+"': owned by other VM (owner = VM 9999)")

	c.must("DELETE "+clone, "destroy-unreferenced-disks=1")
	c.refused("task: unable to create VM 9999", "POST /nodes/pve1/qemu", "vmid=9999", "scsi0=local-lvm:1",
		"scsi1=local-lvm:vm-9999-missing")
	require.Equal(t, []any{csiVolume}, c.column("volid", "/nodes/pve1/storage/local-lvm/content", "vmid=9999"))

	c.pveum("pveum acl modify /vms/9999 --users proxk3s@pve --roles PVEAuditor")
	c.refused("(/vms/9999, VM.Config.Disk)", "PUT /nodes/pve1/qemu/102/config", "scsi2="+csiVolume)
}

func TestInstallerStartsWithNoGuest(t *testing.T) {
	c := newTestCluster(t, Config{})
	require.ErrorContains(t, c.PutFile("pve1", "local-lvm", "iso", "a.iso", nil), "not a file based storage")
	require.NoError(t, c.PutFile("pve1", "local", "iso", "a.iso", make([]byte, 2048)))
	c.refused("explicit 'media=cdrom' is required", "POST /nodes/pve1/qemu", "vmid=200", "ide2=local:iso/a.iso")
	c.refused("volume local:iso/a.iso does not exist", "POST /nodes/pve2/qemu", "vmid=200", "cdrom=local:iso/a.iso")
	c.must("POST /nodes/pve1/qemu", "vmid=200", "cdrom=local:iso/a.iso", "scsi0=local-lvm:8")
	require.Equal(t, "local:iso/a.iso,media=cdrom,size=2K", c.vm(200).Config["ide2"])

	c.must("POST " + otherVM + "/status/start")
	require.Equal(t, "running", c.vm(200).Status)
	require.False(t, c.guests.Running(200))
	c.must("POST " + otherVM + "/status/stop")
	c.must("DELETE "+otherVM, "destroy-unreferenced-disks=1")
	require.EqualValues(t, "volume local:iso/a.iso on pve1, 2K\n", c.Snapshot())
}

func TestWholeVMInOneRequest(t *testing.T) {
	c := newTestCluster(t, Config{})
	require.NoError(t, c.PutFile("pve1", "local", "import", "noble.qcow2", []byte(testImage)))
	c.must("POST /nodes/pve1/qemu", "vmid=200", "ide2=local-lvm:cloudinit",
		"scsi0=local-lvm:0,import-from=local:import/noble.qcow2", "virtio1=local-lvm:2,serial=a", "virtio2=nfs:3",
		"net0=virtio,bridge=vmbr0", "ipconfig0=ip=10.0.0.5/24", "net1=virtio,bridge=vmbr1", "ipconfig1=ip=dhcp")
	c.must("DELETE /nodes/pve1/storage/local/content/" + url.PathEscape("local:import/noble.qcow2"))
	c.must("POST " + otherVM + "/status/start")

	boot, _ := c.guests.Boot(200)
	require.Equal(t, []DataDisk{{"disk-2", 2 * gib, "virtio-a"}, {"disk-3", 3 * gib, ""}}, boot.DataDisks)
	require.Len(t, boot.NICs, 2)
	require.Contains(t, boot.Seed["network-config"], "dhcp4")
	require.Empty(t, c.Violations())
}
