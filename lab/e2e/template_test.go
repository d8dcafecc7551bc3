package e2e

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab"
	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

// TestSharedTemplate builds a template in one stack. Another stack creates a cluster from it, with the
// less common options.
func TestSharedTemplate(t *testing.T) {
	s := newStack(t, nil)
	initial := s.PVE.Snapshot()
	shipped, err := os.ReadFile("../../stacks/Pulumi.lab.yaml")
	require.NoError(t, err)
	require.NoError(t, s.AddStack(t.Context(), "other", string(shipped)))
	other := func(s stack) stack { s.name = "other"; return s }
	other(s).edit(edits{"cluster.pools.server.readyTimeout": "2m"})

	const folder = lab.MirrorURL + "/ubuntu/releases/jammy/release/"
	const image = "ubuntu-22.04-server-cloudimg-amd64.img"
	s.edit(edits{"cluster": nil, "templates.ubuntu": object{
		"vmId": 9000, "buildAddress": "10.99.0.49", "datastore": "local-zfs", "image": object{
			"url": folder + image, "checksumUrl": folder + "SHA256SUMS",
		},
	}})

	s.then("a certificate is not trusted without its CA", func(s stack) {
		s.refuses(edits{"proxmox.caCert": nil}, "certificate signed by unknown authority", "proxmox.caCert")
	})

	s.then("a failed build says why, and destroy leaves nothing of it", func(s stack) {
		repair := s.Mirror.Corrupt("/ubuntu/releases/jammy/release/" + image)
		s.fails(up, "checksum mismatch")
		repair()
		defer s.edit(edits{"templates.ubuntu.scripts": list{"echo out of luck; false"}})()
		s.fails(up, "scripts[0] failed", "out of luck")
		s.pulumi(destroy...)
		require.Equal(s, initial, s.PVE.Snapshot())
	})

	s.then("a template that was deleted by hand is built again", func(s stack) {
		s.up()
		s.byHand("DELETE", 9000, "", nil)
		s.up()
		s.requireNoChanges()
		require.Equal(s, "1", s.vm(9000).Config["template"])
	})

	s.then("another stack with the same settings does not own it", func(s stack) {
		other(s).fails([]string{"preview"}, "templates.ubuntu.vmId: VM 9000 ubuntu on pve1 is not this stack's")
	})

	s.then("linked clones without an agent, behind a bastion, by password, with given secrets", func(s stack) {
		s.byHand("PUT", 9000, "/config", pve.Params{"agent": "0"})
		private, public := s.newKey()
		_, err := s.Boot(s.Context(), lab.Machine{
			VMID: 100, Name: "bastion", Address: "10.99.0.40", AuthorizedKey: public,
		})
		require.NoError(s, err)
		_, err = s.PVE.PveumScript("pveum user add admin@pve --password let-me-in-please\n" +
			"pveum acl modify / --users admin@pve --roles Proxk3sVMs,Proxk3sDisks,Proxk3sBridges")
		require.NoError(s, err)

		s = other(s).with("PROXMOX_VE_USERNAME=admin@pve", "PROXMOX_VE_PASSWORD=let-me-in-please")
		s.edit(edits{
			"proxmox.apiToken": nil, "proxmox.datastore": "local-zfs", "templates.ubuntu": object{"existingVmId": 9000},
			"cluster.pools.worker": nil, "cluster.pools.server.clone": "linked",
			"networks.lan.bastion": object{
				"address": "10.99.0.40", "user": "ubuntu",
				"hostKey": s.shell(100, "cat /etc/ssh/ssh_host_ed25519_key.pub"),
			},
		})
		s.setSecret("networks.lan.bastion.privateKey", private)
		s.setSecret("cluster.ssh.privateKey", private)
		s.setSecret("cluster.serverToken", "given-server-token")
		s.refuses(edits{"cluster.pools.server.hosts": list{"pve2"}},
			"a linked clone of template 9000 cannot leave pve1")

		s.says(s.up(), "lab-server-1 has no guest agent, so its host key was trusted on first contact")
		all := s.requireHealthy()
		require.Equal(s, "given-server-token", all.ServerToken)
		s.says(s.vm(151).Config["scsi0"], "base-9000-disk-0/")
		require.Equal(s, "10.99.0.40",
			s.shell(151, `journalctl --unit=ssh | grep -oP 'Accepted .* from \K\S+' | sort -u`))
		require.Equal(s, "lab-server-1", s.ssh(private, all.KnownHosts, 151, "hostname"))
		require.Empty(s, filesWith(s.T, s.Backend, "let-me-in-please"))
	})

	s.then("without caCert the provider talks to Proxmox itself", func(s stack) {
		ca := s.TempDir() + "/ca.pem"
		require.NoError(s, os.WriteFile(ca, s.PVE.CACert(), 0o644))
		s = other(s).with("PROXMOX_VE_USERNAME=admin@pve", "PROXMOX_VE_PASSWORD=let-me-in-please", "SSL_CERT_FILE="+ca)
		before := s.fingerprints()
		s.edit(edits{
			"proxmox.caCert": nil, "cluster.pools.server.disk": "30GiB",
			"cluster.pools.worker": object{"role": "agent", "count": 1, "firstAddress": "10.99.0.61", "firstVmId": 161},
		})
		s.up()
		s.requireHealthy()
		require.Equal(s, effects{151: rebooted, 161: added}, effectsBetween(before, s.fingerprints()))
		s.says(s.vm(151).Config["scsi0"], "size=30G")
	})

	s.then("linked clones keep the template from being rebuilt", func(s stack) {
		s.refuses(edits{"templates.ubuntu.packages": list{"lab-hello"}},
			"template 9000 cannot be rebuilt while VMs [151] are linked clones of it")
		s.fails(destroy, "linked clones of template 9000", "qm disk move VMID DISK OTHER-STORAGE --delete")
	})

	s.then("the advice frees the template, and each stack destroys only its own", func(s stack) {
		disk := s.vm(151).BootDisk
		s.byHand("POST", 151, "/move_disk", pve.Params{"disk": "scsi0", "storage": "local-lvm", "delete": "1"})
		s.pulumi(destroy...)
		require.Equal(s, disk, s.vm(151).BootDisk)
		require.Equal(s, "lab-server-1", s.shell(151, "hostname"))
		other(s).with("PROXMOX_VE_USERNAME=admin@pve", "PROXMOX_VE_PASSWORD=let-me-in-please",
			"PROXMOX_VE_INSECURE=true").pulumi(destroy...)
		require.Equal(s, initial, s.PVE.Snapshot())
	})
}
