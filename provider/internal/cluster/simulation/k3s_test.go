package simulation

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// This file does what the steps of package k3s do. The types have the keys that it needs of theirs.

type leave struct {
	Host                 k3s.Host
	Drain, Alive, Remove bool
}

// clusterParams is the charter's, a turn's or the roster's.
type clusterParams struct {
	Servers            k3s.Servers
	Snapshot, Quorum   bool
	Leave              *leave
	Dead, RemovedNodes []leave
	Serving, Nodes     []string
	Away               map[string]string
}

type join struct {
	Host      k3s.Host
	Servers   k3s.Servers
	Restart   bool
	Bootstrap *struct{ Others k3s.Servers }
}

func without(servers k3s.Servers, name string) k3s.Servers {
	return slices.DeleteFunc(slices.Clone(servers), func(h k3s.Host) bool { return h.Name == name })
}

// working is the cluster of the first of the servers that works, or nil.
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

func (r *run) clusterState(removed map[string]string, u clusterParams) {
	if u.Snapshot {
		r.api(u.Servers)
	}
	for _, dead := range u.Dead {
		r.depart(dead, u.Servers)
	}
	if c := r.working(u.Servers); u.Quorum && c != nil {
		c.barred = removed
	}
	r.uncordon(u.Servers, u.Serving)
}

func (r *run) uncordon(servers k3s.Servers, names []string) {
	if len(names) > 0 {
		maps.DeleteFunc(r.api(servers).cordoned, func(name string, _ bool) bool { return slices.Contains(names, name) })
	}
}

func (r *run) nodeDrain(u clusterParams) {
	if u.Leave != nil {
		r.depart(*u.Leave, u.Servers)
	}
}

func (r *run) nodeRemoval(u clusterParams) {
	r.uncordon(u.Servers, u.Nodes)
	for _, removed := range u.RemovedNodes {
		r.depart(removed, u.Servers)
		u.Servers = without(u.Servers, removed.Host.Name)
		delete(r.out, removed.Host.Name)
	}
	if c := r.working(u.Servers); c != nil {
		c.barred = u.Away
	}
}

func (r *run) depart(d leave, servers k3s.Servers) {
	name, others := d.Host.Name, without(servers, d.Host.Name)
	if d.Host.Server && d.Alive {
		for _, other := range others {
			r.until("sees "+other.Name+" work", func() bool { return r.reach(other.Host).works() })
		}
	}
	if d.Drain {
		if c := r.api(servers); c.nodes[name] != nil {
			r.takeOut(name)
			c.cordoned[name] = true
		}
	}
	if !d.Remove {
		return
	}
	if d.Host.Server && d.Alive {
		m := r.login(d.Host.Host)
		m.enabled = false
		c := r.api(others)
		r.stop(m)
		delete(c.voters, name)
	}
	r.act("stops K3s on " + name)
	if m := r.reach(d.Host.Host); m != nil {
		m.enabled, m.active = false, false
	}
	r.api(others).forget(name)
}

// takeOut holds a run to one server at a time, and to maxUnavailable agents.
func (r *run) takeOut(name string) {
	if !r.serving[name] {
		return
	}
	r.out[name] = true
	like := slices.DeleteFunc(sorted(r.out), func(other string) bool { return isServer(other) != isServer(name) })
	r.expect(len(like) <= max(1, r.file.poolOf(name).MaxUnavailable), "%v are out of service together", like)
}

// stop ends K3s on a machine.
func (r *run) stop(m *machine) {
	if r.serving[m.name] && m.ready() && r.plan.Bootstrapped {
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
		r.expect(!isServer(name) || version.Minor() >= m.running.Minor(), "%s is taken back a minor version", name)
		r.expect(m.rollout == 0 || strings.Contains(r.says(name), "to "+string(version)),
			"%s gets %s, but the plan said %q", name, version, r.says(name))
		m.binary, m.byHand = version, false
	}
	return object{"stdin": inputs["stdin"], "connection": inputs["connection"], "stdout": string(version)}
}

func (r *run) nodeReady(wanted object, a join) {
	want, name := as[state.NodeReady](wanted), a.Host.Name
	if a.Host.Server {
		a.Servers = append(without(a.Servers, name), a.Host)
	}
	if a.Restart {
		m := r.login(a.Host.Host)
		r.start(m, want, a)
		r.until("is Ready", func() bool { return m.ready() && r.working(a.Servers) == m.cluster })
		m.bootstrapping = m.bootstrapping && a.Bootstrap == nil
	}
	delete(r.api(a.Servers).cordoned, name)
	delete(r.out, name)
}

func (r *run) start(m *machine, want state.NodeReady, a join) {
	var peers *k3sCluster
	var force bool
	if a.Bootstrap != nil {
		for _, other := range a.Bootstrap.Others {
			r.need(r.login(other.Host).cluster == nil || r.believesState, other.Name+" holds a cluster by now")
		}
	} else {
		others := without(a.Servers, m.name)
		r.until("finds a way in", func() bool { return r.working(others) != nil || a.Host.Server && m.cluster != nil })
		peers = r.working(others)
	}
	if peers != nil {
		leftEtcd := a.Host.Server && peers.nodes[m.name] != nil && peers.voters[m.name] == nil
		if leftEtcd || m.cluster == nil {
			peers.forget(m.name)
		}
		force = peers.nodes[m.name] == nil
	}
	if force || m.rollout != want.Rollout || !m.active {
		r.stop(m)
		r.act("starts K3s")
		if a.Bootstrap != nil || peers != nil {
			m.bootstrapping, m.joining = a.Bootstrap != nil, peers
		}
		if m.bootstrapping && m.cluster == nil {
			r.foundCluster(m)
		}
		m.rollout, m.shared = want.Rollout, want.Shared
		m.start()
	}
	m.enabled = true
}

func (r *run) foundCluster(m *machine) {
	for _, other := range slices.AppendSeq(slices.Clone(r.twins), maps.Values(r.machines)) {
		r.expect(!isServer(other.name) || other.cluster == nil, "%s bootstraps a second cluster", m.name)
	}
	r.expect(strings.Contains(r.says(m.name), "bootstrap the cluster"),
		"%s bootstraps a cluster, but the plan said %q", m.name, r.says(m.name))
	r.everFounded = true
	m.cluster = &k3sCluster{
		voters: map[string]*disk{m.name: m.disk}, nodes: map[string]*disk{}, cordoned: map[string]bool{},
	}
}
