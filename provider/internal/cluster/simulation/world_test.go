package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// world is everything that a history acts on: the stack file, the state and the machines.
type world struct {
	*engine
	random *rand.Rand
	file   *file
	state  stackState
	// saved has the state after each run, for an import.
	saved    []stackState
	machines map[string]*machine
	offline  map[string]bool
	// twins are the domains on offline hosts whose nodes were created again on other hosts.
	twins []*machine
	disks int
	// applied is the file of the last run that finished. interrupted is the file of the last run, if that did not
	// finish.
	applied, interrupted *file
	// disturbed says that more has happened than edits and runs.
	disturbed bool
	// stateDamaged says that records were lost or replaced by older ones. forgotRun says that this followed a run that
	// did not finish. Such a run may have left a cordon or new hardware, which only `proxk3s status` then shows.
	stateDamaged, forgotRun bool
	everInterrupted         bool
	// everBootstrapped says that a cluster has existed at some time.
	everBootstrapped bool
	everRotated      bool
	// timesRefused counts each refusal that was followed, so that a remedy which did not help gives way to another.
	timesRefused map[string]int
	// trustsState gives the planner only what 0.1.0 concluded from state.
	trustsState bool

	history    []string
	violations []string
}

// machine is a VM, a domain or an existing host that has the stack's mark.
type machine struct {
	name, host string
	platform   spec.Platform
	// record is nil if 0.1.0 marked the machine.
	record *state.MachineRecord
	// diskGeneration is in the name of a domain's boot volume.
	diskGeneration int
	hardware       state.Hardware
	stopped        bool
	// silent says that SSH does not get through.
	silent bool
	// hasData says that any of its disks has been written to.
	hasData bool
	// rebuilt is the highest rebuild that the file had when it got a disk, whatever any record says.
	rebuilt state.Rebuild
	// carried is what a rebuild has packed of its boot disk.
	carried *disk
	*disk
}

// disk is a boot disk, or what the stack has installed on an existing host.
type disk struct {
	hostKey string
	used    bool
	// binary is K3s on the disk, and running the one that it was last started with.
	binary, running spec.Version
	// byHand says that the binary was upgraded by hand, to a version that no run has declared since.
	byHand          bool
	enabled, active bool
	// These four are what K3s was last started with.
	rollout, format int
	configHash      string
	shared          string
	// bootstrapping says that K3s has cluster-init. joining is the cluster that it was told to join.
	bootstrapping bool
	joining       *k3sCluster
	// cluster is the cluster whose data is on the disk. entering says that K3s has started, but not yet registered.
	cluster  *k3sCluster
	entering bool
	// address is the one that its member of etcd has. resets says that it gets the machine's at the next start.
	address string
	resets  bool
}

// address returns the one that a VM has now.
func (m *machine) address() string {
	if len(m.hardware.NICs) == 0 {
		return ""
	}
	return m.hardware.NICs[0].Address
}

type k3sCluster struct {
	// voters are etcd's members, and nodes the Nodes, each with the disk that it came from.
	voters, nodes map[string]*disk
	cordoned      map[string]bool
	blocked       map[string]string
	// lenient says that state may have forgotten a rotation. The product then learns of it from the servers' tokens,
	// which this model lacks.
	lenient bool
}

func newWorld(e *engine, seed uint64) *world {
	return &world{
		engine: e, random: rand.New(rand.NewPCG(seed, 0)), state: stackState{}, machines: map[string]*machine{},
		offline: map[string]bool{}, timesRefused: map[string]int{},
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (w *world) log(format string, args ...any) {
	w.history = append(w.history, fmt.Sprintf(format, args...))
}

// expect records a violation unless ok is true.
func (w *world) expect(ok bool, format string, args ...any) {
	if !ok {
		w.violations = append(w.violations, fmt.Sprintf(format, args...))
		w.log("VIOLATION: "+format, args...)
	}
}

func (w *world) answers(m *machine) bool { return m != nil && !m.stopped && !m.silent }

// reach returns the machine that a login gets into, or nil.
func (w *world) reach(login ssh.Host) *machine {
	if m := w.machines[login.Name]; w.answers(m) && m.hostKey == login.HostKey {
		return m
	}
	return nil
}

func (m *machine) powerOff() { m.stopped, m.active = true, false }

func (m *machine) powerOn() {
	if m.stopped && m.enabled {
		m.start()
	}
	m.stopped = false
}

// start starts K3s. A member of etcd does not come up at another address.
func (m *machine) start() {
	misplaced := m.cluster != nil && m.cluster.voters[m.name] == m.disk && m.disk.address != m.address()
	m.active, m.entering, m.running = !misplaced, true, m.binary
}

func (c *k3sCluster) quorum() bool { return c != nil && 2*len(c.down()) < len(c.voters) }

// down names the voters that do not run.
func (c *k3sCluster) down() []string {
	return slices.DeleteFunc(sorted(c.voters), func(name string) bool { return c.voters[name].active })
}

// works says that K3s is active and, on a server, that its API is ready.
func (m *machine) works() bool {
	return m != nil && m.active && (!isServer(m.name) || m.cluster.quorum() && m.cluster.voters[m.name] == m.disk)
}

func (m *machine) ready() bool {
	return m.works() && m.cluster != nil && m.cluster.nodes[m.name] == m.disk
}

// settle lets each K3s that has started enter its cluster, if it can.
func (w *world) settle() {
	for _, name := range sorted(w.machines) {
		if m := w.machines[name]; m.active && m.entering {
			m.enter()
		}
	}
}

func (m *machine) enter() {
	c := m.cluster
	if c == nil {
		c = m.joining
	}
	if !c.quorum() {
		return
	}
	if _, blocked := c.blocked[m.name]; blocked {
		return
	}
	if isServer(m.name) && c.voters[m.name] != m.disk {
		// etcd accepts no new member while one is down, and K3s accepts none under a name that is in use.
		if m.joining == nil || c.voters[m.name] != nil || len(c.down()) > 0 || !c.agrees(m) {
			return
		}
		c.voters[m.name], m.cluster, m.disk.address = m.disk, c, m.address()
	}
	if c.nodes[m.name] == nil || c.nodes[m.name] == m.disk {
		c.nodes[m.name], m.cluster, m.entering = m.disk, c, false
	}
}

// agrees says whether some server has the shared settings of one that joins.
func (c *k3sCluster) agrees(m *machine) bool {
	return c.lenient ||
		slices.ContainsFunc(sorted(c.voters), func(name string) bool { return c.voters[name].shared == m.shared })
}

// deleteNode deletes a Node, and with it its member of etcd.
func (c *k3sCluster) deleteNode(name string) {
	if d := c.voters[name]; d != nil {
		d.active = false
	}
	delete(c.voters, name)
	delete(c.nodes, name)
	delete(c.cordoned, name)
}

// lost says that so many servers have lost their disks that the cluster can never have a quorum again.
func (w *world) lost() bool {
	for _, m := range w.machines {
		if c := cmp.Or(m.carried, m.disk).cluster; c != nil {
			gone := slices.DeleteFunc(sorted(c.voters), func(name string) bool {
				m := w.machines[name]
				return m != nil && (m.disk == c.voters[name] || m.carried == c.voters[name])
			})
			if 2*len(gone) < len(c.voters) {
				return false
			}
		}
	}
	return true
}
