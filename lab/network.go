package lab

import (
	"context"
	"net/netip"
	"os"

	"github.com/proxk3s/pulumi-proxk3s/lab/guest"
)

// The lab's first network, which stacks/Pulumi.lab.yaml uses. It has no DHCP for IPv6.
const (
	Bridge     = "vmbr0"
	CIDR       = "10.99.0.0/24"
	Gateway    = "10.99.0.1"
	CIDR6      = "fd00:99::/64"
	Gateway6   = "fd00:99::1"
	FirstLease = "10.99.0.200"
	LastLease  = "10.99.0.229"
)

// The second network. Its DHCP server announces no router. SecondAddress is the lab's own address in it.
const (
	SecondBridge     = "vmbr1"
	SecondCIDR       = "10.98.0.0/24"
	SecondAddress    = "10.98.0.1"
	SecondFirstLease = "10.98.0.200"
	SecondLastLease  = "10.98.0.229"
)

// within returns an address with the prefix length of its network.
func within(cidr, address string) netip.Prefix {
	return netip.PrefixFrom(netip.MustParseAddr(address), netip.MustParsePrefix(cidr).Bits())
}

func (l *Lab) startNetwork() (err error) {
	ip := netip.MustParseAddr
	first := guest.Bridge{
		Name:      Bridge,
		Addresses: []netip.Prefix{within(CIDR, Gateway), within(CIDR6, Gateway6)},
		Pool:      guest.Pool{First: ip(FirstLease), Last: ip(LastLease), Router: ip(Gateway)},
	}
	for _, host := range hosts {
		first.Addresses = append(first.Addresses, within(CIDR, host.Address.String()))
	}
	second := guest.Bridge{
		Name:      SecondBridge,
		Addresses: []netip.Prefix{within(SecondCIDR, SecondAddress)},
		Pool:      guest.Pool{First: ip(SecondFirstLease), Last: ip(SecondLastLease)},
	}
	l.network, err = guest.NewNetwork(os.Stderr, first, second)
	if err != nil {
		return err
	}
	l.undo = append(l.undo, l.network.Close)
	return nil
}

// AddAddress gives the lab itself one more address in its first network, on which it can then Listen.
func (l *Lab) AddAddress(address string) error {
	_, err := l.Output(context.Background(), "ip", "address", "add", within(CIDR, address).String(), "dev", Bridge)
	return err
}
