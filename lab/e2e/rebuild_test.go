package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// donorOf171 is the VMID of the temporary VM on which the new boot disk of VM 171 is created.
const donorOf171 = 850_000_171

// vmRecord is the line of JSON in a VM's notes.
type vmRecord struct {
	Node, HostKey     string
	Incarnation, Used int
}

func (s stack) recordOfDB() (record vmRecord) {
	s.Helper()
	_, text, _ := strings.Cut(s.vm(171).Config["description"], "/171/record ")
	require.NoError(s, json.NewDecoder(strings.NewReader(text)).Decode(&record), text)
	return record
}

func (s stack) markOf(vmID int) string {
	return regexp.MustCompile(`proxk3s/\w+/\d+/`).FindString(s.vm(vmID).Config["description"])
}

// volumesOf counts the volumes that a VMID owns, on any storage.
func (s stack) volumesOf(vmID int) int {
	owned := regexp.MustCompile(fmt.Sprintf(`(?m)^volume \S*[:/]vm-%d-`, vmID))
	return len(owned.FindAllString(string(s.PVE.Snapshot()), -1))
}

// requireNoLeftovers requires that no rebuild of VM 171 has left anything behind.
func (s stack) requireNoLeftovers(volumes int) {
	s.Helper()
	all := string(s.PVE.Snapshot())
	require.NotRegexp(s, strconv.Itoa(donorOf171)+`|unused\d|scrap|-vm171\.qcow2`, all)
	require.Equal(s, volumes, s.volumesOf(171), all)
	require.Empty(s, s.vm(171).Pending)
}

// killAt runs up, and kills it while Proxmox works on the request that the fault matches.
func (s stack) killAt(fault pve.Fault) {
	s.Helper()
	fault.InTask, fault.Delay = true, 2*time.Second
	hits := s.PVE.Inject(fault)
	script := `echo $$; exec pulumi "$@" --non-interactive`
	command := s.Command(s.Context(), "setsid", append([]string{"--wait", "sh", "-c", script, "sh"}, up...)...)
	stdout, err := command.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, command.Start())
	lines := bufio.NewReader(stdout)
	group, err := lines.ReadString('\n')
	require.NoError(s, err)
	go io.Copy(io.Discard, lines) //nolint:errcheck // It ends with the process.
	s.eventually("the request is made", func() bool { return hits() >= max(fault.Count, 1) })
	_, err = s.Output(s.Context(), "sh", "-c", "kill -KILL -$0", strings.TrimSpace(group))
	require.NoError(s, err)
	require.Error(s, command.Wait())
	s.cancel()
}

// withDB brings up a stack of one machine, VM 171, with one file on its boot disk and one on its data disk.
func withDB(t *testing.T, more edits) stack {
	s := newStack(t, edits{"cluster": nil, "machines.db": object{
		"vmId": 171, "host": "pve1", "address": addressOf(171), "readyTimeout": "3m",
		"disks": object{"data": object{"size": "1GiB", "mount": "/srv/data"}},
	}})
	s.edit(more)
	require.NoError(t, s.PVE.PutFile("pve1", "nfs", "iso", "debian.iso", []byte("an installer")))
	s.up()
	s.shell(171, "mountpoint /srv/data; echo boot >/precious; echo data >/srv/data/precious; sync")
	return s
}

func (s stack) precious() []string {
	return strings.Fields(s.shell(171, "cat /precious /srv/data/precious 2>/dev/null || true"))
}

func TestRebuildingInPlace(t *testing.T) {
	s := withDB(t, nil)
	const volumes = 4 // The boot disk, the cloud-init drive, a data disk, and a disk that is attached by hand.
	s.byHand("POST", 171, "/config", pve.Params{
		"scsi1": "local-lvm:7", "description": "Ask Alice.\n" + s.vm(171).Config["description"],
	})
	require.NoError(t, s.PVE.AddFirewallRule(171, pve.Params{"type": "in", "action": "DROP"}))
	_, err := s.PVE.PveumScript(
		"pveum user add alice@pve\npveum acl modify /vms/171 --users alice@pve --roles PVEAuditor")
	require.NoError(t, err)
	before := s.vm(171)

	s.then("a record that was deleted is written again, on the running VM", func(s stack) {
		record := s.recordOfDB()
		require.Equal(s, vmRecord{Node: "db", HostKey: record.HostKey, Incarnation: 1, Used: 1}, record)
		s.says(s.shell(171, "cat /etc/ssh/ssh_host_ed25519_key.pub")+" ", record.HostKey+" ")
		s.byHand("POST", 171, "/config", pve.Params{"description": "Ask Alice.\n" + s.markOf(171)})
		s.changeUnwatched(nil, effects{})
		require.Equal(s, record, s.recordOfDB())
	})

	s.then("nothing is cloned onto it", func(s stack) {
		requests := len(s.PVE.Requests())
		replace := []string{"--replace", s.urnEnding(":VirtualMachine::machines-db")}
		s.fails(slices.Concat(up, replace), "db has VM 171, so none is cloned")
		s.requireNoChanges()
		require.Empty(s, s.writesSince(requests))
	})

	s.then("what Proxmox would refuse is refused in the preview, with a remedy that keeps the data", func(s stack) {
		s.byHand("POST", 171, "/config", pve.Params{"protection": "1"})
		s.refuses(edits{"machines.db.rebuild": 1},
			"db cannot be rebuilt: its VM is protected", "qm set 171 --protection 0")
		s.byHand("POST", 171, "/config", pve.Params{"protection": "0"})
		s.byHand("POST", 171, "/snapshot", pve.Params{"snapname": "monday"})
		s.refuses(edits{"machines.db.rebuild": 1}, "snapshots hold its boot disk: monday",
			"qm clone 171 NEWID --full --snapname NAME")
		s.byHand("POST", 171, "/clone", pve.Params{"newid": "100", "full": "1", "snapname": "monday"})
		s.byHand("DELETE", 171, "/snapshot/monday", nil)
		s.byHand("POST", 100, "/config", pve.Params{"delete": "net0"})
		s.byHand("POST", 100, "/status/start", nil)
		s.eventually("the copy has the file", func() bool {
			text, _ := s.Guests.Shell(s.Context(), 100, "cat /precious")
			return text == "boot"
		})
		s.deleteVM(100)
	})

	s.then("until the swap, a rebuild that was killed can be reverted", func(s stack) {
		revert := s.edit(edits{"machines.db.rebuild": 1})
		s.killAt(pve.Fault{Path: "/nodes/*/qemu/171/status/shutdown"})
		s.eventually("it is off, with both disks", func() bool {
			return s.vm(171).Status == "stopped" && s.volumesOf(171) == volumes+1
		})
		revert()
		s.up()
		require.Equal(s, []string{"boot", "data"}, s.precious())
		s.requireNoLeftovers(volumes)
	})

	s.then("after it, the next up finishes, and only the boot disk is new", func(s stack) {
		s.edit(edits{
			"machines.db.rebuild": 1, "machines.db.datastore": "local-zfs",
			"machines.db.disks.data.datastore": "local-lvm",
			"machines.db.disk":                 "12GiB", "machines.db.user": "deploy", "machines.db.tags": list{"new"},
		})
		s.killAt(pve.Fault{Method: "POST", Path: "/nodes/*/qemu/171/config"})
		s.eventually("the disks are swapped", func() bool { return s.vm(171).BootDisk != before.BootDisk })
		require.Equal(s, vmRecord{Node: "db", Incarnation: 2, Used: 1}, s.recordOfDB())
		s.up()
		s.requireNoChanges()

		after := s.vm(171)
		require.Equal(s, []string{"data"}, s.precious())
		require.Equal(s, "deploy", s.command("ssh", "db", "whoami"))
		require.Regexp(s, `^local-zfs:.*size=12G`, after.Config["scsi0"])
		require.Equal(s, "new", after.Config["tags"])
		for _, key := range []string{"smbios1", "net0", "scsi1", "virtio1"} {
			require.Equal(s, before.Config[key], after.Config[key], key)
		}
		require.Equal(s, before.FirewallRules, after.FirewallRules)
		require.Equal(s, before.ACL, after.ACL)
		s.says(after.Config["description"], "Ask Alice.")
		require.Equal(s, s.recordOfDB().Incarnation, s.recordOfDB().Used)
		s.requireNoLeftovers(volumes)
	})
}
