package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

func TestDestroyStopsNothingUnlessItCanFinish(t *testing.T) {
	s := withDB(t, edits{"machines.web": object{"vmId": 172, "host": "pve2", "iso": "nfs:iso/debian.iso"}})
	before := s.fingerprints()
	refused := func(s stack, phrases ...string) {
		s.Helper()
		requests := len(s.PVE.Requests())
		s.fails(destroy, phrases...)
		require.Empty(s, s.writesSince(requests))
	}
	pveum := func(s stack, script string) {
		_, err := s.PVE.PveumScript(script)
		require.NoError(s, err)
	}

	s.then("a VM that the token may not see", func(s stack) {
		pveum(s,
			"pveum role add Blind --privs VM.PowerMgmt\npveum acl modify /vms/172 --users proxk3s@pve --roles Blind")
		refused(s, "VM 172 exists, but this login may not see whose it is; grant it VM.Audit on /vms/172")
		pveum(s, "pveum acl modify /vms/172 --users proxk3s@pve --roles Proxk3sVMs")
	})

	s.then("one that is protected, and one with a disk attached by hand", func(s stack) {
		s.byHand("POST", 172, "/config", pve.Params{"protection": "1"})
		s.byHand("POST", 171, "/config", pve.Params{"virtio5": "local-lvm:1,serial=mine"})
		s.shell(171, "printf precious | dd of=/dev/disk/by-id/virtio-mine conv=fsync,nocreat,notrunc 2>&1")
		refused(s, "VM 172 web on pve2 is protected", "qm set 172 --protection 0", "(virtio5)",
			"qm disk move 171 DISK --target-vmid OTHER")
		s.requireNoChanges()
		require.Empty(s, effectsBetween(before, s.fingerprints()))
	})

	s.then("the advice lets it finish, and keeps the disk", func(s stack) {
		s.byHand("POST", 172, "/config", pve.Params{"protection": "0"})
		s.byHand("POST", 171, "/status/shutdown", nil)
		s.byHand("POST", 9000, "/clone", pve.Params{"newid": "100", "full": "1"})
		s.byHand("POST", 100, "/config", pve.Params{"delete": "net0"})
		s.byHand("POST", 171, "/move_disk", pve.Params{"disk": "virtio5", "target-vmid": "100"})
		s.pulumi(destroy...)
		require.Empty(s, s.fingerprints())

		s.byHand("POST", 100, "/status/start", nil)
		s.eventually("the other VM has its data", func() bool {
			text, _ := s.Guests.Shell(s.Context(), 100, "head -c8 /dev/disk/by-id/virtio-mine")
			return text == "precious"
		})
	})
}
