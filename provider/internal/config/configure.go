package config

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// ConfigFolder holds the files that a node's K3s settings name. It has nothing of anybody else's.
const ConfigFolder = "/etc/rancher/k3s/proxk3s/"

var flannelBackends = map[spec.CNI]string{
	spec.CNIRouted: "host-gw", spec.CNIWireGuard: "wireguard-native", spec.CNINone: "none",
}

// configure gives a node its K3s settings. What K3s does by default is left out, and the user's own
// settings come first wherever they are allowed at all.
func configure(s spec.Stack, node *Node) {
	c := s.Cluster
	node.Config, node.ConfigFiles = spec.Config{"node-name": node.Name}, map[string]string{}
	for _, layer := range []spec.Config{c.Config, node.Pool.Config} {
		for key, value := range layer {
			if flag := k3sFlags[key]; flag.takes(node.Pool.Role) {
				node.Config[key], _ = flag.canonical(value)
			}
		}
	}
	if len(node.Links) > 1 {
		node.SetDefault("flannel-iface", FirstInterface)
	}
	if node.ProviderID != "" {
		node.argument("kubelet-arg", "provider-id", node.ProviderID)
		if c.Cloud.Controller {
			node.argument("kubelet-arg", "cloud-provider", "external")
		}
	}
	if node.Address != "" && node.Address != spec.DHCP {
		node.SetNodeIP(c, node.Address)
	}
	if pods := 1<<(32-min(max(c.PodSubnetSize, 8), 32)) - 3; pods < 110 {
		node.argument("kubelet-arg", "max-pods", pods)
	}
	if len(c.Registries) > 0 {
		node.Config["private-registry"] = node.file("registries.yaml", registries(c, node))
	}
	if c.Proxy != nil {
		var lines strings.Builder
		environment := NodeEnvironment(c)
		for _, name := range SortedKeys(environment) {
			fmt.Fprintf(&lines, "%s=%s\n", strings.ToUpper(name), environment[name])
		}
		node.file("environment", lines.String())
	}
	if node.IsServer() {
		configureServer(c, node)
		configureSnapshots(c.Snapshots, node)
	}
}

// FirstInterface is what a VM calls its first NIC.
const FirstInterface = "eth0"

func configureServer(c *spec.Cluster, node *Node) {
	config := node.Config
	config["cluster-cidr"], config["service-cidr"], config["cluster-domain"] = c.PodCIDR, c.ServiceCIDR, c.Domain
	if pods, err := netip.ParsePrefix(c.PodCIDR6); err == nil {
		config["cluster-cidr"], config["service-cidr"] = c.PodCIDR+","+c.PodCIDR6, c.ServiceCIDR+","+c.ServiceCIDR6
		if pods.Addr().IsPrivate() && c.CNI != spec.CNINone {
			node.SetDefault("flannel-ipv6-masq", true)
		}
	}
	if backend := flannelBackends[c.CNI]; backend != "" {
		config["flannel-backend"] = backend
	}
	if c.CNI == spec.CNINone {
		node.SetDefault("disable-network-policy", true)
	}
	if c.PodSubnetSize != 24 {
		node.argument("kube-controller-manager-arg", "node-cidr-mask-size-ipv4", c.PodSubnetSize)
	}
	if c.Cloud.Controller {
		config["disable-cloud-controller"] = true
	}

	names, disable := append([]string{c.API.VIP, c.API.Hostname}, c.API.ExtraNames...), slices.Clone(c.Disable)
	if !node.IsVM() {
		names = append(names, node.Login.Address)
	}
	if BuiltIns(c)[spec.AddonMetalLB] {
		disable = append(disable, "servicelb")
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	for key, list := range map[string][]string{"tls-san": names, "disable": disable} {
		if len(list) > 0 {
			config[key] = sortedSet(list)
		}
	}
}

func configureSnapshots(s spec.Snapshots, node *Node) {
	if s.Schedule != "" {
		node.Config["etcd-snapshot-schedule-cron"] = s.Schedule
	}
	if s.Retention != 0 {
		node.Config["etcd-snapshot-retention"] = s.Retention
	}
	if s.S3 == nil {
		return
	}
	host, secure := S3Host(*s.S3)
	maps.Copy(node.Config, spec.Config{
		"etcd-s3": true, "etcd-s3-endpoint": host, "etcd-s3-insecure": !secure, "etcd-s3-bucket": s.S3.Bucket,
		"etcd-s3-folder": s.S3.Folder,
		"etcd-s3-region": s.S3.Region, "etcd-s3-access-key": string(s.S3.AccessKey),
		"etcd-s3-secret-key": string(s.S3.SecretKey),
	})
	if s.S3.CACert != "" {
		node.Config["etcd-s3-endpoint-ca"] = node.file("s3-ca.pem", s.S3.CACert)
	}
}

// S3Host is the endpoint as S3's clients take it, and whether it has TLS.
func S3Host(s spec.S3) (host string, secure bool) {
	address, err := url.Parse(s.Endpoint)
	if err != nil {
		return "", false
	}
	return address.Host, address.Scheme == "https"
}

func registries(c *spec.Cluster, node *Node) string {
	type object = map[string]any
	mirrors, configs := object{}, object{}
	for host, registry := range c.Registries {
		if len(registry.Mirrors) > 0 || host == "*" {
			mirrors[host] = object{"endpoint": registry.Mirrors, "rewrite": registry.Rewrite}
		}
		config := object{}
		if registry.Username != "" {
			config["auth"] = object{"username": registry.Username, "password": string(registry.Password)}
		}
		if registry.CACert != "" {
			config["tls"] = object{
				"ca_file": node.file("registry-"+strings.ReplaceAll(host, "*", "all")+".pem", registry.CACert),
			}
		} else if registry.Insecure {
			config["tls"] = object{"insecure_skip_verify": true}
		}
		if len(config) > 0 {
			configs[host] = config
		} else if mirrors[host] == nil {
			mirrors[host] = nil // Which is how K3s's embedded registry is told to serve it.
		}
	}
	text, _ := yaml.Marshal(object{"mirrors": mirrors, "configs": configs}) // Maps of text always marshal.
	return string(text)
}

// NodeEnvironment is that of whatever a node downloads with.
func NodeEnvironment(c *spec.Cluster) map[string]string {
	return ProxyEnvironment(c.Proxy, ".svc", "."+c.Domain)
}

// ProxyEnvironment has the variables that curl and apt take a proxy from. It is empty for no proxy.
func ProxyEnvironment(p *spec.Proxy, direct ...string) map[string]string {
	if p == nil {
		return nil
	}
	private := strings.Fields("localhost 127.0.0.0/8 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 ::1 fc00::/7")
	return map[string]string{
		"http_proxy": string(p.URL), "https_proxy": string(p.URL),
		"no_proxy": strings.Join(slices.Concat(private, direct, p.NoProxy), ","),
	}
}

// file adds one of ConfigFiles, and returns its path.
func (n *Node) file(name, content string) string {
	n.ConfigFiles[name] = content
	return ConfigFolder + name
}

// SetDefault sets a flag unless it is set.
func (n Node) SetDefault(key string, value any) {
	if _, set := n.Config[key]; !set {
		n.Config[key] = value
	}
}

// argument adds name=value to a list of a component's arguments, unless that has the name.
func (n Node) argument(key, name string, value any) {
	list, _ := n.Config[key].([]string)
	if !slices.ContainsFunc(list, func(given string) bool {
		return strings.HasPrefix(strings.TrimLeft(given, "-"), name+"=")
	}) {
		n.Config[key] = append(slices.Clone(list), fmt.Sprint(name, "=", value))
	}
}

// SetNodeIP gives a node's Config its addresses, given the one of IPv4.
func (n Node) SetNodeIP(c *spec.Cluster, address string) {
	n.Config["node-ip"] = address
	if c.PodCIDR6 == "" {
		return
	}
	n.Config["node-ip"] = address + "," + n.Address6
	// Without its own cloud controller, K3s passes on only a single address.
	if c.Cloud.Controller || fmt.Sprint(c.Config["disable-cloud-controller"]) == "true" {
		n.argument("kubelet-arg", "node-ip", n.Config["node-ip"])
	}
}
