package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestRefusals(t *testing.T) {
	t.Parallel()
	const newStack, noQuorum = "put it back to ", "no server's API answers"
	one := all(count("s", 1), count("w", 1))
	withDisk := all(one, dataDisk(10, "/data"))
	for name, test := range map[string]struct {
		from, to edit
		event    func(*world)
		// Exactly one problem is expected, at path.
		path, says string
	}{
		"a skipped minor": {to: version("v1.37.1+k3s1"), path: "cluster.version", says: "go to v1.36 first"},
		"an older minor":  {to: version("v1.34.9+k3s1"), path: "cluster.version", says: "declare v1.35.7+k3s1"},
		"a minor that one server has left": {
			event: func(w *world) { w.upUntil(stack(version("v1.36.4+k3s1")), "h-s-1 installed") },
			path:  "cluster.version", says: "h-s-1 has v1.36.4+k3s1 already",
		},
		"too old an etcd": {
			from: version("v1.33.1+k3s1"), to: version("v1.34.3+k3s1"), path: "cluster.version",
			says: "go to v1.33.8+k3s1",
		},
		"too old an etcd for a patch": {
			from: version("v1.33.4+k3s1"), to: version("v1.33.13+k3s1"), path: "cluster.version",
			says: "go to v1.33.8+k3s1 first",
		},
		"too old an etcd for a late patch of the next minor": {
			from: version("v1.32.5+k3s1"), to: version("v1.33.13+k3s1"), path: "cluster.version",
			says: "go to v1.33.8+k3s1 first",
		},
		"a patch with an older etcd": {
			from: version("v1.33.13+k3s1"), to: version("v1.33.8+k3s1"), path: "cluster.version",
			says: "no way back; declare v1.33.13+k3s1",
		},

		"the pod CIDR": {
			to: cluster(func(c *spec.Cluster) { c.PodCIDR = "10.52.0.0/16" }), path: "cluster.podCidr",
			says: newStack + "10.42.0.0/16",
		},
		"the service CIDR": {
			to: cluster(func(c *spec.Cluster) { c.ServiceCIDR = "10.53.0.0/16" }), path: "cluster.serviceCidr",
			says: newStack + "10.43.0.0/16",
		},
		"the domain": {
			to: cluster(func(c *spec.Cluster) { c.Domain = "k8s.test" }), path: "cluster.domain",
			says: newStack + "cluster.local",
		},
		"the SSH user": {
			to: cluster(func(c *spec.Cluster) { c.SSH.User = "ops" }), path: "cluster.ssh.user",
			says: newStack + "ubuntu",
		},
		"the CNI": {
			to: cluster(func(c *spec.Cluster) { c.CNI = spec.CNIRouted }), path: "cluster.cni",
			says: newStack + "vxlan",
		},
		"the region": {
			to: func(s *spec.Stack) { s.Proxmox.Region = "attic" }, path: "proxmox.region", says: newStack + "proxmox",
		},
		"a cluster to join": {
			to: cluster(func(c *spec.Cluster) { c.Join = &spec.Join{} }), path: "cluster.join", says: newStack + "none",
		},
		"the cluster's name": {
			to: cluster(func(c *spec.Cluster) { c.Name = "work" }), path: "cluster.name", says: newStack + "h,",
		},

		"an address that another node gives up": {
			to: all(node("h-s-1", spec.NodeOverride{Address: "10.0.9.9"}),
				node("h-s-2", spec.NodeOverride{Address: "10.0.1.1"})),
			path: "cluster.nodes.h-s-2.address", says: "would take 10.0.1.1 from h-s-1",
		},
		"a shifted firstVmId": {
			from: one, to: pool("w", func(p *spec.Pool) { p.FirstVMID++ }), path: "cluster.pools.w.firstVmId",
			says: "would replace h-w-1, VM 201, with VM 202",
		},
		"a pool's role": {
			from: one, to: pool("w", func(p *spec.Pool) { p.Role = spec.RoleServer }), path: "cluster.pools.w.role",
			says: newStack + "agent",
		},
		"a renamed pool": {
			from: one, to: all(dropPool("w"), addPool("x", spec.RoleAgent, 1, "10.0.4.1", 201)),
			path: "cluster.pools.x.firstVmId", says: "would take VMID 201 from h-w-1",
		},
		"a removed node's address": {
			from: one, to: all(dropPool("w"), addPool("x", spec.RoleAgent, 1, "10.0.2.1", 401)),
			path: "cluster.pools.x.firstAddress", says: "would take 10.0.2.1 from h-w-1",
		},
		"a move to an offline host": {
			event: func(w *world) { w.loseHost("pve3") },
			to:    node("h-w-1", spec.NodeOverride{Host: "pve3"}), path: "cluster.nodes.h-w-1.host", says: "which is offline",
		},
		"maintenance of the only host": {
			from: all(count("s", 1), count("w", 0), hosts("pve1")), to: maintenance("pve1"),
			path: "proxmox.maintenance", says: "h-s-1 has no host to go to",
		},
		"an edit while the cluster stops": {
			to: all(stopped, memory("w")), path: "cluster.stopped", says: "work to do on h-w-1, h-w-2, h-w-3 (memory",
		},
		"a new key that a node would miss": {
			event: func(w *world) { w.powerOff("h-w-2") }, to: rotate(spec.Rotate{SSHKey: 1}),
			path: "cluster.ssh", says: "h-w-2 does not answer",
		},
		"new tokens that a server would miss": {
			event: func(w *world) { w.powerOff("h-s-2") }, to: rotate(spec.Rotate{Tokens: 1}),
			path: "cluster.rotate.tokens", says: "h-s-2 is down",
		},
		"a smaller disk": {
			from: one, to: pool("w", func(p *spec.Pool) { p.Disk = 10 }), path: "cluster.pools.w.disk",
			says: "cannot shrink from 20GiB",
		},

		"a data disk dropped in a rebuild": {
			from: withDisk, to: all(rebuild("w"), pool("w", func(p *spec.Pool) { p.Disks = nil })),
			path: "cluster.pools.w.disks.data", says: "goes only with its machine",
		},
		"a smaller data disk": {
			from: withDisk, to: dataDisk(5, "/data"), path: "cluster.pools.w.disks.data.size", says: newStack + "10GiB",
		},
		"a data disk mounted elsewhere": {
			from: withDisk, to: dataDisk(10, "/srv"), path: "cluster.pools.w.disks.data.mount",
			says: newStack + `"/data"`,
		},
		"a data disk that would follow its boot disk": {
			from: withDisk, to: node("h-w-1", spec.NodeOverride{Datastore: "nfs", Rebuild: 1}),
			path: "cluster.pools.w.disks.data.datastore", says: "is on local-lvm",
		},
		"rebuilding a volume that is no folder": {
			event: func(w *world) { w.volumes["h-w-1"] = []plan.Volume{{Name: "db", Path: "/dev/sda3"}} },
			to:    rebuild("w"),
			path:  "cluster.pools.w.rebuild", says: "local volumes of db",
		},

		"a foreign VM's VMID": {
			event: func(w *world) { w.foreign[204] = true }, to: count("w", 4), path: "cluster.pools.w.firstVmId",
			says: "VM 204 stranger on pve1, which is not this stack's",
		},
		"a node that lost its mark": {
			event: func(w *world) { w.foreign[201] = true }, path: "cluster.pools.w.firstVmId",
			says: "put the-mark back in its notes",
		},
		"removing a protected VM": {
			event: func(w *world) { w.vm("h-w-3").protected = true },
			to:    count("w", 2), path: "cluster.pools.w", says: "is protected",
		},
		"removing a VM with a disk of somebody else's": {
			event: func(w *world) { w.vm("h-w-3").otherDisks = []string{"scsi1"} },
			to:    count("w", 2), path: "cluster.pools.w", says: "would erase scsi1",
		},
		"a VM of another node of the stack": {
			event: func(w *world) { w.vm("h-w-3").record.Node = "h-x-1" },
			path:  "cluster.pools.w.firstVmId", says: "is h-x-1 of this stack",
		},
		"a rebuild on an offline host": {
			event: func(w *world) { w.loseHost("pve1") }, to: node("h-w-1", spec.NodeOverride{Rebuild: 1}),
			path: "cluster.pools.w.hosts", says: "its host pve1 is offline",
		},
		"a new node on an offline host": {
			event: func(w *world) { w.loseHost("pve4") },
			to:    all(count("w", 4), node("h-w-4", spec.NodeOverride{Host: "pve4"})),
			path:  "cluster.nodes.h-w-4.host", says: "cannot be made on pve4",
		},
		"another Proxmox cluster": {
			event: func(w *world) { w.hidden = 201 }, path: "proxmox", says: "no VM for h-w-1, yet that node answers",
		},

		"the only server rebuilt while it is off": {
			from: one, event: func(w *world) { w.powerOff("h-s-1") },
			to: rebuild("s"), path: "cluster.pools.s.rebuild", says: "add servers first",
		},
		"the only server deleted": {
			from: one, event: func(w *world) { w.deleteVM("h-s-1") }, path: "cluster.pools.s.firstVmId",
			says: "run `proxk3s restore`",
		},
		"the only server rebuilt, once the others have left etcd": {
			event: func(w *world) { w.upUntil(stack(count("s", 1)), "NodeRemoval recorded") },
			to:    all(count("s", 1), rebuild("s")),
			path:  "cluster.pools.s.rebuild", says: "is the only server",
		},
		"a roll beside a dead server": {
			event: func(w *world) { w.powerOff("h-s-3") }, to: node("h-s-1", spec.NodeOverride{Cores: 4}),
			path: "cluster.pools", says: "h-s-1 cannot join, leave or restart while h-s-3 is down",
		},
		"a roll beside a NotReady server": {
			event: func(w *world) { w.vm("h-s-3").notReady = true },
			to:    node("h-s-1", spec.NodeOverride{Cores: 4}), path: "cluster.pools", says: "while h-s-3 is down",
		},
		"a removal beside a dead server": {
			event: func(w *world) { w.powerOff("h-s-3") }, to: skip("s", 1), path: "cluster.pools",
			says: "while h-s-3 is down",
		},
		"a removal without quorum": {
			event: func(w *world) { w.powerOff("h-s-2", "h-s-3") },
			to:    count("s", 1), path: "cluster.pools", says: noQuorum,
		},
		"a removal while servers are revived": {
			event: func(w *world) { w.powerOff("h-s-2", "h-s-3") },
			to:    all(restart("s"), count("w", 2)), path: "cluster.pools", says: noQuorum,
		},
		"a reboot of servers that SSH does not reach": {
			event: func(w *world) { w.silence(sorted(w.records)...) },
			to:    memory("s"), path: "cluster.pools", says: "check that SSH reaches the servers",
		},
		"a silent server removed": {
			event: func(w *world) { w.silence("h-s-3") }, to: count("s", 2), path: "cluster.pools.s",
			says: "power it off first",
		},
		"a rebuild with new shared settings": {
			to: all(disable("servicelb"), node("h-s-2", spec.NodeOverride{Rebuild: 1})), path: "cluster.config",
			says: "separate runs",
		},
		"a roll beside a dead agent": {
			event: func(w *world) { w.powerOff("h-w-3") }, to: node("h-w-1", spec.NodeOverride{Cores: 4}),
			path: "cluster.pools.w.maxUnavailable", says: "h-w-1 cannot be taken down while h-w-3 is",
		},

		"rebuilding a node with local volumes that is off": {
			event: func(w *world) { w.volumes["h-w-3"] = volume("shop/db"); w.powerOff("h-w-3") },
			to:    node("h-w-3", spec.NodeOverride{Rebuild: 1}),
			path:  "cluster.nodes.h-w-3.rebuild", says: "bring it back first and they are kept",
		},
		"removing local volumes": {
			event: func(w *world) { w.volumes["h-w-3"], w.mayErase = volume("shop/db"), []string{"h-w-2"} },
			to:    count("w", 2),
			path:  "cluster.pools.w",
			says:  "volumes of shop/db; move their data and delete them, or run once with PROXK3S_ERASE_VOLUMES=h-w-3",
		},
		"rebuilding local volumes of a stopped node": {
			event: func(w *world) {
				w.volumes["h-w-2"] = volume("shop/db")
				w.powerOff("h-w-2")
			},
			to:   node("h-w-2", spec.NodeOverride{Rebuild: 1}),
			path: "cluster.nodes.h-w-2.rebuild", says: "PROXK3S_ERASE_VOLUMES=h-w-2",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 0)
			w.up(stack(test.from))
			if test.event != nil {
				test.event(w)
			}
			_, err := w.plan(stack(test.from, test.to))
			var problems spec.Problems
			require.ErrorAs(t, err, &problems)
			require.Len(t, problems, 1)
			assert.Equal(t, test.path, problems[0].Path)
			assert.Contains(t, problems[0].Message, test.says)
		})
	}
}

func TestNothingIsFixedBeforeANodeHasBooted(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.upUntil(stack(count("s", 1), count("w", 0)), "h-s-1 VM created")
	otherPodCIDR := cluster(func(c *spec.Cluster) { c.PodCIDR = "10.52.0.0/16" })
	w.up(stack(otherPodCIDR, pool("s", func(p *spec.Pool) { p.FirstVMID = 111 })))
}

func TestNamed(t *testing.T) {
	for value, want := range map[string]bool{
		"": false, "w-10": false, "true": false, "w-1": true, "w-2, w-1": true, "all": true,
	} {
		assert.Equal(t, want, plan.ListsNode(value, "w-1"), value)
	}
}
