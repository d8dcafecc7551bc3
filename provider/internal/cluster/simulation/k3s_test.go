package simulation

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// This file models what package k3s does for the resources. The fields of these types are matched by name to the JSON
// keys of the real params.

type leave struct {
	Host                         k3s.Host
	Drain, Alive, Remove, Resets bool
}

// clusterParams has the params of a ClusterState, a NodeDrain or a NodeRemoval.
type clusterParams struct {
	Servers            k3s.Servers
	Snapshot, Quorum   bool
	Leave              *leave
	Halt               *k3s.Host
	Dead, RemovedNodes []leave
	Serving, Nodes     []string
	Away               map[string]string
}

type join struct {
	Host                k3s.Host
	Servers             k3s.Servers
	Restart, OnlyServer bool
	Bootstrap           *struct{ Others k3s.Servers }

	ConfigHash string
	Format     int
}

func without(servers k3s.Servers, name string) k3s.Servers {
	return slices.DeleteFunc(slices.Clone(servers), func(h k3s.Host) bool { return h.Name == name })
}

// working returns the cluster of the first server that works, or nil.
func (r *run) working(servers k3s.Servers) *k3sCluster {
	for _, server := range servers {
		if m := r.reach(server.Host); m.works() {
			return m.cluster
		}
	}
	return nil
}

func (r *run) api(servers k3s.Servers) *k3sCluster {
	r.until("calls the API", func() bool { return r.working(servers) != nil })
	return r.working(servers)
}

func (r *run) clusterState(removed map[string]string, params clusterParams) {
	if params.Snapshot {
		r.api(params.Servers)
	}
	for _, dead := range params.Dead {
		r.leave(dead, params.Servers)
	}
	if c := r.working(params.Servers); params.Quorum && c != nil {
		c.blocked = removed
	}
	r.uncordon(params.Servers, params.Serving)
}

func (r *run) uncordon(servers k3s.Servers, names []string) {
	if len(names) > 0 {
		maps.DeleteFunc(r.api(servers).cordoned, func(name string, _ bool) bool { return slices.Contains(names, name) })
	}
}

func (r *run) nodeDrain(params clusterParams) {
	if params.Leave != nil {
		r.leave(*params.Leave, params.Servers)
	}
	if params.Halt != nil {
		m := r.login(params.Halt.Host)
		for name, other := range r.machines {
			running := other.active && r.file.has(name) && !isServer(name)
			r.expect(!running || !isServer(m.name) || r.disturbed, "%s is halted before %s", m.name, name)
		}
		m.enabled, m.active = false, false
	}
}

func (r *run) nodeRemoval(params clusterParams) {
	r.uncordon(params.Servers, params.Nodes)
	for _, removed := range params.RemovedNodes {
		r.leave(removed, params.Servers)
		params.Servers = without(params.Servers, removed.Host.Name)
		delete(r.out, removed.Host.Name)
	}
	if c := r.working(params.Servers); c != nil {
		c.blocked = params.Away
	}
}

func (r *run) leave(l leave, servers k3s.Servers) {
	name, others := l.Host.Name, without(servers, l.Host.Name)
	if l.Host.Server && l.Alive {
		for _, other := range others {
			r.until("sees "+other.Name+" work", func() bool { return r.reach(other.Host).works() })
		}
	}
	if l.Drain {
		if c := r.api(servers); c.nodes[name] != nil {
			r.takeOut(name)
			c.cordoned[name] = true
		}
	}
	if l.Resets {
		m := r.login(l.Host.Host)
		m.enabled, m.active, m.resets = false, false, true
	}
	if !l.Remove {
		return
	}
	if l.Host.Server && l.Alive {
		m := r.login(l.Host.Host)
		m.enabled = false
		c := r.api(others)
		r.stop(m)
		delete(c.voters, name)
	}
	r.act("stops K3s on " + name)
	if m := r.reach(l.Host.Host); m != nil {
		m.enabled, m.active = false, false
	}
	r.api(others).deleteNode(name)
}

// takeOut records that a node is out of service. It checks that at most one server, and at most maxUnavailable agents,
// are out at a time.
func (r *run) takeOut(name string) {
	if !r.serving[name] {
		return
	}
	r.out[name] = true
	sameRole := slices.DeleteFunc(sorted(r.out), func(other string) bool { return isServer(other) != isServer(name) })
	r.expect(len(sameRole) <= max(1, r.file.poolOf(name).MaxUnavailable), "%v are out of service together", sameRole)
}

// stop ends K3s on a machine.
func (r *run) stop(m *machine) {
	// An agent whose only server has moved, or whose servers are all gone, is cut off already.
	serverMoves := slices.ContainsFunc(r.plan.Nodes, func(n *plan.Node) bool { return n.OnlyServer && n.Renumbers() })
	hasServer := slices.ContainsFunc(sorted(r.machines), func(name string) bool {
		return isServer(name) && r.machines[name].cluster == m.cluster
	})
	cutOff := !isServer(m.name) && (serverMoves || !hasServer)
	if r.serving[m.name] && m.ready() && r.plan.Bootstrapped && !cutOff {
		r.takeOut(m.name)
		r.expect(m.cluster.cordoned[m.name], "%s is stopped without a drain", m.name)
		down := m.cluster.down()
		r.expect(!isServer(m.name) || len(down) == 0, "%s is stopped while %v are down", m.name, down)
	}
	m.active = false
}

func (r *run) setup(login ssh.Host) {
	m := r.login(login)
	r.takeOut(m.name) // A script may restart anything.
	m.used, m.hasData = true, true
}

func (r *run) install(name string, inputs object) object {
	m := r.login(ssh.Host{Name: name, HostKey: inputs["connection"].(object)["hostKey"].(string)})
	values := map[string]string{}
	for pair := range slices.Chunk(strings.Split(inputs["stdin"].(string), "\x00")[1:], 2) {
		values[pair[0]] = pair[len(pair)-1]
	}
	version := spec.Version(values["version"])
	m.used, m.hasData = true, true
	if values["roll"] != strconv.Itoa(m.rollout) && m.binary != version {
		goesBack := m.rollout > 0 && version < m.binary
		r.need(!goesBack || string(m.binary) == values["had"], "it has a newer K3s, which is not taken back")
		r.expect(!goesBack || !m.byHand, "%s is taken back from %s, which the stack did not install", name, m.binary)
		r.expect(!isServer(name) || m.cluster == nil || version.Minor() >= m.running.Minor(),
			"%s is taken back a minor version", name)
		r.expect(m.rollout == 0 || strings.Contains(r.says(name), "to "+string(version)),
			"%s gets %s, but the plan said %q", name, version, r.says(name))
		m.binary, m.byHand = version, false
	}
	return object{"stdin": inputs["stdin"], "connection": inputs["connection"], "stdout": string(version)}
}

func (r *run) nodeReady(wanted object, params join) {
	want, name := as[state.NodeReady](wanted), params.Host.Name
	if params.Host.Server {
		params.Servers = append(without(params.Servers, name), params.Host)
	}
	if params.Restart {
		m := r.login(params.Host.Host)
		r.start(m, want, params)
		r.until("is Ready", func() bool { return m.ready() && r.working(params.Servers) == m.cluster })
		m.bootstrapping = m.bootstrapping && params.Bootstrap == nil
	}
	delete(r.api(params.Servers).cordoned, name)
	delete(r.out, name)
}

func (r *run) start(m *machine, want state.NodeReady, params join) {
	var peers *k3sCluster
	var force bool
	if params.Bootstrap != nil {
		for _, other := range params.Bootstrap.Others {
			r.need(r.login(other.Host).cluster == nil || r.trustsState, other.Name+" holds a cluster by now")
		}
	} else {
		others := without(params.Servers, m.name)
		r.until("finds a server to join", func() bool {
			return r.working(others) != nil || params.Host.Server && m.cluster != nil
		})
		peers = r.working(others)
	}
	if peers != nil {
		leftEtcd := params.Host.Server && peers.nodes[m.name] != nil && peers.voters[m.name] == nil
		if leftEtcd || m.cluster == nil {
			peers.deleteNode(m.name)
		}
		force = peers.nodes[m.name] == nil
	}
	if force || m.rollout != want.Rollout || !m.active {
		r.stop(m)
		r.act("starts K3s")
		if params.Bootstrap != nil || peers != nil {
			m.bootstrapping, m.joining = params.Bootstrap != nil, peers
		}
		if m.bootstrapping && m.cluster == nil {
			r.bootstrapCluster(m)
		}
		if m.resets && params.OnlyServer {
			r.expect(len(m.cluster.voters) == 1, "%s resets an etcd that has other members", m.name)
			m.disk.address = m.address()
		}
		m.resets = false
		m.rollout, m.shared = want.Rollout, want.SharedConfigHash
		m.configHash, m.format = params.ConfigHash, params.Format
		m.start()
	}
	m.enabled = true
}

func (r *run) bootstrapCluster(m *machine) {
	for _, other := range slices.AppendSeq(slices.Clone(r.twins), maps.Values(r.machines)) {
		// Nothing leads to an existing host that is in neither the file nor state.
		_, claimed := r.state[id{"HostClaim", other.name}]
		unknowable := other.platform == spec.PlatformExisting && !r.file.has(other.name) && !claimed
		r.expect(!isServer(other.name) || other.cluster == nil || unknowable, "%s bootstraps a second cluster", m.name)
	}
	r.expect(strings.Contains(r.says(m.name), "bootstrap the cluster"),
		"%s bootstraps a cluster, but the plan said %q", m.name, r.says(m.name))
	r.everBootstrapped, m.disk.address = true, m.address()
	m.cluster = &k3sCluster{
		voters: map[string]*disk{m.name: m.disk}, nodes: map[string]*disk{}, cordoned: map[string]bool{},
	}
}
