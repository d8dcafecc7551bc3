package provider

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"
	"gopkg.in/yaml.v3"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Node is one of a cluster's nodes.
type Node struct {
	// server or agent.
	Role string `json:"role" pulumi:"role"`
	// The name of its pool.
	Pool string `json:"pool" pulumi:"pool"`
	// The Proxmox host that it was placed on.
	Host string `json:"host" pulumi:"host"`
	// Its VMID.
	VMID int `json:"vmId" pulumi:"vmId"`
	// Its addresses.
	Addresses []string `json:"addresses" pulumi:"addresses"`
}

func (c *K3sCluster) fill(result k3s.Result, cluster *spec.Cluster, planned []*plan.Node, credentials k3s.Credentials) {
	secret := func(text pulumi.StringInput) pulumi.StringOutput { return pulumi.ToSecret(text).(pulumi.StringOutput) }
	c.Kubeconfig = secret(pulumix.Cast[pulumi.StringOutput](result.Kubeconfig))
	c.ServerToken = secret(knownUnless(credentials.ServerToken, spec.Unknown))
	c.SSHPrivateKey = secret(knownUnless(credentials.PrivateKey, shell.DeriveKey(spec.Unknown)))
	c.APIEndpoint = pulumi.String(result.Endpoint).ToStringOutput()

	addresses, nodes := pulumi.StringMap{}, map[string]Node{}
	for _, n := range planned {
		addresses[n.Name] = pulumi.String(n.Address)
		nodes[n.Name] = Node{Role: string(n.Pool.Role), Pool: n.PoolName, Host: n.Host, VMID: n.VMID, Addresses: []string{n.Address}}
	}
	c.NodeIPs, c.Nodes = addresses.ToStringMapOutput(), pulumix.Val(nodes)
	c.KnownHosts = knownHosts(result.Hosts)
	c.AnsibleInventory = pulumi.String(ansibleInventory(cluster, planned)).ToStringOutput()
}

// knownUnless keeps a preview from handing a placeholder to other resources as if it were the value.
func knownUnless(text, placeholder spec.Secret) pulumi.StringInput {
	if text == placeholder {
		return pulumi.UnsafeUnknownOutput(nil).ApplyT(func(any) string { return "" }).(pulumi.StringOutput)
	}
	return pulumi.String(text)
}

func (c *K3sCluster) outputs() pulumi.Map {
	return pulumi.Map{
		"kubeconfig": c.Kubeconfig, "serverToken": c.ServerToken, "sshPrivateKey": c.SSHPrivateKey, "apiEndpoint": c.APIEndpoint,
		"nodeIps": c.NodeIPs, "nodes": c.Nodes, "knownHosts": c.KnownHosts, "ansibleInventory": c.AnsibleInventory,
	}
}

func knownHosts(hosts map[string]pulumix.Output[shell.Host]) pulumi.StringOutput {
	var lines pulumi.StringArray
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		lines = append(lines, pulumix.Cast[pulumi.StringOutput](pulumix.Apply(hosts[name], func(h shell.Host) string {
			return fmt.Sprintf("%s,%s %s\n", h.Name, h.Address, h.HostKey)
		})))
	}
	return lines.ToStringArrayOutput().ApplyT(func(lines []string) string { return strings.Join(lines, "") }).(pulumi.StringOutput)
}

// ansibleInventory has a group for each of the nodes' Proxmox tags, which include cluster, role and pool.
func ansibleInventory(cluster *spec.Cluster, nodes []*plan.Node) string {
	type group struct {
		Hosts    map[string]map[string]string `yaml:"hosts"`
		Children map[string]group             `yaml:"children,omitempty"`
	}
	all := group{Hosts: map[string]map[string]string{}, Children: map[string]group{}}
	for _, n := range nodes {
		all.Hosts[n.Name] = map[string]string{"ansible_host": n.Address, "ansible_user": cluster.SSH.User}
		for _, tag := range n.Tags {
			name := strings.NewReplacer("-", "_", ".", "_", "+", "_").Replace(tag)
			if all.Children[name].Hosts == nil {
				all.Children[name] = group{Hosts: map[string]map[string]string{}}
			}
			all.Children[name].Hosts[n.Name] = nil
		}
	}
	text, _ := yaml.Marshal(map[string]group{"all": all}) // Maps of strings always marshal.
	return string(text)
}
