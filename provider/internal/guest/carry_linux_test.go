package guest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// packed returns a guest whose /srv/a is on a carry disk too, and a function that packs it again.
func packed(t *testing.T) (f fixture, pack func() error) {
	t.Helper()
	const carryDevice = "/dev/disk/by-id/virtio-proxk3s-carry"
	f = newFixture(t)
	f.Sh("mv " + device + " /dev/spare; echo 1 >/etc/machine-id; mkdir -p /srv/a; echo precious >/srv/a/file")
	pack = func() error {
		return Carry{Paths: []string{"/srv/a"}, Login: f.Login, Timeout: time.Minute}.Pack(t.Context(), func(int) error {
			f.Sh("cp --archive /dev/spare " + carryDevice + "; head -c 1M /dev/zero >" + carryDevice)
			return nil
		})
	}
	require.NoError(t, pack())
	return f, pack
}

func TestAnEarlierCarryDiskIsUnpackedOnlyOntoANewBootDisk(t *testing.T) {
	for name, test := range map[string]struct{ meanwhile, want string }{
		"the old disk, written to since": {"echo later >/srv/a/file", "later"},
		"a new disk":                     {"rm -r /srv/a /var/lib/proxk3s/has-volumes", "precious"},
	} {
		t.Run(name, func(t *testing.T) {
			f, pack := packed(t)
			f.Sh(test.meanwhile)
			require.NoError(t, pack())

			f.Sh("rm -r /srv/a /var/lib/proxk3s/has-volumes")
			require.NoError(t, Unpack(t.Context(), f.Login, true))
			assert.Equal(t, test.want, f.Sh("cat /srv/a/file"))
		})
	}
}

func TestANewDiskFromANodesImageGetsTheVolumes(t *testing.T) {
	f, _ := packed(t)
	for _, machineID := range []string{"1", "2"} {
		f.Sh("rm -r /srv/a; echo " + machineID + " >/etc/machine-id")
		require.NoError(t, Unpack(t.Context(), f.Login, true))
		assert.Equal(t, "precious", f.Sh("cat /srv/a/file"))
	}
}

func TestAnOldDiskWithANewMachineIDIsNotOverwritten(t *testing.T) {
	f, pack := packed(t)
	f.Sh("echo later >/srv/a/file; echo 2 >/etc/machine-id")
	require.ErrorContains(t, pack(), "has another machine-id")
	require.ErrorContains(t, Unpack(t.Context(), f.Login, false), "has another machine-id")

	f.Sh("cp /etc/machine-id /var/lib/proxk3s/has-volumes")
	require.NoError(t, Unpack(t.Context(), f.Login, false))
	assert.Equal(t, "later", f.Sh("cat /srv/a/file"))
}
