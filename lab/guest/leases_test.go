package guest

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLeases(t *testing.T) {
	var log strings.Builder
	first, last := netip.MustParseAddr("10.99.0.200"), netip.MustParseAddr("10.99.0.201")
	l := &leases{Pool: Pool{First: first, Last: last}, log: &log, holders: map[netip.Addr]string{}}
	mac := func(n byte) net.HardwareAddr { return net.HardwareAddr{2, 0, 0, 0, 0, n} }
	lease := func(n byte) netip.Addr {
		address, _ := l.lease(mac(n))
		return address
	}

	require.Equal(t, []netip.Addr{first, last, first, {}}, []netip.Addr{lease(1), lease(2), lease(1), lease(3)})
	require.Contains(t, log.String(), "no DHCP lease for 02:00:00:00:00:03")
}
