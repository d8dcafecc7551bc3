package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

// identity is how a node introduces itself to a server.
type identity struct {
	Name     string
	IPs      []string
	Password string
}

// machine is what servers and agents have in common.
type machine struct {
	*group
	identity
	config   config
	hostname string
}

func newMachine(ctx context.Context, g *group, c config) (*machine, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	m := &machine{group: g, config: c, hostname: hostname}
	m.Name = strings.ToLower(cmp.Or(c.get("node-name"), hostname))
	m.IPs, err = nodeIPs(ctx, c)
	if err != nil {
		return nil, err
	}
	// This file is outside the data directory, so it outlives an uninstall but not a new disk.
	m.Password, err = readOrCreate("/etc/rancher/node/password", randomHex(32))
	return m, err
}

// nodeIPs returns node-ip, or else the addresses of flannel-iface, or else those of the default route's interface.
func nodeIPs(ctx context.Context, c config) ([]string, error) {
	ips, iface := c.items("node-ip"), c.get("flannel-iface")
	for _, ip := range ips {
		if net.ParseIP(ip) == nil {
			return nil, fmt.Errorf("invalid node-ip: invalid ip format '%s'", ip)
		}
	}
	if iface == "" && len(ips) > 0 {
		return ips, nil
	}
	if iface == "" {
		var err error
		iface, err = defaultInterface(ctx)
		if err != nil {
			return nil, err
		}
	}
	found, err := interfaceIPs(iface)
	if len(ips) == 0 {
		ips = found
	}
	return ips, err
}

func defaultInterface(ctx context.Context) (string, error) {
	routes, err := run(ctx, "ip", "-4", "route", "show", "default")
	if err != nil {
		return "", err
	}
	_, rest, ok := strings.Cut(routes, " dev ")
	if !ok {
		return "", errors.New(`no default routes found in "/proc/net/route" or "/proc/net/ipv6_route"`)
	}
	return strings.Fields(rest)[0], nil
}

// interfaceIPs returns an interface's first IPv4 address, and its first IPv6 address if it has one.
func interfaceIPs(name string) (ips []string, err error) {
	iface, err := net.InterfaceByName(name)
	if err != nil {
		return nil, fmt.Errorf("unable to find interface %s: %w", name, err)
	}
	addresses, err := iface.Addrs()
	if err != nil {
		return nil, err
	}
	for _, a := range addresses { // the kernel lists IPv4 first
		if prefix, ok := a.(*net.IPNet); ok && prefix.IP.IsGlobalUnicast() && !hasFamily(ips, prefix.IP.To4() == nil) {
			ips = append(ips, prefix.IP.String())
		}
	}
	if len(ips) == 0 {
		return nil, fmt.Errorf("can't find ip for interface %s", name)
	}
	return ips, nil
}
