package config

import (
	"crypto/sha256"
	"fmt"
	"net/netip"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Link is a NIC together with the network that it is on.
type Link struct {
	spec.NIC
	On  spec.Network
	MAC string
	// VirtualNetwork is a network that the platform manages. If it is set, the NIC joins it instead of the bridge.
	VirtualNetwork string
}

// MACPrefix starts the address of every NIC that proxk3s makes. It is locally administered.
const MACPrefix = "02:6B:"

// links gives each NIC a MAC address that depends only on the stack file. So the address survives a rebuild and the
// loss of state, and can be entered in a DHCP server in advance.
func links(s spec.Stack, name string, vmID int, nics []spec.NIC) []Link {
	links := make([]Link, len(nics))
	for i, nic := range nics {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %s", name, vmID, nic.Network))
		links[i] = Link{
			NIC: nic, On: s.Networks[nic.Network],
			MAC: fmt.Sprintf("%s%02X:%02X:%02X:%02X", MACPrefix, sum[0], sum[1], sum[2], sum[3]),
		}
	}
	return links
}

// nthAddress returns the address of a pool's node with this number. If first is not an address, such
// as dhcp, it is returned unchanged.
func nthAddress(first string, number int) string {
	address, err := netip.ParseAddr(first)
	if err != nil {
		return first
	}
	bytes, carry := address.AsSlice(), number-1
	for i := len(bytes) - 1; i >= 0; i-- {
		carry += int(bytes[i])
		bytes[i], carry = byte(carry), carry>>8
	}
	address, _ = netip.AddrFromSlice(bytes)
	return address.String()
}
