package plan_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// emptyFacts returns the facts of a new stack, for which no VM exists.
func emptyFacts() plan.Facts {
	facts := plan.Facts{Observed: map[plan.MachineRef]plan.Machine{domainRef("h-s-1"): {Presence: plan.Absent}}}
	for id := range 2000 {
		facts.Observed[vmRef(id)] = plan.Machine{Presence: plan.Absent}
	}
	return facts
}

// factsAfterRun returns the facts after a run has created these nodes.
func factsAfterRun(nodes []*plan.Node) plan.Facts {
	facts := plan.Facts{Records: map[string]plan.NodeRecord{}, Observed: map[plan.MachineRef]plan.Machine{}}
	maps.Copy(facts.Observed, emptyFacts().Observed)
	delete(facts.Observed, domainRef("h-s-1"))
	for _, n := range nodes {
		vm := plan.Machine{Presence: plan.Owned, Host: n.Host, Record: new(n.Record.MarkedInUse(""))}
		was := plan.NodeRecord{Drain: &n.Drain, Placement: &n.Placement, Boot: &n.Boot, Wipes: n.Pool.Wipe}
		if n.PoolName != "" {
			was.Ready = &n.Ready
		}
		facts.Records[n.Name] = was
		for _, ref := range []plan.MachineRef{vmRef(n.VMID), domainRef(n.Name), hostRef(n.Name)} {
			facts.Observed[ref] = vm
		}
	}
	return facts
}

// existingAgents replaces the pool of agents with one of existing machines.
func existingAgents(names ...string) edit {
	return cluster(func(c *spec.Cluster) {
		machines := map[string]spec.ExistingMachine{}
		for _, name := range names {
			machines[name] = spec.ExistingMachine{Address: name + ".test"}
		}
		c.Pools["w"] = spec.Pool{Role: spec.RoleAgent, Machines: machines}
	})
}

func hostInfo(hostname, machineID, address string) state.HostInfo {
	return state.HostInfo{Hostname: hostname, MachineID: machineID, Address: address, Interface: "end0"}
}

func TestExistingMachines(t *testing.T) {
	t.Parallel()
	a := hostInfo("a", "1", "10.0.5.1")
	first, err := plan.New(config.WithDefaults(stack(existingAgents("a"))), plan.Facts{
		Observed: emptyFacts().Observed, HostInfo: map[string]state.HostInfo{"a": a},
	})
	require.NoError(t, err)
	assert.Equal(t, spec.Config{"node-name": "a", "node-ip": "10.0.5.1", "flannel-iface": "end0"},
		first.Nodes[3].Config)
	assert.Empty(t, first.Nodes[3].Labels)
	assert.Equal(t, map[string]string{
		"topology.kubernetes.io/region": "proxmox", "topology.kubernetes.io/zone": "pve2",
	}, first.Nodes[1].Labels)

	for name, test := range map[string]struct {
		to edit
		// inspected is what each machine reports when it is inspected.
		inspected state.HostInfo
		says      []string
		refusal   string
	}{
		"nothing": {},
		"another": {
			to: existingAgents("a", "b"), inspected: hostInfo("b", "2", "10.0.5.2"),
			says: []string{"b: install K3s at b.test, join as agent"},
		},
		"a removal": {to: existingAgents(), says: []string{"a: remove from the cluster, uninstall K3s, volumes kept"}},
		"a new address with a rebuild": {
			to:        all(rebuild("w"), pool("w", func(p *spec.Pool) { p.Wipe = true })),
			inspected: hostInfo("a", "1", "10.0.5.9"),
			says:      []string{"a: uninstall K3s, volumes erased, install K3s at a.test, join as agent"},
		},
		"a new address without": {
			to: pool("w", func(p *spec.Pool) {
				p.Machines["a"] = spec.ExistingMachine{Address: "a.test", NodeIP: "10.0.5.9"}
			}),
			refusal: "cluster.pools.w.machines.a.nodeIp: would move a from 10.0.5.1 to 10.0.5.9",
		},
		"a new name": {to: existingAgents("b"), inspected: a, refusal: "b would take 10.0.5.1 from a"},
		"listed twice": {
			to: existingAgents("a", "b"), inspected: a,
			refusal: "1 problem:\n  cluster.pools.w.machines.b: a and b have the same address",
		},
		"a VM's address": {
			to: existingAgents("a", "b"), inspected: hostInfo("b", "2", "10.0.1.1"),
			refusal: "machines.b: h-s-1 and b have the same address",
		},
		"the same hostname": {
			to: existingAgents("a", "b"), inspected: hostInfo("a", "2", "10.0.5.2"), refusal: "the same host name, a",
		},
		"a copied image": {
			to: existingAgents("a", "b"), inspected: hostInfo("b", "1", "10.0.5.2"), refusal: "the same machine-id, 1",
		},
		"two that are yet to answer": {
			to:   existingAgents("a", "b", "c"),
			says: []string{"b: install K3s at b.test, join as agent", "c: install K3s at c.test, join as agent"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wanted, facts := config.WithDefaults(stack(existingAgents("a"), test.to)), factsAfterRun(first.Nodes)
			facts.Cluster, facts.HostInfo = &first.Cluster, map[string]state.HostInfo{}
			for _, n := range config.Nodes(wanted) {
				if facts.NeedsDisk(n) {
					facts.HostInfo[n.Name] = test.inspected
				}
			}
			p, err := plan.New(wanted, facts)
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, test.says, actions(p.Describe()))
		})
	}
}

func TestPlainMachines(t *testing.T) {
	t.Parallel()
	planOf := func(facts plan.Facts, change func(*spec.Machine)) ([]*plan.Node, error) {
		machine := spec.Machine{VMID: 300, Disks: map[string]spec.DataDisk{"data": {Size: 10}}}
		change(&machine)
		s := stack(func(s *spec.Stack) {
			s.Machines, s.Libvirt = map[string]spec.Machine{"nas": machine}, map[string]spec.Libvirt{"box": {}}
		})
		return plan.NewMachines([]config.Node{config.MachineNode(config.WithDefaults(s), "nas")}, facts)
	}
	first, err := planOf(emptyFacts(), func(*spec.Machine) {})
	require.NoError(t, err)
	assert.Equal(t, []string{"nas: create VM 300 on pve1"}, first[0].DescribeMachine())

	const rebuilt = "nas: boot disk erased, data disks kept, new clone of ubuntu"
	for name, test := range map[string]struct {
		to            func(*spec.Machine)
		says, refusal string
	}{
		"nothing":    {to: func(*spec.Machine) {}},
		"an address": {to: func(m *spec.Machine) { m.Address = "10.0.0.9" }, says: "nas: reboot"},
		"a command": {
			to: func(m *spec.Machine) { m.Commands = []string{"date"} }, says: "nas: update its settings, no restart",
		},
		"a tag": {
			to: func(m *spec.Machine) { m.Tags = []string{"nfs"} }, says: "nas: update its settings, no restart",
		},
		"a user and rebuild": {to: func(m *spec.Machine) { m.User, m.Rebuild = "me", 1 }, says: rebuilt},
		"a user": {
			to: func(m *spec.Machine) { m.User = "me" }, refusal: "machines.nas.rebuild: only a new disk",
		},
		"an installer": {
			to: func(m *spec.Machine) { m.ISO = "local:iso/a.iso" }, refusal: "machines.nas.rebuild: only a new disk",
		},
		"a VMID": {to: func(m *spec.Machine) { m.VMID++ }, refusal: "machines.nas.vmId: would replace nas"},
		"a platform": {
			to:      func(m *spec.Machine) { m.Platform = spec.PlatformLibvirt },
			refusal: "machines.nas.platform: would replace nas",
		},
		"no data disk": {
			to: func(m *spec.Machine) { m.Disks = nil }, refusal: "machines.nas.disks.data: is missing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes, err := planOf(factsAfterRun(first), test.to)
			if test.refusal != "" {
				require.ErrorContains(t, err, test.refusal)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, test.says, strings.Join(actions(nodes[0].DescribeMachine()), "\n"))
		})
	}

	found := factsAfterRun(first)
	vm := found.Observed[vmRef(300)]
	vm.Disks = map[string]spec.DataDisk{"data": {Size: 10, Datastore: "local-lvm"}}
	found.Observed[vmRef(300)] = vm
	moved, err := planOf(found, func(m *spec.Machine) {
		m.Disks = map[string]spec.DataDisk{"data": {Size: 10, Datastore: "fast"}}
	})
	require.NoError(t, err)
	assert.False(t, moved[0].MayReboot(), "a disk moves live")

	removed := factsAfterRun(first)
	_, err = plan.NewMachines(nil, removed)
	require.ErrorContains(t, err, "machines.nas: is missing, which would erase its data disks data")
	removed.Erase = "nas"
	_, err = plan.NewMachines(nil, removed)
	require.NoError(t, err)

	removed.Observed[vmRef(300)] = plan.Machine{Presence: plan.HostOffline, Host: "pve1"}
	_, err = plan.NewMachines(nil, removed)
	require.ErrorContains(t, err, "nas cannot be removed while pve1 is offline")
	removed.Forget = "nas"
	_, err = plan.NewMachines(nil, removed)
	require.NoError(t, err)

	_, err = planOf(plan.Facts{}, func(*spec.Machine) {})
	require.ErrorContains(t, err, "nothing is known of its machine")

	onLibvirt := func(m *spec.Machine) { m.Platform, m.VMID = spec.PlatformLibvirt, 0 }
	_, err = planOf(plan.Facts{
		Observed: map[plan.MachineRef]plan.Machine{
			domainRef("nas"): {Presence: plan.Foreign, Description: "domain nas"},
		},
	}, onLibvirt)
	assert.ErrorContains(t, err, "nas would have the name of domain nas")
}

func TestOnlyTheFirstNICWithAGatewayHoldsTheDefaultRoute(t *testing.T) {
	t.Parallel()
	link := func(address, gateway string) config.Link {
		return config.Link{NIC: spec.NIC{Address: address}, On: spec.Network{CIDR: "10.0.0.0/24", Gateway: gateway}}
	}
	for want, first := range map[[2]string]config.Link{
		{"10.0.0.1", ""}: link("10.0.0.5", "10.0.0.1"),
		{"", "10.0.1.1"}: link("10.0.0.5", ""),
		{"", ""}:         link(spec.DHCP, "10.0.0.1"),
	} {
		var h state.Hardware
		h.AddNICs([]config.Link{first, link("10.0.1.5", "10.0.1.1")})
		assert.Equal(t, want, [2]string{h.NICs[0].Gateway, h.NICs[1].Gateway})
	}
}

func vmRef(id int) plan.MachineRef { return plan.RefTo("", spec.PlatformProxmox, id) }

func domainRef(name string) plan.MachineRef { return plan.RefTo(name, spec.PlatformLibvirt, 0) }

func hostRef(name string) plan.MachineRef { return plan.RefTo(name, spec.PlatformExisting, 0) }

func TestServersOnOneHostAreWarnedOfOnlyIfMovingOneHelps(t *testing.T) {
	t.Parallel()
	onFirstHost := node("h-s-2", spec.NodeOverride{Host: "pve1"})
	both := all(onFirstHost, cluster(func(c *spec.Cluster) { c.Nodes["h-s-1"] = spec.NodeOverride{Host: "pve1"} }))
	for want, edits := range map[string][]edit{
		"pve1 has 2 of the 3 servers": {hosts("pve1", "pve2", "pve3"), both},
		"":                            {hosts("pve1", "pve2"), both},
	} {
		p, err := plan.New(config.WithDefaults(stack(edits...)), emptyFacts())
		require.NoError(t, err)
		got, _, _ := strings.Cut(strings.Join(p.Warnings(), ""), ",")
		assert.Equal(t, want, got)
	}
}
