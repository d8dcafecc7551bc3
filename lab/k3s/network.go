package k3s

import (
	"context"
	"errors"
	"strings"
	"sync"
)

// routeProtocol marks the routes to other nodes' pods as ours.
const routeProtocol = "77"

func (m *machine) cniDir() string { return m.config.path("agent/etc/cni/net.d") }

// startPodNetwork does flannel's job with a bridge and plain routes. It returns once this node has its subnet.
func (m *machine) startPodNetwork(ctx context.Context, api client, clusterCIDR string) error {
	masquerade := func(action string) error {
		_, err := run(ctx, "iptables", "-w", "-t", "nat", action, "POSTROUTING", "-s", clusterCIDR, "!", "-d", clusterCIDR, "-j", "MASQUERADE")
		return err
	}
	if masquerade("-C") != nil {
		if err := masquerade("-A"); err != nil {
			return err
		}
	}

	configured := make(chan struct{})
	done := sync.OnceFunc(func() { close(configured) })
	var subnet, applied string
	go follow(ctx, api, nodesPath, func(nodes []node) error {
		routes := map[string]string{}
		for _, n := range nodes {
			switch cidr := n.Spec.PodCIDR; {
			case cidr == "":
			case n.Metadata.Name == m.Name && cidr != subnet:
				if err := writeFile(m.cniDir()+"/10-flannel.conflist", cniConfig(cidr)); err != nil {
					return err
				}
				subnet = cidr
				done()
			case n.Metadata.Name != m.Name && n.internalIP() != "":
				routes[cidr] = n.internalIP()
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

// setRoutes makes our routes those given, which map subnets to gateways.
func setRoutes(ctx context.Context, routes map[string]string) error {
	current, err := run(ctx, "ip", "route", "show", "proto", routeProtocol)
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

func cniConfig(subnet string) []byte {
	return toJSON(object{"name": "cbr0", "cniVersion": "1.0.0", "plugins": []object{
		{
			"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "forceAddress": true, "hairpinMode": true,
			"ipam": object{"type": "host-local", "subnet": subnet, "dataDir": "/run/k3s/cni"},
		},
		{"type": "portmap", "capabilities": object{"portMappings": true}},
	}})
}
