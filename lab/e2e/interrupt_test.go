package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/lab/pve"
)

var (
	seeds     = flag.Int("seeds", 3, "how many seeds TestInterruptions runs, three to a cluster")
	firstSeed = flag.Int("first-seed", 1, "the first of those seeds")
)

// TestInterruptions takes each cluster through a create, a roll and a removal. A seed decides where
// and how one of them is interrupted.
func TestInterruptions(t *testing.T) {
	t.Parallel()
	for first := *firstSeed; first < *firstSeed+*seeds; first += 3 {
		t.Run(fmt.Sprint("cluster ", first), func(t *testing.T) {
			s := newStack(t, edits{
				"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1,
				"templates.ubuntu.copies": object{"pve2": 9001},
			})
			initial := s.PVE.Snapshot()
			for i, scenario := range []func(stack, *rand.Rand){interruptedCreate, interruptedRoll, interruptedRemoval} {
				s.then(fmt.Sprint("seed ", first+i), func(s stack) {
					scenario(s, rand.New(rand.NewPCG(uint64(first+i), 0)))
					s.requireConverged()
				})
			}
			s.pulumi(destroy...)
			require.Equal(t, initial, s.PVE.Snapshot())
		})
	}
}

func interruptedCreate(s stack, random *rand.Rand) {
	s.interrupt(random, 85, nth(4, `:NodeReady (\S+) creating`))
	s.create()
}

func interruptedRoll(s stack, random *rand.Rand) {
	want, changes := effects{}, edits{}
	lines := 0
	for _, i := range random.Perm(3)[:2] {
		kind := []struct {
			key    string
			value  int
			effect effect
			lines  int
		}{{"rebuild", 1, rebuilt, 28}, {"memory", 5120, rebooted, 16}, {"restart", 1, restarted, 15}}[random.IntN(3)]
		changes[fmt.Sprintf("cluster.nodes.lab-server-%d.%s", i+1, kind.key)], want[151+i] = kind.value, kind.effect
		lines += kind.lines
	}
	s.Log(changes)
	s.edit(changes)
	s.watchCluster(want, func() {
		s.interrupt(random, lines, nth(2, `:NodeReady (\S+) updating`))
		s.up()
	})
}

func interruptedRemoval(s stack, random *rand.Rand) {
	going := random.Perm(3)[:2]
	want := effects{151 + going[0]: removed, 151 + going[1]: removed}
	revert := s.edit(edits{"cluster.pools.server.skip": list{going[0] + 1, going[1] + 1}})
	if random.IntN(3) > 0 {
		s.watchCluster(want, func() {
			s.interrupt(random, 22, nth(2, `:ProxmoxClaim (\S+) deleting`))
			s.up()
		})
		return
	}

	s.Log("the edit is reverted halfway")
	before := s.fingerprints()
	for id := range want {
		s.shell(id, "touch /precious")
	}
	s.watchCluster(want, func() {
		s.interrupt(random, 16, nth(1, `^ *- +\S+ (\S+) deleting`))
		kept := s.running()
		revert()
		s.up()
		// What it takes to bring the two servers back depends on how far their removal got. No other
		// node may be touched.
		found := effectsBetween(before, s.fingerprints())
		for id := range want {
			if kept[id] {
				s.shell(id, "test -e /precious")
			}
			want[id] = found[id]
			if found[id] == "" {
				delete(want, id)
			}
		}
	})
	require.Len(s, s.fingerprints(), len(before))
}

// requireConverged requires a healthy cluster, no VMs other than its nodes, and nothing left to do.
func (s stack) requireConverged() {
	s.Helper()
	require.Len(s, s.fingerprints(), len(s.requireHealthy().Nodes), "stray VMs")
	s.requireNoChanges()
}

// interrupt runs up with random lock timeouts and dropped SSH connections, and stops it by a random method. It stops at
// a random one of the first `lines` progress lines, or at the latest at the line that last matches.
func (s stack) interrupt(random *rand.Rand, lines int, last func(line string) bool) {
	for _, path := range []string{"clone", "config", "status/start"} {
		fault := pve.Fault{Path: "/nodes/*/qemu/*/" + path, Method: "POST", InTask: true, Error: pve.LockTimeout}
		if random.IntN(3) == 0 {
			s.PVE.Inject(fault)
		}
	}
	stopAt, dropAt := 1+random.IntN(lines), 1+random.IntN(lines)
	line := 0
	stop := interruption{
		delay:  time.Duration(random.IntN(1500)) * time.Millisecond,
		method: stopMethods[random.IntN(len(stopMethods))],
		last:   last,
	}
	stop.at = func(string) bool {
		line++
		if line == dropAt {
			for id := range s.running() {
				_ = s.Guests.DropSSH(s.Context(), id) // It may be going down just now.
			}
		}
		return line >= stopAt
	}
	run := s.runInterrupted(stop, up...)
	if !run.reached && run.err != nil && line >= dropAt {
		s.Logf("the dropped connections ended up before its stop:\n%s", run.output)
		run = s.runInterrupted(stop, up...)
	}
	require.True(s, run.reached, "up ended before its stop, with %v:\n%s", run.err, run.output)
	require.Error(s, run.err, "up finished although it was stopped:\n%s", run.output)
}

func (s stack) running() map[int]bool {
	running := map[int]bool{}
	for id := firstNode; id <= lastNode; id++ {
		if s.Guests.Running(id) {
			running[id] = true
		}
	}
	return running
}
