package guest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh/sshtest"
)

const (
	device = "/dev/disk/by-id/virtio-data-a"
	// systemd mounts the disk as its unit says, and keeps in /k3s whether K3s runs.
	systemd = `cat >/systemctl <<'END'
case $* in
'start srv-a.mount') [[ -e /var/lib/proxk3s/disks/data-a.copying ]] || mountpoint -q /srv/a ||
	{ mkdir -p /srv/a; mount ` + device + ` /srv/a; } ;;
'stop srv-a.mount') umount /srv/a ;;
show*k3s.service) cat /k3s ;;
show*) echo inactive ;;
'stop k3s.service') echo inactive >/k3s ;;
start*k3s.service) echo active >/k3s ;;
esac
END
echo active >/k3s
`
	fill = `mkdir -p /srv/a/folder; cd /srv/a; echo precious >folder/file; ln folder/file hard; ln -s nowhere soft; mkfifo .fifo
		truncate -s 1G sparse; chown -hR 1234:5678 .; chmod 4710 folder/file; chmod 2750 .; cd /
`
	list = "cd /srv/a; find . ! -name lost+found ! -type d -printf '%p %y %m %U:%G %n %s %T@ %l\n' | sort;" +
		"stat -c '%a %u' . folder; cat hard"
	beneath = "mkdir -p /mnt; mount --bind /srv /mnt; ls -A /mnt/a; umount /mnt"
)

type rig struct {
	*sshtest.Machine
	t           *testing.T
	image, loop string
}

// newRig has a blank disk of 16 MiB, for /srv/a.
func newRig(t *testing.T) rig {
	t.Parallel()
	r := rig{Machine: sshtest.New(t), t: t, image: filepath.Join(t.TempDir(), "disk")}
	require.NoError(t, os.WriteFile(r.image, make([]byte, 16<<20), 0o600))
	output, err := exec.Command("losetup", "--find", "--show", r.image).CombinedOutput()
	require.NoError(t, err, "%s", output)
	r.loop = strings.TrimSpace(string(output))
	t.Cleanup(func() { _ = exec.Command("losetup", "--detach", r.loop).Run() })
	r.Sh(systemd + "mkdir -p /dev/disk/by-id")
	require.NoError(t, exec.Command("cp", "--archive", r.loop, r.Path(device)).Run())
	return r
}

func (r rig) setUp() (string, error) {
	session := r.Login.Session()
	defer session.Close()
	return session.Try(r.t.Context(), writersScript+takeoverScript+disksScript, ssh.Values{"disks": "data-a /srv/a\n"})
}

func (r rig) succeeds() string {
	r.t.Helper()
	said, err := r.setUp()
	require.NoError(r.t, err)
	r.Sh("mountpoint -q /srv/a; grep -x active /k3s")
	return said
}

// refuses leaves the folder unmounted and K3s running.
func (r rig) refuses(because string) {
	r.t.Helper()
	_, err := r.setUp()
	require.ErrorContains(r.t, err, because)
	r.Sh("grep -x active /k3s; test ! -e /etc/systemd/system/srv-a.mount")
}

func TestADiskTakesOverTheFilesOfItsFolder(t *testing.T) {
	r := newRig(t)
	before := r.Sh(fill + list)
	r.Sh(`cat >/pod <<'END'
			trap 'echo goodbye >/srv/a/last; exit' TERM
			while :; do date +%N >/srv/a/busy; done
END
		mkdir -p /var/lib/kubelet/pods/1/volumes/v; mount --bind /srv/a/folder /var/lib/kubelet/pods/1/volumes/v
		(exec -a containerd-shim-runc-v2 bash -c 'bash /pod; exit' -address /run/k3s/containerd.sock) >/dev/null 2>&1 </dev/null &
		until [[ -e /srv/a/busy ]]; do sleep 0.1; done`)
	require.NoError(t, syscall.Setxattr(r.Path("/srv/a/hard"), "trusted.kept", []byte("yes"), 0))

	assert.Empty(t, r.succeeds())
	assert.Equal(t, "goodbye", r.Sh("cat /srv/a/last; rm /srv/a/{last,busy}"))
	assert.Equal(t, before, r.Sh(list))
	size, err := syscall.Getxattr(r.Path("/srv/a/hard"), "trusted.kept", nil)
	require.NoError(t, err)
	assert.Equal(t, 3, size)
	assert.Empty(t, r.Sh(beneath+"; ls /var/lib/kubelet/pods/1/volumes/v /var/lib/proxk3s/disks | grep -v : || true"))

	r.Sh("grep -x 'stop k3s.service' /systemctl.log; rm /systemctl.log")
	r.succeeds()
	assert.NotContains(t, r.Sh("cat /systemctl.log"), "k3s", "a second run stops nothing")
}

func TestAKilledTakeoverLosesNothing(t *testing.T) {
	r := newRig(t)
	for n, killed := 1, true; killed; n++ {
		r.Sh("umount -q /srv/a || true; rm -rf /srv/a /etc/systemd/system/*; head -c 16M /dev/zero >" + device +
			";" + fill)
		killed = r.KillAt(n, func() { _, _ = r.setUp() })
		// After a reboot, K3s writes to whatever is on the folder then.
		r.Sh(`umount -q /run/proxk3s-disk || true; rm -f /run/proxk3s-stopped; echo active >/k3s
			[[ ! -e /etc/systemd/system/srv-a.mount ]] || systemctl start srv-a.mount; rm /srv/a/soft; echo since >>/srv/a/hard`)
		before := r.Sh(list)
		require.Contains(t, before, "precious\nsince", n)
		require.Empty(t, r.succeeds(), n)
		require.Equal(t, before, r.Sh(list), n)
		require.Empty(t, r.Sh(beneath), n)
	}
}

func TestFilesThatDoNotFitStayUntilTheDiskIsLarger(t *testing.T) {
	r := newRig(t)
	before := r.Sh(fill + "head -c 20M /dev/urandom >/srv/a/large;" + list)
	r.refuses("do not fit on its new disk, and stay where they are; raise its size")
	assert.Equal(t, before, r.Sh(list))
	assert.NotContains(t, r.Sh("cat /systemctl.log 2>/dev/null || true"), "stop")

	require.NoError(t, os.Truncate(r.image, 64<<20))
	require.NoError(t, exec.Command("losetup", "--set-capacity", r.loop).Run())
	r.succeeds()
	assert.Equal(t, before, r.Sh(list))
}

func TestADiskWithDataIsNeverOverwritten(t *testing.T) {
	r := newRig(t)
	before := r.Sh(fill + list)
	r.succeeds()
	// A new boot disk has files of its own in the folder, and the note of a copy to some other disk.
	r.Sh("umount /srv/a; rm /etc/systemd/system/*; echo new >/srv/a/hard; " +
		"echo other >/var/lib/proxk3s/disks/data-a.copying")
	assert.Contains(t, r.succeeds(), "holds data already")
	assert.Equal(t, before, r.Sh(list))
	assert.Equal(t, "hard", r.Sh(beneath))
}

func TestAFolderThatCannotBeQuietedKeepsItsFiles(t *testing.T) {
	r := newRig(t)
	before := r.Sh(fill + list)
	r.Sh("mount -t tmpfs nas /srv/a/folder")
	r.refuses("/srv/a/folder is mounted in or from /srv/a")
	r.Sh("umount /srv/a/folder; mkdir /export; mount --bind /srv/a/folder /export")
	r.refuses("/export is mounted in or from /srv/a")
	r.Sh("umount /export; mount -t tmpfs nas /srv/a")
	r.refuses("something else is mounted on /srv/a")

	pid := r.Sh("umount /srv/a; exec 3>>/srv/a/hard; sleep 600 >/dev/null 2>&1 </dev/null & echo $!")
	r.refuses("process " + pid + " (sleep) uses /srv/a")
	r.Sh("kill " + pid +
		`; printf '#!/bin/sh\n/usr/bin/cp "$@"; touch /srv/a/late\n' >/usr/local/bin/cp; chmod +x /usr/local/bin/cp`)
	r.refuses("something wrote to /srv/a")
	r.Sh("rm /usr/local/bin/cp /srv/a/late")
	r.succeeds()
	assert.Equal(t, before, r.Sh(list))
}
