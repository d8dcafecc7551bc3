package simulation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/observe"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// preview is a plan, and what it was made from.
type preview struct {
	stack   spec.Stack
	drivers platform.Drivers
	found   *observe.Cluster
	plan    *plan.Plan
}

// preview reads state with the real code, answers for the machines in the order that package facts asks them, and
// plans.
func (w *world) preview() (*preview, error) {
	w.settle()
	o := &preview{stack: w.file.stack()}
	// With a CA, Proxmox's driver needs no connection to register VMs.
	withCA := o.stack
	withCA.Proxmox.CACert = "ca"
	o.drivers = platform.NewDrivers(withCA, func(string) string { return "" })
	var err error
	o.found, err = observe.LoadCluster(w.state.prior(), o.stack, o.drivers)
	if err != nil {
		panic(err)
	}
	if w.believesState {
		w.deriveRecords(o.found.Records)
	}
	w.observePlatforms(o.found)
	w.look(o)
	problems := w.inspect(o.found)
	w.look(o)
	o.plan, err = plan.New(o.stack, o.found.Facts)
	if err != nil {
		problems = append(problems, problemsOf(err)...)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return o, o.plan.Schedule(w.health(o.plan))
}

func (w *world) observePlatforms(f *observe.Cluster) {

	for host := range w.offline {
		f.Offline[host] = true
	}
	for _, name := range everyName() {
		m, was, platform := w.machines[name], f.Records[name], w.file.poolOf(name).Platform
		vm := w.describe(m)
		switch {
		case platform == spec.PlatformExisting && was.Booted():
			f.Observed[hostRef(name)] = w.glance(name)
		case platform == spec.PlatformExisting:
		case !w.file.has(name) && was.Placement == nil:
			if vm.Presence == plan.Owned {
				f.Strays = append(f.Strays, vm)
			}
		case platform == spec.PlatformProxmox:
			f.Observed[vmRef(vmIDOf(name))] = vm
		case vm.Presence == plan.Owned:
			f.Observed[domainRef(name)] = vm
		case was.Placement != nil && w.offline[was.Placement.Host]:
			f.Observed[domainRef(name)] = plan.Machine{Presence: plan.HostOffline, Host: was.Placement.Host}
		case was.Placement != nil || !slices.ContainsFunc(hostsOf[platform], func(host string) bool {
			return w.offline[host]
		}):
			f.Observed[domainRef(name)] = plan.Machine{Presence: plan.Absent}
		}
	}
}

func (w *world) describe(m *machine) plan.Machine {
	switch {
	case m == nil:
		return plan.Machine{Presence: plan.Absent}
	case w.offline[m.host]:
		return plan.Machine{Presence: plan.HostOffline, Host: m.host, Description: "the VM " + m.name}
	}
	vm := plan.Machine{
		Presence: plan.Owned, Name: m.name, Description: "the VM " + m.name, DiskGeneration: m.diskGeneration,
	}
	if m.record != nil {
		vm.Record, vm.DiskGeneration = new(*m.record), m.record.DiskGeneration
	}
	if m.platform != spec.PlatformExisting {
		vm.Host, vm.Stopped, vm.Disks = m.host, m.stopped, m.hardware.Disks
	}
	return vm
}

// glance is what an existing machine says of its mark.
func (w *world) glance(name string) plan.Machine {
	if m := w.machines[name]; w.offline[name] || m != nil && !w.answers(m) {
		return plan.Machine{}
	}
	return w.describe(w.machines[name])
}

func (w *world) inspect(f *observe.Cluster) (problems spec.Problems) {
	for _, n := range f.Declared {
		if n.IsVM() || !f.NeedsDisk(n) {
			continue
		}
		f.Observed[hostRef(n.Name)] = w.glance(n.Name)
		if f.Observed[hostRef(n.Name)].Presence == plan.Unknown {
			problems.Add(n.ExistingPath(), "it does not answer")
			continue
		}
		f.HostInfo[n.Name] = state.HostInfo{
			HostKey: existingKey(n.Name), Hostname: n.Name, MachineID: n.Name, Address: addressOf(n.Name),
		}
	}
	return problems
}

func existingKey(name string) string { return "key of " + name }

func domainKey(name string, diskGeneration int) string {
	return fmt.Sprint("key of ", name, "/", diskGeneration)
}

func (w *world) look(o *preview) {
	f := o.found
	f.Facts = f.Reconcile(f.Declared)
	for name, was := range f.Records {
		switch m := w.machines[name]; {
		case !was.Booted() || m == nil || w.offline[m.host]:
		case m.platform == spec.PlatformLibvirt && was.HostKey == "":
			was.HostKey = domainKey(name, was.Placement.DiskGeneration)
		case m.platform != spec.PlatformProxmox || m.stopped:
		case was.HostKey == "":
			was.HostKey = m.hostKey
		case m.record == nil && was.HostKey != m.hostKey:
			was.HostKey, was.Boot = m.hostKey, nil
		}
		f.Records[name] = was
	}
	for name, host := range o.known() {
		if m := w.reach(host.Host); m != nil &&
			(m.platform != spec.PlatformExisting || f.Observed[hostRef(name)].Presence == plan.Owned) {
			f.Seen[name] = w.sight(m)
		}
	}
	f.Facts = f.Reconcile(f.Declared)
}

func (o *preview) known() map[string]k3s.Host {
	known := map[string]k3s.Host{}
	for name, was := range o.found.Records {
		if !was.Booted() {
			continue
		}
		login := ssh.Host{Name: name, HostKey: was.HostKey}
		if !was.IsVM() {
			login.HostKey = was.Placement.HostInfo.HostKey
		}
		known[name] = k3s.NewHost(login, *was.Drain)
	}
	return known
}

func (w *world) sight(m *machine) *plan.NodeStatus {
	if _, recorded := w.state[id{"NodeReady", m.name}]; w.believesState && !recorded {
		return &plan.NodeStatus{}
	}
	seen := &plan.NodeStatus{
		Etcd: isServer(m.name) && m.cluster != nil, Bootstrapping: m.bootstrapping, Working: m.works(), Rollout: m.rollout,
	}
	if m.rollout > 0 {
		seen.Binary, seen.Disabled = m.binary, !m.enabled
	}
	if m.active {
		seen.Running = m.running
	}
	if seen.Etcd && seen.Working {
		seen.Cluster = fmt.Sprintf("%p", m.cluster)
	}
	return seen
}

func (w *world) health(p *plan.Plan) plan.ClusterHealth {
	for _, name := range sorted(w.machines) {
		if was := p.Was(name); p.HasWork() && was.IsServer() && was.Seen != nil && was.Seen.Working &&
			!p.IsOutside(name, was) {
			health := plan.ClusterHealth{Quorum: true, Ready: map[string]bool{}}
			c := w.machines[name].cluster
			health.Servers = slices.DeleteFunc(sorted(c.nodes), func(name string) bool { return !isServer(name) })
			for name, d := range c.nodes {
				health.Ready[name] = d.active
			}
			return health
		}
	}
	return plan.ClusterHealth{}
}

// deriveRecords has each machine say what 0.1.0 took from state: that its disk is unused unless state has seen it boot.
func (w *world) deriveRecords(applied map[string]plan.NodeRecord) {
	for name, m := range w.machines {
		if was := applied[name]; m.record != nil && was.Placement != nil && was.Boot == nil {
			m.record.Used = 0
		}
	}
}

// says is the plan's line about a node.
func (o *preview) says(name string) string {
	for _, line := range o.plan.Describe() {
		if actions, is := strings.CutPrefix(line, name+": "); is {
			return actions
		}
	}
	return ""
}

func vmRef(id int) plan.MachineRef { return plan.RefTo("", spec.PlatformProxmox, id) }

func domainRef(name string) plan.MachineRef { return plan.RefTo(name, spec.PlatformLibvirt, 0) }

func hostRef(name string) plan.MachineRef { return plan.RefTo(name, spec.PlatformExisting, 0) }
