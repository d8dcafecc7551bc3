package guest

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
)

// Pool is the range of addresses that a bridge's DHCP server assigns.
type Pool struct {
	First, Last netip.Addr
	// Router is optional.
	Router netip.Addr
}

// leases are the addresses assigned on one bridge. They never expire.
type leases struct {
	Pool
	server netip.Prefix
	log    io.Writer

	mu      sync.Mutex
	holders map[netip.Addr]string
}

func (l *leases) lease(mac net.HardwareAddr) (netip.Addr, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if address, ok := l.heldBy(mac); ok {
		return address, true
	}
	for address := l.First; !l.Last.Less(address); address = address.Next() {
		if l.holders[address] == "" {
			l.holders[address] = mac.String()
			return address, true
		}
	}
	fmt.Fprintf(l.log, "lab: no DHCP lease for %s: %s to %s are all taken\n", mac, l.First, l.Last)
	return netip.Addr{}, false
}

// heldBy returns the address of a MAC. The caller must hold l.mu.
func (l *leases) heldBy(mac net.HardwareAddr) (netip.Addr, bool) {
	for address, holder := range l.holders {
		if holder == mac.String() {
			return address, true
		}
	}
	return netip.Addr{}, false
}
