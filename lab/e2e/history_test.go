//go:build soak

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	histories    = flag.Int("histories", 30, "how many seeds TestHistories runs, five to a cluster")
	firstHistory = flag.Int("first-history", 1, "the first of those seeds")
)

const (
	historiesPerCluster = 5
	// The first agent and the plain machine have a data disk. The spare agent is added and removed.
	diskAgent, spareAgent, diskMachine = 161, 162, 171
)

// TestHistories runs random sequences of edits, Pulumi commands and kills on a cluster. Each seed gives one
// such history. After it, a plain up must converge on the same cluster with all its data.
func TestHistories(t *testing.T) {
	t.Parallel()
	end := *firstHistory + *histories
	for first := *firstHistory; first < end; first += historiesPerCluster {
		t.Run(fmt.Sprint("cluster ", first), func(t *testing.T) {
			disks := object{"data": object{"size": "1GiB", "mount": "/srv/data"}}
			s := newStack(t, edits{
				"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1,
				"cluster.pools.worker.disks": disks,
				"machines.web": object{
					"vmId": diskMachine, "address": addressOf(diskMachine), "readyTimeout": "3m", "disks": disks,
				},
			})
			initial := s.PVE.Snapshot()
			s.create()
			h := &history{
				cluster: s.clusterUID(), memory: map[int]int{}, places: map[int]place{}, agentAddress: addressOf(diskAgent),
			}
			for _, id := range []int{diskAgent, diskMachine} {
				s.shell(id, "touch /srv/data/precious")
			}
			h.requireVolume = s.addVolume("lab-worker-1", diskAgent)
			for seed := first; seed < min(first+historiesPerCluster, end); seed++ {
				s.then(fmt.Sprint("seed ", seed), func(s stack) { h.run(s, seed) })
			}
			s.pulumi(destroy...)
			require.Equal(t, initial, s.PVE.Snapshot())
		})
	}
}

// history tracks what the user has asked of one cluster.
type history struct {
	stack
	random *rand.Rand

	cluster string
	// requireVolume checks the local volume on the first agent's boot disk.
	requireVolume func(stack)
	// states are the exports from before each earlier step.
	states []string
	// counter rises with each edit, so it is above every rebuild and restart value that was applied.
	counter      int
	spare        bool
	memory       map[int]int
	places       map[int]place
	agentAddress string

	// Once this history has converged, the VMs in rebuilds must have a new boot disk. Those in
	// mayLoseDisk may have one.
	rebuilds, mayLoseDisk map[int]bool
	// untouched says that this history has run nothing yet, so that all servers are up.
	untouched bool
}

type place struct{ host, datastore string }

func (h *history) run(s stack, seed int) {
	h.stack, h.random = s, rand.New(rand.NewPCG(uint64(seed), 0))
	h.rebuilds, h.mayLoseDisk, h.untouched = map[int]bool{}, map[int]bool{}, true
	marked := slices.Sorted(maps.Keys(s.running()))
	for _, id := range marked {
		s.shell(id, "touch /precious")
	}

	s.probe(func(id int) bool { return slices.Contains(marked, id) }, func() {
		for range 2 + h.random.IntN(2) {
			h.states = append(h.states, h.export())
			for range h.random.IntN(3) {
				h.editSomething()
			}
			historySteps[h.random.IntN(len(historySteps))](h)
			h.untouched = false
		}
		h.converge()
		wholeClusterEdits[seed%len(wholeClusterEdits)](h)
	})

	require.Len(s, s.fingerprints(), len(s.requireHealthy().Nodes)+1, "stray VMs")
	s.requireNoChanges()
	require.Equal(s, h.cluster, s.clusterUID(), "it is another cluster")
	require.Equal(s, h.spare, s.Guests.Running(spareAgent), "the spare agent")
	for _, id := range []int{diskAgent, diskMachine} {
		s.shell(id, "test -e /srv/data/precious")
	}
	for _, id := range marked {
		if !h.mayLoseDisk[id] {
			kept := s.shell(id, "test -e /precious && echo kept || true") == "kept"
			require.Equal(s, !h.rebuilds[id], kept, "whether VM %d has kept its boot disk", id)
		}
	}
	h.requireVolume(s)
	require.Equal(s, h.agentAddress, s.addressOfNode("lab-worker-1"))
	for id, want := range h.places {
		datastore, _, _ := strings.Cut(s.vm(id).Config["scsi0"], ":")
		require.Equal(s, want, place{s.vm(id).Host, datastore}, "the place of VM %d", id)
	}
	for id, memory := range h.memory {
		require.Equal(s, fmt.Sprint(memory), s.vm(id).Config["memory"], "the memory of VM %d", id)
	}
}

// keyOf returns the key of one VM's own settings in the stack file.
func keyOf(vmID int) string {
	switch {
	case vmID == diskMachine:
		return "machines.web"
	case vmID <= lastServer:
		return fmt.Sprint("cluster.nodes.lab-server-", vmID-150)
	}
	return fmt.Sprint("cluster.nodes.lab-worker-", vmID-160)
}

func (h *history) editSomething() {
	h.counter++
	id := []int{151, 152, 153, diskAgent, diskMachine}[h.random.IntN(5)]
	switch kind := h.random.IntN(7); {
	case kind == 5:
		h.places[id] = place{[]string{"pve1", "pve2"}[h.random.IntN(2)], []string{"local-lvm", otherDatastore}[h.counter%2]}
		h.set(edits{keyOf(id) + ".host": h.places[id].host, keyOf(id) + ".datastore": h.places[id].datastore})
	case kind == 6:
		h.agentAddress = fmt.Sprint("10.99.0.", 100+h.counter)
		h.set(edits{keyOf(diskAgent) + ".address": h.agentAddress})
	case kind == 0:
		h.rebuilds[id] = true
		h.set(edits{keyOf(id) + ".rebuild": h.counter})
	case kind == 1:
		h.declareSpare(!h.spare)
	case kind == 2:
		h.set(edits{"cluster.pools.worker.labels": object{"edit": fmt.Sprint("number-", h.counter)}})
	case kind == 3 && id != diskMachine:
		h.set(edits{keyOf(id) + ".restart": h.counter})
	default:
		h.memory[id] = 4096 + 64*h.counter
		h.set(edits{keyOf(id) + ".memory": h.memory[id]})
	}
}

func (h *history) declareSpare(spare bool) {
	h.spare, h.mayLoseDisk[spareAgent] = spare, true
	h.set(edits{"cluster.pools.worker.count": map[bool]int{false: 1, true: 2}[spare]})
}

func (h *history) set(changes edits) (revert func()) {
	h.Log("edit", changes)
	return h.edit(changes)
}

// try runs Pulumi, which may fail, and logs the command and its errors.
func (h *history) try(args ...string) (output string, err error) {
	h.Helper()
	h.Log("$ pulumi", strings.Join(args, " "))
	output, err = h.tryPulumi(args...)
	if _, diagnostics, found := strings.Cut(output, "Diagnostics:"); found {
		h.Logf("%v%s", err, diagnostics)
	} else if err != nil {
		h.Log(output)
	}
	require.NotContains(h, output, "Duplicate resource URN")
	require.NotContains(h, output, "panic:")
	return output, err
}

// converge runs a plain up, which must succeed.
func (h *history) converge() {
	output, err := h.try(up...)
	require.NoError(h, err, output)

	// An older state does not know the spare agent, so up cannot remove it. Declare it, and then remove it again.
	if _, exists := h.PVE.VM(spareAgent); exists && !h.spare {
		h.says(output, "lab-worker-2")
		for _, spare := range []bool{true, false} {
			h.declareSpare(spare)
			h.up()
		}
	}
}
