package guest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnEarlierCarryDiskIsUnpackedOnlyOntoANewBootDisk(t *testing.T) {
	for name, test := range map[string]struct{ meanwhile, want string }{
		"the old disk, written to since": {"echo later >/srv/a/file", "later"},
		"a new disk":                     {"rm -r /srv/a /var/lib/proxk3s/has-volumes", "precious"},
		"a new disk from a node's image": {"rm -r /srv/a; echo 2 >/etc/machine-id", "precious"},
	} {
		t.Run(name, func(t *testing.T) {
			const carryDevice = "/dev/disk/by-id/virtio-proxk3s-carry"
			f := newFixture(t)
			f.Sh("mv " + device + " /dev/spare; echo 1 >/etc/machine-id; mkdir -p /srv/a; echo precious >/srv/a/file")
			carry := Carry{Paths: []string{"/srv/a"}, Login: f.Login, Timeout: time.Minute}
			setDisk := func(int) error {
				f.Sh("cp --archive /dev/spare " + carryDevice + "; head -c 1M /dev/zero >" + carryDevice)
				return nil
			}
			require.NoError(t, carry.Pack(t.Context(), setDisk))
			f.Sh(test.meanwhile)
			require.NoError(t, carry.Pack(t.Context(), setDisk))

			f.Sh("rm -r /srv/a /var/lib/proxk3s/has-volumes")
			require.NoError(t, Unpack(t.Context(), f.Login))
			assert.Equal(t, test.want, f.Sh("cat /srv/a/file"))
		})
	}
}
