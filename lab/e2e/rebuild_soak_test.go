//go:build soak

package e2e

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

func parseVolume(drive string) string {
	volume, _, _ := strings.Cut(drive, ",")
	return volume
}

func TestRebuildingFromEverySource(t *testing.T) {
	s := withDB(t, edits{"machines.db.host": "pve2", "machines.web": object{"vmId": 172, "iso": "nfs:iso/debian.iso"}})
	const images = lab.MirrorURL + "/ubuntu/releases/noble/release/"
	uuid, counter := s.vm(171).Config["smbios1"], 0
	rebuild := func(s stack, changes edits, volumes int) map[string]string {
		s.Helper()
		counter++
		old := s.vm(171).BootDisk
		s.edit(changes)
		s.edit(edits{"machines.db.rebuild": counter})
		s.up()
		s.requireNoChanges()
		s.requireNoLeftovers(volumes)
		require.NotEqual(s, old, s.vm(171).BootDisk)
		require.Equal(s, uuid, s.vm(171).Config["smbios1"])
		return s.vm(171).Config
	}

	s.then("the VMID for the new disk must be free, and the token must have access to it", func(s stack) {
		s.addForeignVM(donorOf171)
		s.refuses(edits{"machines.db.rebuild": 1},
			"the VMID of VM 850000171 stranger on pve2", "qm clone 850000171 NEWID --full")
		s.byHand("POST", donorOf171, "/clone", pve.Params{"newid": "100", "full": "1"})
		s.deleteVM(donorOf171)
		require.Equal(s, 1, s.volumesOf(100))

		_, err := s.PVE.PveumScript("pveum acl modify /vms/850000171 --users proxk3s@pve --roles PVEAuditor")
		require.NoError(s, err)
		s.refuses(edits{"machines.db.rebuild": 1}, "this login lacks VM.Allocate, VM.Config.Disk on /vms/850000171")
		_, err = s.PVE.PveumScript("pveum acl modify /vms/850000171 --users proxk3s@pve --roles Proxk3sVMs")
		require.NoError(s, err)
	})

	s.then("a template on another host, to a storage that cannot rename a volume", func(s stack) {
		refusals := s.PVE.Inject(pve.Fault{
			Path: "/nodes/*/qemu/*/move_disk", Error: "Storage does not support moving of this disk to another VM",
		})
		require.NotContains(s, rebuild(s, nil, 3), "scsi30")
		require.NotZero(s, refusals())
		require.Equal(s, []string{"data"}, s.precious())
	})

	s.then("a shared template with other firmware, another bus and a further disk", func(s stack) {
		s.byHand("POST", 9000, "/clone", pve.Params{
			"newid": "9100", "full": "1", "storage": "nfs", "description": "Mine.",
		})
		disk := parseVolume(s.vm(9100).Config["scsi0"])
		s.byHand("POST", 9100, "/config", pve.Params{"delete": "scsi0"})
		s.byHand("POST", 9100, "/config", pve.Params{
			"virtio0": disk, "boot": "order=virtio0", "scsi2": "nfs:1", "bios": "ovmf",
			"machine": "q35", "efidisk0": "nfs:1",
		})
		s.byHand("POST", 9100, "/template", nil)
		s.edit(edits{
			"templates.mine": object{"existingVmId": 9100}, "machines.db.template": "mine",
			"machines.db.disks.data.datastore": "local-lvm",
		})

		s.byHand("POST", 9100, "/config", pve.Params{"protection": "1"})
		s.refuses(edits{"machines.db.rebuild": 9}, "template 9100 is protected")
		s.byHand("POST", 9100, "/config", pve.Params{"protection": "0"})
		s.byHand("POST", 171, "/config", pve.Params{"scsi2": "local-lvm:7"})
		mine := parseVolume(s.vm(171).Config["scsi2"])
		s.refuses(edits{"machines.db.rebuild": 9}, "its template has a disk in scsi2, where VM 171 has "+mine)
		s.byHand("POST", 171, "/config", pve.Params{"delete": "scsi2"})
		s.byHand("POST", 171, "/config", pve.Params{"scsi3": mine})

		config := rebuild(s, edits{"machines.db.clone": "linked", "machines.db.datastore": "nfs"}, 6)
		s.says(config["virtio0"], "base-9100-disk-")
		s.says(config["scsi2"], "serial=tpl-scsi2")
		s.says(config["scsi3"], mine, "size=7G")
		require.Subset(s, config, map[string]string{"bios": "ovmf", "machine": "q35"})
		require.Equal(s, []string{"data"}, s.precious())
		s.says(rebuild(s, edits{"machines.db.clone": "full", "machines.db.datastore": "local-zfs"}, 6)["virtio0"],
			"local-zfs:")
		s.byHand("POST", 171, "/config", pve.Params{"delete": "scsi3"})
		s.byHand("POST", 171, "/config", pve.Params{"delete": "unused0"})
	})

	image := object{"url": images + "ubuntu-24.04-server-cloudimg-amd64.img", "checksumUrl": images + "SHA256SUMS"}
	s.then("an image", func(s stack) {
		config := rebuild(s, edits{
			"machines.db.template": nil, "machines.db.clone": nil, "machines.db.image": image,
		}, 3)
		require.NotContains(s, config, "bios")
		require.Equal(s, []string{"data"}, s.precious())
	})

	s.then("from an installer to a template, and back", func(s stack) {
		web := s.vm(172).Config["smbios1"]
		revert := s.edit(edits{
			"machines.web": object{"vmId": 172, "template": "ubuntu", "address": addressOf(172), "rebuild": 1},
		})
		s.up()
		s.requireNoChanges()
		require.Equal(s, "web", s.command("ssh", "web", "hostname"))
		revert()
		s.edit(edits{"machines.web.rebuild": 2})
		s.up()
		s.requireNoChanges()
		require.Subset(s, s.vm(172).Config, map[string]string{"smbios1": web, "boot": "order=scsi0;ide2"})
		s.says(s.vm(172).Config["ide2"], "debian.iso")
		require.Equal(s, "enabled=0", s.vm(172).Config["agent"])
		require.Equal(s, 1, s.volumesOf(172))
	})
}

func TestAVMThatStateHasLostOrThatIsGone(t *testing.T) {
	s := withDB(t, nil)
	untouched := func(s stack) {
		s.Helper()
		s.changeUnwatched(nil, effects{})
		require.Equal(s, []string{"boot", "data"}, s.precious())
	}

	s.then("a replacement that 0.1.0 left unfinished is dropped as advised", func(s stack) {
		urn := s.urnEnding(":VirtualMachine::machines-db")
		text := s.exportedState()
		var state struct {
			Version    int    `json:"version"`
			Deployment object `json:"deployment"`
		}
		require.NoError(s, json.Unmarshal([]byte(text), &state))
		for _, resource := range state.Deployment["resources"].(list) {
			if resource.(object)["urn"] == urn {
				resource.(object)["pendingReplacement"] = true
			}
		}
		stuck, err := json.Marshal(state)
		require.NoError(s, err)
		s.pulumi("stack", "import", "--file", s.file("wedged.json", stuck))
		s.fails(up, "pulumi state delete --target-dependents '"+urn+"'")
		s.pulumi("state", "delete", "--yes", "--target-dependents", urn)
		untouched(s)
	})

	s.then("the data disks that 0.1.0 parked are taken back, and outlive a first boot that fails", func(s stack) {
		const holderVM = 950_000_171
		mark := strings.Replace(s.markOf(171), "/171/", fmt.Sprintf("/%d/", holderVM), 1)
		_, err := s.PVE.Do("POST", "/nodes/pve1/qemu", pve.Params{
			"vmid":        strconv.Itoa(holderVM),
			"description": "Holds data disks during a rebuild.\n\nManaged by Pulumi. Keep this line: " + mark,
		})
		require.NoError(s, err)
		s.byHand("POST", 171, "/status/shutdown", nil)
		s.byHand("POST", 171, "/move_disk", pve.Params{"disk": "virtio1", "target-vmid": strconv.Itoa(holderVM)})
		s.deleteVM(171)

		s.PVE.Inject(pve.Fault{Path: "/nodes/*/qemu/171/status/start", Error: "out of memory"})
		s.fails(up, "out of memory")
		s.up()
		s.requireNoChanges()
		require.Equal(s, []string{"data"}, s.precious())
		require.NotContains(s, s.PVE.Snapshot(), strconv.Itoa(holderVM))
		s.requireNoLeftovers(3)
		s.shell(171, "echo boot >/precious")
	})

	s.then("a refresh that misses it", func(s stack) {
		_, err := s.PVE.PveumScript("pveum acl modify /vms/171 --users proxk3s@pve --roles NoAccess")
		require.NoError(s, err)
		s.says(s.pulumi("refresh", "--yes", "--skip-preview"), "1 deleted")
		_, err = s.PVE.PveumScript("pveum acl delete /vms/171 --users proxk3s@pve --roles NoAccess")
		require.NoError(s, err)
		untouched(s)
	})

	s.then("a VM that was never in use is made again, on another host", func(s stack) {
		s.edit(edits{"machines.web": object{"vmId": 172, "host": "pve1", "address": addressOf(172)}})
		s.PVE.Inject(pve.Fault{Path: "/nodes/*/qemu/172/status/start", Error: "out of memory"})
		s.fails(up, "out of memory")
		first := s.vm(172).Config["smbios1"]
		s.changeUnwatched(edits{"machines.web.host": "pve2"}, effects{172: rebuilt})
		require.Equal(s, "pve2", s.vm(172).Host)
		require.NotEqual(s, first, s.vm(172).Config["smbios1"])
	})
}
