package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// settings are what servers tell the nodes that join them.
type settings struct {
	// Critical must be the same on a joining server.
	Critical         config
	DisableKubeProxy bool
}

func newSettings(c config) (settings, error) {
	critical := config{}
	for name, fallback := range map[string]string{
		"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16", "cluster-dns": "",
		"cluster-domain":       "cluster.local",
		"egress-selector-mode": "agent", "flannel-backend": "vxlan", "secrets-encryption-provider": "aescbc",
	} {
		critical[name] = []string{cmp.Or(strings.Join(c.items(name), ","), fallback)}
	}
	for name := range strings.FieldsSeq(`disable-cloud-controller disable-helm-controller disable-network-policy
		embedded-registry flannel-external-ip flannel-ipv6-masq secrets-encryption supervisor-metrics`) {
		critical[name] = []string{strconv.FormatBool(c.on(name))}
	}
	critical["disable-servicelb"] = []string{strconv.FormatBool(slices.Contains(c.items("disable"), "servicelb"))}

	s := settings{Critical: critical, DisableKubeProxy: c.on("disable-kube-proxy")}
	for _, name := range []string{"cluster-cidr", "service-cidr"} {
		for _, cidr := range critical.items(name) {
			if _, err := netip.ParsePrefix(cidr); err != nil {
				return s, fmt.Errorf("invalid %s %s: %w", name, cidr, err)
			}
		}
	}
	if critical.get("cluster-dns") == "" {
		critical["cluster-dns"] = s.serviceIPs(10)
	}
	return s, nil
}

// serviceIPs returns the nth address of each service network.
func (s settings) serviceIPs(n int) (ips []string) {
	for _, cidr := range s.Critical.items("service-cidr") {
		ip := netip.MustParsePrefix(cidr).Masked().Addr()
		for range n {
			ip = ip.Next()
		}
		ips = append(ips, ip.String())
	}
	return ips
}

// isIPv6 takes an address or a network.
func isIPv6(address string) bool { return strings.Contains(address, ":") }

func hasFamily(addresses []string, v6 bool) bool {
	return slices.ContainsFunc(addresses, func(address string) bool { return isIPv6(address) == v6 })
}

func isDualStack(addresses []string) bool {
	return hasFamily(addresses, false) && hasFamily(addresses, true)
}

// checkFamilies lets a node have more families than the cluster, but not fewer.
func (s settings) checkFamilies(nodeIPs []string) error {
	const mismatch = "cluster-cidr: %v and %s: %v, must share the same IP version (IPv4, IPv6 or dual-stack)"
	pods, services := s.Critical.items("cluster-cidr"), s.Critical.items("service-cidr")
	if isIPv6(pods[0]) != isIPv6(services[0]) || isDualStack(pods) != isDualStack(services) {
		return fmt.Errorf(mismatch, pods, "service-cidr", services)
	}
	if slices.ContainsFunc(pods, func(cidr string) bool { return !hasFamily(nodeIPs, isIPv6(cidr)) }) {
		return fmt.Errorf(mismatch, pods, "node-ip", nodeIPs)
	}
	return nil
}

func (s settings) compare(cluster settings) (err error) {
	for _, name := range slices.Sorted(maps.Keys(s.Critical)) {
		if s.Critical.get(name) != cluster.Critical.get(name) {
			logf("warning", "critical configuration mismatched: %s", name)
			err = errors.New(
				"failed to validate server configuration: critical configuration value mismatch between servers")
		}
	}
	return err
}

// startup is the way in which a server gets its cluster.
type startup int

const (
	resume startup = iota
	join
	newCluster
	reset
)

// chooseStartup looks only at this machine. K3s never asks whether the cluster exists elsewhere.
func chooseStartup(c config, hasToken bool) (startup, error) {
	joinURL, init := c.get("server"), c.on("cluster-init")
	switch {
	case c.on("cluster-reset"):
		return reset, nil
	case exists(c.path(etcdDir, "member/wal")):
		return resume, nil
	case joinURL != "" && hasToken:
		return join, nil
	case joinURL != "":
		return 0, errors.New("--token is required to join a cluster")
	case init:
		return newCluster, nil
	}
	return 0, notSimulated("SQLite, which a server without etcd data, --cluster-init or --server uses,")
}
