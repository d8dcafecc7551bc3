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
	// systemd is a fake that mounts the disk as its unit says, and records in /k3s whether K3s runs.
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
	fill = `mkdir -p /srv/a/folder; cd /srv/a; echo precious >folder/file; ln folder/file hard; ln -s nowhere soft
		mkfifo .fifo; truncate -s 1G sparse; chown -hR 1234:5678 .; chmod 4710 folder/file; chmod 2750 .; cd /
`
	list = "cd /srv/a; find . ! -name lost+found ! -type d -printf '%p %y %m %U:%G %n %s %T@ %l\n' | sort;" +
		"stat -c '%a %u' . folder; cat hard"
	beneath = "mkdir -p /mnt; mount --bind /srv /mnt; ls -A /mnt/a; umount /mnt"
)

type fixture struct {
	*sshtest.Machine
	t           *testing.T
	image, loop string
}

// newFixture starts a machine with a blank disk of 16 MiB for /srv/a.
func newFixture(t *testing.T) fixture {
	t.Parallel()
	f := fixture{Machine: sshtest.New(t), t: t, image: filepath.Join(t.TempDir(), "disk")}
	require.NoError(t, os.WriteFile(f.image, make([]byte, 16<<20), 0o600))
	output, err := exec.Command("losetup", "--find", "--show", f.image).CombinedOutput()
	require.NoError(t, err, "%s", output)
	f.loop = strings.TrimSpace(string(output))
	t.Cleanup(func() { _ = exec.Command("losetup", "--detach", f.loop).Run() })
	f.Sh(systemd + "mkdir -p /dev/disk/by-id")
	require.NoError(t, exec.Command("cp", "--archive", f.loop, f.Path(device)).Run())
	return f
}

func (f fixture) setUp() (string, error) {
	session := f.Login.Session()
	defer session.Close()
	return session.Try(f.t.Context(), writersScript+moveFolderScript+disksScript, ssh.Values{"disks": "data-a /srv/a\n"})
}

func (f fixture) succeeds() string {
	f.t.Helper()
	output, err := f.setUp()
	require.NoError(f.t, err)
	f.Sh("mountpoint -q /srv/a; grep -x active /k3s")
	return output
}

// refuses checks that the setup fails for this reason, and leaves the folder unmounted and K3s running.
func (f fixture) refuses(because string) {
	f.t.Helper()
	_, err := f.setUp()
	require.ErrorContains(f.t, err, because)
	f.Sh("grep -x active /k3s; test ! -e /etc/systemd/system/srv-a.mount")
}

func TestADiskTakesOverTheFilesOfItsFolder(t *testing.T) {
	f := newFixture(t)
	before := f.Sh(fill + list)
	f.Sh(`cat >/pod <<'END'
			trap 'echo goodbye >/srv/a/last; exit' TERM
			while :; do date +%N >/srv/a/busy; done
END
		mkdir -p /var/lib/kubelet/pods/1/volumes/v; mount --bind /srv/a/folder /var/lib/kubelet/pods/1/volumes/v
		(exec -a containerd-shim-runc-v2 bash -c 'bash /pod; exit' -address /run/k3s/containerd.sock) \
			>/dev/null 2>&1 </dev/null &
		until [[ -e /srv/a/busy ]]; do sleep 0.1; done`)
	require.NoError(t, syscall.Setxattr(f.Path("/srv/a/hard"), "trusted.kept", []byte("yes"), 0))

	assert.Empty(t, f.succeeds())
	assert.Equal(t, "goodbye", f.Sh("cat /srv/a/last; rm /srv/a/{last,busy}"))
	assert.Equal(t, before, f.Sh(list))
	size, err := syscall.Getxattr(f.Path("/srv/a/hard"), "trusted.kept", nil)
	require.NoError(t, err)
	assert.Equal(t, 3, size)
	assert.Empty(t, f.Sh(beneath+"; ls /var/lib/kubelet/pods/1/volumes/v /var/lib/proxk3s/disks | grep -v : || true"))

	f.Sh("grep -x 'stop k3s.service' /systemctl.log; rm /systemctl.log")
	f.succeeds()
	assert.NotContains(t, f.Sh("cat /systemctl.log"), "k3s", "a second run stops nothing")
}

func TestAKilledMoveOfAFolderLosesNothing(t *testing.T) {
	f := newFixture(t)
	for n, killed := 1, true; killed; n++ {
		f.Sh("umount -q /srv/a || true; rm -rf /srv/a /etc/systemd/system/*; " +
			"head -c 16M /dev/zero >" + device + ";" + fill)
		killed = f.KillAt(n, func() { _, _ = f.setUp() })
		// After a reboot, K3s writes to whatever is on the folder then.
		f.Sh(`umount -q /run/proxk3s-disk || true; rm -f /run/proxk3s-stopped; echo active >/k3s
			[[ ! -e /etc/systemd/system/srv-a.mount ]] || systemctl start srv-a.mount
			rm /srv/a/soft; echo since >>/srv/a/hard`)
		before := f.Sh(list)
		require.Contains(t, before, "precious\nsince", n)
		require.Empty(t, f.succeeds(), n)
		require.Equal(t, before, f.Sh(list), n)
		require.Empty(t, f.Sh(beneath), n)
	}
}

func TestFilesThatDoNotFitStayUntilTheDiskIsLarger(t *testing.T) {
	f := newFixture(t)
	before := f.Sh(fill + "head -c 20M /dev/urandom >/srv/a/large;" + list)
	f.refuses("do not fit on its new disk, and stay where they are; raise its size")
	assert.Equal(t, before, f.Sh(list))
	assert.NotContains(t, f.Sh("cat /systemctl.log 2>/dev/null || true"), "stop")

	require.NoError(t, os.Truncate(f.image, 64<<20))
	require.NoError(t, exec.Command("losetup", "--set-capacity", f.loop).Run())
	f.succeeds()
	assert.Equal(t, before, f.Sh(list))
}

func TestADiskWithDataIsNeverOverwritten(t *testing.T) {
	f := newFixture(t)
	before := f.Sh(fill + list)
	f.succeeds()
	// A new boot disk has files of its own in the folder, and the marker file of a copy to some other disk.
	f.Sh("umount /srv/a; rm /etc/systemd/system/*; echo new >/srv/a/hard; " +
		"echo other >/var/lib/proxk3s/disks/data-a.copying")
	assert.Contains(t, f.succeeds(), "holds data already")
	assert.Equal(t, before, f.Sh(list))
	assert.Equal(t, "hard", f.Sh(beneath))
}

func TestAFolderThatStaysInUseKeepsItsFiles(t *testing.T) {
	f := newFixture(t)
	before := f.Sh(fill + list)
	f.Sh("mount -t tmpfs nas /srv/a/folder")
	f.refuses("/srv/a/folder is mounted in or from /srv/a")
	f.Sh("umount /srv/a/folder; mkdir /export; mount --bind /srv/a/folder /export")
	f.refuses("/export is mounted in or from /srv/a")
	f.Sh("umount /export; mount -t tmpfs nas /srv/a")
	f.refuses("something else is mounted on /srv/a")

	pid := f.Sh("umount /srv/a; exec 3>>/srv/a/hard; sleep 600 >/dev/null 2>&1 </dev/null & echo $!")
	f.refuses("process " + pid + " (sleep) uses /srv/a")
	f.Sh("kill " + pid +
		`; printf '#!/bin/sh\n/usr/bin/cp "$@"; touch /srv/a/late\n' >/usr/local/bin/cp; chmod +x /usr/local/bin/cp`)
	f.refuses("something wrote to /srv/a")
	f.Sh("rm /usr/local/bin/cp /srv/a/late")
	f.succeeds()
	assert.Equal(t, before, f.Sh(list))
}
