package pve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFromImageToGuestAndBack(t *testing.T) {
	for _, version := range []Version{V8, V9} {
		t.Run(string(version), func(t *testing.T) {
			c := newTestCluster(t, Config{Version: version})
			before := c.Snapshot()
			require.EqualValues(t, version, c.get("/version")["release"])
			c.buildTemplate("local-lvm")
			require.Equal(t, "local-lvm:base-9000-disk-0,size=3584M", c.get(template + "/config")["scsi0"])

			c.must("POST "+template+"/clone", "newid=101", "full=1", "storage=local-zfs", "description=ours\n")
			c.must("PUT "+clone+"/config", "delete=ide2,net1")
			c.must("PUT "+clone+"/config", "ide2=file=local-lvm:cloudinit,media=cdrom,", "cores=2", "memory=2048",
				"ipconfig0=ip=10.0.0.5/24", "tags=b;A;a")
			c.must("PUT "+clone+"/resize", "disk=scsi0", "size=20G")
			config := c.get(clone + "/config")
			require.Subset(t, config, object{
				"name": "Copy-of-VM-ubuntu", "description": "ours", "tags": "a;b", "cores": 2.0, "memory": "2048",
				"scsi0": "local-zfs:vm-101-disk-0,size=20G", "ide2": "local-lvm:vm-101-cloudinit,media=cdrom",
			})
			require.NotContains(t, config, "template")
			require.Regexp(t, `^virtio=BC:24:11(:[0-9A-F]{2}){3},bridge=vmbr0$`, config["net0"])
			for _, key := range []string{"net0", "smbios1", "vmgenid"} {
				require.NotEqual(t, c.vm(9000).Config[key], config[key])
			}

			c.must("POST " + clone + "/status/start")
			c.guests.SetFile("/etc/hostname", []byte("node\n"))
			require.Equal(t, "node\n", c.get(clone+"/agent/file-read", "file=/etc/hostname")["content"])
			require.Contains(t, fmt.Sprint(c.get(clone+"/agent/network-get-interfaces")),
				"ip-address:10.0.0.5 ip-address-type:ipv4 prefix:24")
			require.Equal(t, []any{"running", "stopped"}, c.column("status", "/cluster/resources", "type=vm"))
			require.NotEqual(t, before, c.Snapshot())

			c.must("POST "+clone+"/status/shutdown", "forceStop=1")
			c.must("DELETE "+clone+"/", "purge=1")
			c.must("DELETE " + template)
			c.must("DELETE /nodes/pve1/storage/local/content/" + url.PathEscape("local:import/noble.qcow2"))
			require.Equal(t, before, c.Snapshot())
			require.Zero(t, c.guests.Disks())
			require.Empty(t, c.Violations())
		})
	}
}

func TestRefusalsChangeNothing(t *testing.T) {
	c := withClone(t, Config{})
	c.must("POST /nodes/pve1/storage/local/download-url", "content=iso", "filename=noble.img", "url="+c.imageURL)
	c.must("POST /nodes/pve1/qemu", "vmid=102", "protection=1", "scsi0=local-lvm:8")
	before := c.Snapshot()
	for want, request := range map[string][]string{
		"500 Configuration file 'nodes/pve2/qemu-server/101.conf' does not exist": {"GET /nodes/pve2/qemu/101/config"},

		"500 unable to create VM 101: config file already exists": {"POST " + template + "/clone", "newid=101"},
		"500 unable to create VM 101 - VM 101 already exists":     {"POST /nodes/pve2/qemu", "vmid=101"},
		"vmid: VM 101 already exists":                             {"GET /cluster/nextid", "vmid=101"},
		"500 Linked clone feature is not supported for": {
			"POST " + clone + "/clone", "newid=103", "full=0",
		},
		"500 parameter 'storage' not allowed for linked clones": {
			"POST " + template + "/clone", "newid=103", "storage=nfs",
		},
		"500 can't clone VM to node 'pve2' (VM uses local storage)": {
			"POST " + template + "/clone", "newid=103", "target=pve2",
		},
		"task: shrinking disks is not supported": {
			"PUT " + clone + "/resize", "disk=scsi0", "size=3G",
		},
		"500 VM 101 is running - destroy failed":                  {"DELETE " + clone},
		"task: you can't start a vm if it's a template":           {"POST " + template + "/status/start"},
		"task: VM 101 already running":                            {"POST " + clone + "/status/start"},
		"500 you can't convert a VM to template if VM is running": {"POST " + clone + "/template"},
		"500 ide0 - cloud-init drive is already attached at 'ide2'": {
			"PUT " + clone + "/config", "ide0=local-lvm:cloudinit",
		},
		"you can't use '-ide3' and -delete ide3' at the same time": {
			"PUT " + clone + "/config", "ide3=none,media=cdrom", "delete=ide3",
		},
		"500 can't remove VM 102 - protection mode enabled": {"DELETE /nodes/pve1/qemu/102"},
		"500 can't remove drive 'scsi0' - protection mode enabled": {
			"PUT /nodes/pve1/qemu/102/config", "delete=scsi0",
		},
		"500 balloon value too large": {"PUT " + clone + "/config", "balloon=1024"},
		"500 SSH public key validation error": {
			"PUT " + clone + "/config", "sshkeys=ssh-rsa%20AAAA",
		},
		"invalid urlencoded string": {"PUT " + clone + "/config", "sshkeys=" + testKey},
		"500 checksum mismatch (file change by other user?)": {
			"PUT " + clone + "/config", "cores=2", "digest=00",
		},
		"name: invalid format": {"PUT " + clone + "/config", "name=a_b"},
		"tags: invalid format": {"PUT " + clone + "/config", "tags=a;-b"},
		"ipconfig0: invalid format": {
			"PUT " + clone + "/config", "ipconfig0=ip=10.0.0.5",
		},
		"400 Parameter verification failed. vmid:": {"POST /nodes/pve1/qemu", "vmid=99"},
		"500 No QEMU guest agent configured":       {"POST /nodes/pve1/qemu/102/agent/ping"},
		"500 VM 9000 is not running":               {"POST " + template + "/agent/ping"},
		"500 Agent error: failed to open file '/missing'": {
			"GET " + clone + "/agent/file-read", "file=/missing",
		},
		"500 can't migrate running VM without --online": {"POST " + clone + "/migrate", "target=pve2"},
		"task: migration aborted": {
			"POST " + clone + "/migrate", "target=pve2", "online=1",
		},
		"storage 'local' does not support vm images": {
			"POST /nodes/pve1/qemu", "vmid=103", "scsi0=local:8",
		},
		"has wrong type 'iso' - needs to be 'images' or 'import'": {
			"POST /nodes/pve1/qemu", "vmid=103", "scsi0=nfs:0,import-from=local:iso/noble.img",
		},
		"task: unable to create VM 103 - cannot import from": {
			"POST /nodes/pve2/qemu", "vmid=103", "ide2=nfs:cloudinit",
			"scsi0=nfs:0,import-from=local:import/noble.qcow2",
		},
	} {
		c.refused(want, request[0], request[1:]...)
		require.Equal(t, before, c.Snapshot(), want)
	}
}

func TestDownloads(t *testing.T) {
	c := newTestCluster(t, Config{})
	const download = "POST /nodes/pve1/storage/local/download-url"
	good := fmt.Sprintf("checksum=%x", sha256.Sum256([]byte(testImage)))
	with := func(more ...string) []string {
		return append([]string{"content=import", "filename=my image.qcow2", "url=" + c.imageURL}, more...)
	}
	require.EqualValues(t, len(testImage), c.get("/nodes/pve1/query-url-metadata", "url="+c.imageURL)["size"])
	c.refused("task: download failed: exit code 8", download, with("url="+c.imageURL+".gone")...)
	c.refused("task: checksum mismatch", download, with("checksum=00", "checksum-algorithm=sha256")...)
	c.refused("wrong extension", download, with("filename=noble.img")...)
	require.Empty(t, c.Snapshot())

	c.must(download, with(good, "checksum-algorithm=sha256")...)
	c.must(download, with(good, "checksum-algorithm=sha256")...)
	c.refused("task: refusing to override existing file '/var/lib/vz/import/my_image.qcow2'", download, with()...)
	require.Equal(t, []any{"local:import/my_image.qcow2"}, c.column("volid", "/nodes/pve1/storage/local/content"))
	require.Empty(t, c.column("volid", "/nodes/pve2/storage/local/content"))

	require.NoError(t, c.SetContent("local", "iso"))
	c.refused("storage 'local' is not configured for content-type 'import'", download, with()...)
}

func TestLinkedClones(t *testing.T) {
	for storage, want := range map[string]string{
		"local-lvm": "local-lvm:vm-101-disk-0,size=3584M",
		"local-zfs": "local-zfs:base-9000-disk-0/vm-101-disk-0,size=3584M",
		"nfs":       "nfs:9000/base-9000-disk-0.qcow2/101/vm-101-disk-0.qcow2,size=3584M",
	} {
		t.Run(storage, func(t *testing.T) {
			c := newTestCluster(t, Config{})
			c.buildTemplate(storage)
			c.must("POST "+template+"/clone", "newid=101")
			require.Equal(t, want, c.vm(101).Config["scsi0"])
			if storage != "local-lvm" {
				c.refused("is still in use by linked cloned", "DELETE "+template)
				c.must("DELETE " + clone)
			}
			c.must("DELETE " + template)
		})
	}
}

func TestPendingChangesWaitForAReboot(t *testing.T) {
	c := withClone(t, Config{})
	c.must("POST "+clone+"/config", "memory=4096", "name=renamed", "delete=serial0")
	require.Equal(t, map[string]string{"memory": "4096", "serial0": ""}, c.vm(101).Pending)
	latest, current := c.get(clone+"/config"), c.get(clone+"/config", "current=1")
	require.Subset(t, latest, object{"memory": "4096", "name": "renamed"})
	require.NotContains(t, latest, "serial0")
	require.Subset(t, current, object{"serial0": "socket", "name": "renamed"})
	require.NotContains(t, current, "memory")
	require.Subset(t, c.must("GET "+clone+"/pending"),
		[]any{object{"key": "memory", "pending": "4096"}, object{"key": "serial0", "value": "socket", "delete": 1.0}})
	boot, _ := c.guests.Boot(101)
	require.Contains(t, boot.Seed["user-data"], "hostname: node\n")

	c.must("POST " + clone + "/status/reboot")
	c.eventually(func() bool { return c.vm(101).Starts == 2 })
	require.Empty(t, c.vm(101).Pending)
	require.Equal(t, "4096", c.vm(101).Config["memory"])
	rebooted, _ := c.guests.Boot(101)
	require.Contains(t, rebooted.Seed["user-data"], "hostname: renamed\n")
	require.NotEqual(t, boot.Seed["meta-data"], rebooted.Seed["meta-data"])
}

func TestMovesKeepTheGuestAndItsDisk(t *testing.T) {
	c := withClone(t, Config{})
	boot, _ := c.guests.Boot(101)
	c.must("POST "+clone+"/move_disk", "disk=scsi0", "storage=local-zfs")
	require.Equal(t, "local-lvm:vm-101-disk-0", c.vm(101).Config["unused0"])
	c.must("PUT "+clone+"/config", "delete=unused0")
	require.Equal(t, 2, c.guests.Disks())

	c.must("POST "+clone+"/migrate", "target=pve2", "online=1", "with-local-disks=1", "targetstorage=local-lvm")
	require.Equal(t, "local-lvm:vm-101-disk-0,size=3584M", c.get("/nodes/pve2/qemu/101/config")["scsi0"])
	require.Equal(t, 1, c.vm(101).Starts)
	require.Empty(t, c.column("volid", "/nodes/pve1/storage/local-zfs/content"))

	c.guests.PowerOff(101)
	require.Equal(t, "stopped", c.vm(101).Status)
	c.must("POST /nodes/pve2/qemu/101/status/start")
	again, _ := c.guests.Boot(101)
	require.Equal(t, boot, again)
}

// unresponsive is a Hypervisor whose guests ignore the power button.
type unresponsive struct{ *Memory }

func (unresponsive) Shutdown(ctx context.Context, _ int) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestShutdownStopsOnlyIfForced(t *testing.T) {
	c := withClone(t, Config{Hypervisor: unresponsive{NewMemory()}})
	c.refused("task: VM quit/powerdown failed - got timeout", "POST "+clone+"/status/shutdown", "timeout=0")
	require.Equal(t, "running", c.vm(101).Status)
	c.must("POST "+clone+"/status/shutdown", "timeout=0", "forceStop=1")
	require.Equal(t, "stopped", c.vm(101).Status)
}
