package existing

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh/sshtest"
)

// install creates the files of a K3s installation, with a local volume.
const install = `cd /var/lib
	mkdir -p kubelet/pods proxk3s rancher/k3s/{agent,data,server/db/etcd/member,storage} /etc/rancher/k3s
	touch rancher/k3s/server/{token,db/etcd/member/wal} proxk3s/started
	touch /etc/systemd/system/k3s.service /usr/local/bin/k3s
	echo 'token: x' >/etc/rancher/k3s/config.yaml; echo precious >rancher/k3s/storage/volume; cd /
`

func installed(t *testing.T) *sshtest.Machine {
	m := sshtest.New(t)
	m.Sh(install + "mkdir -p /srv/photos/2020; echo precious >/srv/photos/2020/one")
	require.NoError(t, os.WriteFile(m.Path("/tmp/text"), []byte(uninstallFile), 0o600))
	m.Sh("install /tmp/text " + uninstaller)
	return m
}

func TestUninstallingLeavesOnlyVolumes(t *testing.T) {
	t.Parallel()
	const left = "find /var/lib /etc/rancher /etc/systemd /usr/local/sbin /usr/local/bin/k3[s] -type f " +
		"2>/dev/null | sort"
	m := installed(t)
	m.Sh("mkdir /var/lib/rancher/k3s/backups; touch /var/lib/rancher/k3s/backups/monday")
	assert.Empty(t, m.Sh(uninstaller))
	assert.Equal(t, "/var/lib/rancher/k3s/backups/monday\n/var/lib/rancher/k3s/storage/volume", m.Sh(left))

	m = installed(t)
	m.Sh(uninstaller + " --wipe; test ! -e /var/lib/rancher/k3s; test ! -e /var/lib/proxk3s")
	assert.Empty(t, m.Sh(left))
}

func TestUninstallingNeverDeletesAcrossAMount(t *testing.T) {
	t.Parallel()
	const (
		k3s    = "/var/lib/rancher/k3s"
		volume = "/pods/1/volumes/kubernetes.io~local-volume/photos"
		stuck  = `printf '#!/bin/sh\nexit 32\n' >/usr/local/bin/umount; chmod +x /usr/local/bin/umount`
	)
	rootDir := func(line string) string {
		return `printf 'kubelet-arg:\n  - %s\n' '` + line + `' >>/etc/rancher/k3s/config.yaml`
	}
	// Each case is a bind mount within one file system, which a device number does not reveal. point is in bash syntax.
	for name, test := range map[string]struct {
		before, point string
		unmounted     bool
	}{
		"a pod's volume": {point: "/var/lib/kubelet" + volume, unmounted: true},
		"the kubelet in K3s's folder": {
			before: rootDir("root-dir=" + k3s + "/kubelet"), point: k3s + "/kubelet" + volume, unmounted: true,
		},
		"the kubelet elsewhere": {
			before: rootDir(`"root-dir=/my kubelet"`), point: "'/my kubelet'" + volume, unmounted: true,
		},
		"the kubelet where no file says": {point: k3s + "/agent/kubelet" + volume},
		"a volume that will not unmount": {before: stuck, point: "/var/lib/kubelet" + volume},
		"snapshots":                      {point: k3s + "/server/db/snapshots"},
		"beside K3s's own":               {point: k3s + "/backups"},
		"the volumes, though wiped":      {point: k3s + "/storage"},
		"the start of a deletion":        {point: k3s + "/agent"},
		"the kubelet's folder":           {point: "/var/lib/kubelet"},
		"K3s's folder, behind a link": {
			before: "mv /var/lib/rancher /moved; ln -s /moved /var/lib/rancher", point: k3s + "/agent/images",
		},
		"in the settings":                  {point: "/etc/rancher/k3s/certificates"},
		"in the notes":                     {point: "/var/lib/proxk3s/original"},
		"odd characters":                   {point: k3s + `/agent/$'.a 1\t[*]\\040\\c%s é\n'/$'-x\n'`},
		"odd characters in a pod's volume": {point: "/var/lib/kubelet" + volume + `$' 7\\n\n'`, unmounted: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := installed(t)
			m.Sh(test.before + "\nmkdir -p " + test.point + "; mount --bind /srv/photos " + test.point)
			output := m.Sh(uninstaller + " --wipe")
			assert.Equal(t, "precious", m.Sh("cat /srv/photos/2020/one"))
			assert.Equal(t, test.unmounted, m.Sh("grep -c ' /srv/photos ' /proc/self/mountinfo || true") == "0")
			assert.Equal(t, !test.unmounted && name != "beside K3s's own",
				strings.Contains(output, "is a mount, and was kept"), output)
			m.Sh("for gone in " + k3s +
				"/server/{token,db/etcd} /etc/rancher/k3s/config.yaml /usr/local/bin/k3s; do test ! -e $gone; done")
		})
	}
}

func TestUninstallingKeepsMountedFilesAndTheMountsOfAVolumesSource(t *testing.T) {
	t.Parallel()
	m := installed(t)
	m.Sh(`mount --make-rshared /; mkdir /srv/photos/nas /var/lib/kubelet/pods/v
		mount -t tmpfs nas /srv/photos/nas; echo old >/srv/photos/nas/two
		mount --rbind /srv/photos /var/lib/kubelet/pods/v
		touch /etc/rancher/k3s/one; mount --bind /srv/photos/2020/one /etc/rancher/k3s/one
		ln -s /srv/photos /var/lib/rancher/k3s/agent/link`)
	m.Sh(uninstaller + "; test ! -e /var/lib/kubelet")
	assert.Equal(t, "precious\nold", m.Sh("cat /srv/photos/2020/one /srv/photos/nas/two"))
}
