package k3s

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
)

// routeProtocol marks the routes to other nodes' pods as ours.
const routeProtocol = "77"

func (m *machine) cniDir() string { return m.config.path("agent/etc/cni/net.d") }

// startPodNetwork does flannel's job with a bridge and plain routes. It returns once this node has its subnets.
func (m *machine) startPodNetwork(ctx context.Context, api client, cluster config) error {
	for _, cidr := range cluster.items("cluster-cidr") {
		if err := forward(ctx, cidr, cluster.on("flannel-ipv6-masq")); err != nil {
			return err
		}
	}

	configured := make(chan struct{})
	done := sync.OnceFunc(func() { close(configured) })
	var subnets []string
	var applied string
	go follow(ctx, api, nodesPath, func(nodes []node) error {
		routes := map[string]string{}
		for _, n := range nodes {
			cidrs := n.Spec.PodCIDRs
			if n.Metadata.Name == m.Name && !slices.Equal(cidrs, subnets) && len(cidrs) > 0 {
				if err := writeFile(m.cniDir()+"/10-flannel.conflist", cniConfig(cidrs)); err != nil {
					return err
				}
				subnets = cidrs
				done()
			}
			for _, cidr := range cidrs {
				if gateway := n.internalIP(isIPv6(cidr)); n.Metadata.Name != m.Name && gateway != "" {
					routes[cidr] = gateway
				}
			}
		}
		if wanted := string(toJSON(routes)); wanted != applied {
			if err := setRoutes(ctx, routes); err != nil {
				return err
			}
			applied = wanted
		}
		return nil
	})
	select {
	case <-configured:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// forward lets pods reach addresses outside their network. IPv4 is always masqueraded, and IPv6 only if
// masqueradeIPv6 is set.
func forward(ctx context.Context, cidr string, masqueradeIPv6 bool) error {
	iptables := "iptables"
	if isIPv6(cidr) {
		iptables = "ip6tables"
		err := os.WriteFile("/proc/sys/net/ipv6/conf/all/forwarding", []byte("1"), 0)
		if err != nil || !masqueradeIPv6 {
			return err
		}
	}
	masquerade := func(action string) error {
		_, err := run(ctx, iptables, "-w", "-t", "nat", action, "POSTROUTING",
			"-s", cidr, "!", "-d", cidr, "-j", "MASQUERADE")
		return err
	}
	if masquerade("-C") == nil {
		return nil
	}
	return masquerade("-A")
}

// setRoutes replaces the routes to other nodes' pods. routes maps subnets to gateways.
func setRoutes(ctx context.Context, routes map[string]string) error {
	current, err := run(ctx, "ip", "route", "show", "table", "all", "proto", routeProtocol) // of both families
	for line := range strings.Lines(current) {
		if subnet := strings.Fields(line)[0]; routes[subnet] == "" {
			_, failure := run(ctx, "ip", "route", "del", subnet, "proto", routeProtocol)
			err = errors.Join(err, failure)
		}
	}
	for subnet, gateway := range routes {
		_, failure := run(ctx, "ip", "route", "replace", subnet, "via", gateway, "proto", routeProtocol)
		err = errors.Join(err, failure)
	}
	return err
}

func cniConfig(subnets []string) []byte {
	var ranges [][]object
	for _, subnet := range subnets {
		ranges = append(ranges, []object{{"subnet": subnet}})
	}
	return toJSON(object{"name": "cbr0", "cniVersion": "1.0.0", "plugins": []object{
		{
			"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true,
			"ipam": object{"type": "host-local", "ranges": ranges, "dataDir": "/run/k3s/cni"},
		},
		{"type": "portmap", "capabilities": object{"portMappings": true}},
	}})
}
