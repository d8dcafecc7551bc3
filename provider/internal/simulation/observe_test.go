package simulation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/facts"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// outlook is a plan, and what it was made from.
type outlook struct {
	stack spec.Stack
	found *facts.Cluster
	plan  *plan.Plan
}

// preview reads state with the real code, answers for the machines in the order that package facts asks them, and plans.
func (w *world) preview() (*outlook, error) {
	w.settle()
	o := &outlook{stack: w.file.stack()}
	var err error
	if o.found, err = facts.Recall(w.state.past(), o.stack); err != nil {
		panic(err)
	}
	if w.believesState {
		w.deriveRecords(o.found.Applied)
	}
	w.observePlatforms(o.found)
	w.look(o)
	problems := w.inspect(o.found)
	w.look(o)
	if o.plan, err = plan.New(o.stack, o.found.Facts); err != nil {
		problems = append(problems, problemsOf(err)...)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return o, o.plan.Schedule(w.survey(o.plan))
}

func (w *world) observePlatforms(f *facts.Cluster) {
	f.VMs = map[int]plan.VM{}
	for host := range w.offline {
		f.Offline[host] = true
	}
	for _, name := range everyName() {
		m, was, platform := w.machines[name], f.Applied[name], w.file.poolOf(name).Platform
		vm := w.describe(m)
		switch {
		case platform == spec.PlatformExisting && was.Born():
			f.Hosts[name] = w.glance(name)
		case platform == spec.PlatformExisting:
		case !w.file.has(name) && was.Slot == nil:
			if vm.Standing == plan.Ours {
				f.Strays = append(f.Strays, vm)
			}
		case platform == spec.PlatformProxmox:
			f.VMs[vmIDOf(name)] = vm
		case vm.Standing == plan.Ours:
			f.Domains[name] = vm
		case was.Slot != nil && w.offline[was.Slot.Host]:
			f.Domains[name] = plan.VM{Standing: plan.Unseen, Host: was.Slot.Host}
		case was.Slot != nil || !slices.ContainsFunc(hostsOf[platform], func(host string) bool { return w.offline[host] }):
			f.Domains[name] = plan.VM{Standing: plan.Free}
		}
	}
}

func (w *world) describe(m *machine) plan.VM {
	switch {
	case m == nil:
		return plan.VM{Standing: plan.Free}
	case w.offline[m.host]:
		return plan.VM{Standing: plan.Unseen, Host: m.host, Occupant: "the VM " + m.name}
	}
	vm := plan.VM{Standing: plan.Ours, Name: m.name, Occupant: "the VM " + m.name, Incarnation: m.incarnation}
	if m.record != nil {
		vm.Record, vm.Incarnation = new(*m.record), m.record.Incarnation
	}
	if m.platform != spec.PlatformExisting {
		vm.Host, vm.Stopped, vm.Disks = m.host, m.stopped, m.hardware.Disks
	}
	return vm
}

// glance is what an existing machine says of its mark.
func (w *world) glance(name string) plan.VM {
	if m := w.machines[name]; w.offline[name] || m != nil && !w.answers(m) {
		return plan.VM{}
	}
	return w.describe(w.machines[name])
}

func (w *world) inspect(f *facts.Cluster) (problems spec.Problems) {
	for _, n := range f.Declared {
		if n.Existing == nil || !f.Renews(n) {
			continue
		}
		if f.Hosts[n.Name] = w.glance(n.Name); f.Hosts[n.Name].Standing == plan.Unknown {
			problems.Add(n.ExistingPath(), "it does not answer")
			continue
		}
		f.Found[n.Name] = plan.Found{HostKey: existingKey(n.Name), Hostname: n.Name, MachineID: n.Name, Address: addressOf(n.Name)}
	}
	return problems
}

func existingKey(name string) string { return "key of " + name }

func domainKey(name string, incarnation int) string {
	return fmt.Sprint("key of ", name, "/", incarnation)
}

func (w *world) look(o *outlook) {
	f := o.found
	f.Facts = f.Believe(f.Declared)
	for name, was := range f.Applied {
		switch m := w.machines[name]; {
		case !was.Born() || m == nil || w.offline[m.host]:
		case m.platform == spec.PlatformLibvirt && was.HostKey == "":
			was.HostKey = domainKey(name, was.Slot.Incarnation)
		case m.platform != spec.PlatformProxmox || m.stopped:
		case was.HostKey == "":
			was.HostKey = m.hostKey
		case m.record == nil && was.HostKey != m.hostKey:
			was.HostKey, was.Machine = m.hostKey, nil
		}
		f.Applied[name] = was
	}
	for name, host := range o.known() {
		if m := w.reach(host.Host); m != nil && (m.platform != spec.PlatformExisting || f.Hosts[name].Standing == plan.Ours) {
			f.Seen[name] = w.sight(m)
		}
	}
	f.Facts = f.Believe(f.Declared)
}

func (o *outlook) known() map[string]k3s.Host {
	known := map[string]k3s.Host{}
	for name, was := range o.found.Applied {
		if !was.Born() {
			continue
		}
		login := shell.Host{Name: name, HostKey: was.HostKey}
		if was.On(spec.PlatformExisting) {
			login.HostKey = was.Slot.Found.HostKey
		}
		known[name] = k3s.NewHost(login, *was.Turn)
	}
	return known
}

func (w *world) sight(m *machine) *plan.Sight {
	if _, recorded := w.state[id{"Member", m.name}]; w.believesState && !recorded {
		return &plan.Sight{}
	}
	seen := &plan.Sight{Etcd: isServer(m.name) && m.cluster != nil, Founding: m.founding, Working: m.works(), Roll: m.roll}
	if m.roll > 0 {
		seen.Binary, seen.Held = m.binary, !m.enabled
	}
	if m.active {
		seen.Running = m.running
	}
	if seen.Etcd && seen.Working {
		seen.Cluster = fmt.Sprintf("%p", m.cluster)
	}
	return seen
}

func (w *world) survey(p *plan.Plan) plan.Survey {
	for _, name := range sorted(w.machines) {
		if was := p.Was(name); p.HasWork() && was.IsServer() && was.Seen != nil && was.Seen.Working && !p.Apart(name, was) {
			survey := plan.Survey{Quorum: true, Ready: map[string]bool{}}
			c := w.machines[name].cluster
			survey.Servers = slices.DeleteFunc(sorted(c.nodes), func(name string) bool { return !isServer(name) })
			for name, d := range c.nodes {
				survey.Ready[name] = d.active
			}
			return survey
		}
	}
	return plan.Survey{}
}

// deriveRecords has each machine say what 0.1.0 took from state: that its disk is unused unless state has seen it boot.
func (w *world) deriveRecords(applied map[string]plan.Applied) {
	for name, m := range w.machines {
		if was := applied[name]; m.record != nil && was.Slot != nil && was.Machine == nil {
			m.record.Used = 0
		}
	}
}

// says is the plan's line about a node.
func (o *outlook) says(name string) string {
	for _, line := range o.plan.Describe() {
		if deeds, is := strings.CutPrefix(line, name+": "); is {
			return deeds
		}
	}
	return ""
}
