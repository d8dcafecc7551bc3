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

func (c *K3sCluster) fill(result k3s.Result, cluster *spec.Cluster, planned []*plan.Node, credentials k3s.Credentials) {
	secret := func(text pulumi.StringInput) pulumi.StringOutput { return pulumi.ToSecret(text).(pulumi.StringOutput) }
	c.Kubeconfig = secret(pulumix.Cast[pulumi.StringOutput](result.Kubeconfig))
	c.ServerToken = secret(pulumi.String(credentials.ServerToken))
	c.SSHPrivateKey = secret(pulumi.String(credentials.PrivateKey))
	c.APIEndpoint = pulumi.String(result.Endpoint).ToStringOutput()

	addresses, nodes := pulumi.StringMap{}, pulumi.Map{}
	for _, n := range planned {
		addresses[n.Name] = pulumi.String(n.Address)
		nodes[n.Name] = pulumi.Map{
			"role": pulumi.String(n.Pool.Role), "pool": pulumi.String(n.PoolName), "host": pulumi.String(n.Host),
			"vmId": pulumi.Int(n.VMID), "addresses": pulumi.ToStringArray([]string{n.Address}),
		}
	}
	c.NodeIPs, c.Nodes = addresses.ToStringMapOutput(), nodes.ToMapOutput()
	c.KnownHosts = knownHosts(result.Hosts)
	c.AnsibleInventory = pulumi.String(ansibleInventory(cluster, planned)).ToStringOutput()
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
