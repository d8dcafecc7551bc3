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
			pristine := s.PVE.Snapshot()
			for i, scenario := range []func(stack, *rand.Rand){interruptedCreate, interruptedRoll, interruptedRemoval} {
				s.then(fmt.Sprint("seed ", first+i), func(s stack) {
					scenario(s, rand.New(rand.NewPCG(uint64(first+i), 0)))
					s.converged()
				})
			}
			s.pulumi(destroy...)
			require.Equal(t, pristine, s.PVE.Snapshot())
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
	s.witness(want, func() {
		s.interrupt(random, lines, nth(2, `:NodeReady (\S+) updating`))
		s.up()
	})
}

func interruptedRemoval(s stack, random *rand.Rand) {
	going := random.Perm(3)[:2]
	want := effects{151 + going[0]: removed, 151 + going[1]: removed}
	revert := s.edit(edits{"cluster.pools.server.skip": list{going[0] + 1, going[1] + 1}})
	if random.IntN(3) > 0 {
		s.witness(want, func() {
			s.interrupt(random, 22, nth(2, `:ProxmoxClaim (\S+) deleting`))
			s.up()
		})
		return
	}

	s.Log("the edit is taken back halfway")
	before := s.prints()
	for id := range want {
		s.shell(id, "touch /precious")
	}
	s.witness(want, func() {
		s.interrupt(random, 16, nth(1, `^ *- +\S+ (\S+) deleting`))
		kept := s.running()
		revert()
		s.up()
		// How far the two had come decides what it takes to bring them back. No other node may be touched.
		found := effectsBetween(before, s.prints())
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
	require.Len(s, s.prints(), len(before))
}

// converged requires one whole cluster, no VM beside its nodes, and nothing left to do.
func (s stack) converged() {
	s.Helper()
	require.Len(s, s.prints(), len(s.whole().Nodes), "stray VMs")
	s.settled()
}

// interrupt runs up among lock timeouts and dropped SSH connections, and ends it, one way or another,
// at one of the first lines of its progress, or at the latest when last matches one.
func (s stack) interrupt(random *rand.Rand, lines int, last func(line string) bool) {
	for _, path := range []string{"clone", "config", "status/start"} {
		fault := pve.Fault{Path: "/nodes/*/qemu/*/" + path, Method: "POST", InTask: true, Error: pve.LockTimeout}
		if random.IntN(3) == 0 {
			s.PVE.Inject(fault)
		}
	}
	stopAt, dropAt := 1+random.IntN(lines), 1+random.IntN(lines)
	line := 0
	cut := cut{
		delay: time.Duration(random.IntN(1500)) * time.Millisecond, way: ways[random.IntN(len(ways))], last: last,
	}
	cut.at = func(string) bool {
		line++
		if line == dropAt {
			for id := range s.running() {
				_ = s.Guests.DropSSH(s.Context(), id) // It may be going down just now.
			}
		}
		return line >= stopAt
	}
	run := s.cutShort(cut, up...)
	if !run.reached && run.err != nil && line >= dropAt {
		s.Logf("the dropped connections ended up before its stop:\n%s", run.output)
		run = s.cutShort(cut, up...)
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
