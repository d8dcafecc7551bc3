package config_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func summary(stack spec.Stack) (lines []string) {
	for _, n := range config.Nodes(stack) {
		lines = append(lines,
			fmt.Sprintf("%s %s %d %s %d %d %d", n.Name, n.Address, n.VMID, n.Datastore, n.Cores, n.Memory, n.Disk))
	}
	return lines
}

func TestASkippedNodeKeepsItsNumberAndItsOverride(t *testing.T) {
	t.Parallel()
	stack := mustRead(t, "networks.lan.cidr: 192.168.0.0/16", servers+".count: 1", workers+": null",
		"cluster.nodes.home-a-2.cores: 4",
		"cluster.pools.a: {role: agent, count: 3, skip: [2], firstAddress: 192.168.1.254, firstVmId: 161}")
	assert.Equal(t, []string{
		"home-server-1 192.168.1.51 151 local-lvm 2 4096 20",
		"home-a-1 192.168.1.254 161 local-lvm 2 4096 20",
		"home-a-3 192.168.2.0 163 local-lvm 2 4096 20",
	}, summary(stack))
}

func TestEachRoleGetsOnlyItsOwnSettings(t *testing.T) {
	t.Parallel()
	nodes := config.Nodes(mustRead(t, "cluster.api: {vip: 192.168.1.50, extraNames: [k8s.test]}",
		"cluster.disable: [traefik, servicelb]",
		"cluster.config: {kubelet-arg: v=1, etcd-s3-retention: '9', disable-apiserver-lb: 'yes'}",
		workers+".config.kubelet-arg: [v=2]"))
	assert.Equal(t, spec.Config{
		"node-name": "home-server-1", "node-ip": "192.168.1.51", "etcd-s3-retention": 9,
		"kubelet-arg":  []string{"v=1", "provider-id=proxmox://proxmox/151"},
		"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16", "cluster-domain": "cluster.local",
		"tls-san": []string{"192.168.1.50", "k8s.test"}, "disable": []string{"servicelb", "traefik"},
	}, nodes[0].Config)
	assert.Equal(t, spec.Config{
		"node-name": "home-worker-1", "node-ip": "192.168.1.61", "disable-apiserver-lb": true,
		"kubelet-arg": []string{"v=2", "provider-id=proxmox://proxmox/161"},
	}, nodes[3].Config)
}

func TestNodeLabelsAndTaintsOverrideThoseOfThePool(t *testing.T) {
	t.Parallel()
	nodes := config.Nodes(mustRead(t, workers+".labels: {a: pool, b: pool}",
		workers+".taints: ['k=pool:NoSchedule', 'k:NoExecute']", workers+".tags: [GPU, gpu]",
		"cluster.nodes.home-worker-1: {labels: {a: own}, taints: ['k=own:NoSchedule']}"))
	assert.Equal(t, map[string]string{"a": "own", "b": "pool"}, nodes[3].Labels)
	assert.Equal(t, map[string]string{"a": "pool", "b": "pool"}, nodes[4].Labels)
	assert.Equal(t, []string{"k:NoExecute", "k=own:NoSchedule"}, nodes[3].Taints)
	assert.Equal(t, []string{"gpu", "k3s-home", "pool-worker", "role-agent"}, nodes[3].Tags)
}

func TestWhereReleasesAreFetched(t *testing.T) {
	t.Parallel()
	stack := mustRead(t, ubuntu+".release: '26.04'")
	assert.Equal(t, spec.Image{
		URL:         "https://cloud-images.ubuntu.com/releases/resolute/release/ubuntu-26.04-server-cloudimg-amd64.img",
		ChecksumURL: "https://cloud-images.ubuntu.com/releases/resolute/release/SHA256SUMS",
	}, config.SourceImage(stack.Templates["ubuntu"]))
	assert.Equal(t, "https://github.com/k3s-io/k3s/releases/download/v1.36.4%2Bk3s1",
		config.ReleaseURL(stack.Cluster.Version, stack.Cluster.Mirror))
}
