package e2e

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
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
			s := newStack(t, edits{"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1, "templates.ubuntu.copies": object{"pve2": 9001}})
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
	s.interrupt(random, 85)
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
		s.interrupt(random, lines)
		s.up()
	})
}

func interruptedRemoval(s stack, random *rand.Rand) {
	going := random.Perm(3)[:2]
	revert := s.edit(edits{"cluster.pools.server.skip": list{going[0] + 1, going[1] + 1}})
	if random.IntN(3) == 0 {
		s.Log("the edit is taken back halfway")
		s.interrupt(random, 16)
		revert()
		s.up()
		return
	}
	s.witness(effects{151 + going[0]: removed, 151 + going[1]: removed}, func() {
		s.interrupt(random, 22)
		s.up()
	})
}

// converged requires one whole cluster, no VM beside its nodes, and nothing left to do.
func (s stack) converged() {
	s.Helper()
	require.Len(s, s.prints(), len(s.whole().Nodes), "stray VMs")
	s.settled()
}

// interrupt runs up among lock timeouts and dropped SSH connections, and ends it, one way or another,
// at one of the first lines of its progress.
func (s stack) interrupt(random *rand.Rand, lines int) {
	for _, path := range []string{"clone", "config", "status/start"} {
		fault := pve.Fault{Path: "/nodes/*/qemu/*/" + path, Method: "POST", InTask: true, Error: pve.LockTimeout}
		if random.IntN(3) == 0 {
			s.PVE.Inject(fault)
		}
	}
	stopAt, dropAt := 1+random.IntN(lines), 1+random.IntN(lines)
	delay := time.Duration(random.IntN(1500)) * time.Millisecond
	way := []string{
		"kill -INT $0",                          // Ctrl-C, which lets running steps finish.
		"kill -INT $0; sleep 0.2; kill -INT $0", // A second one, which does not.
		"kill -KILL $0",                         // The plugins live on for a while.
		"kill -KILL -$0",                        // A power cut.
	}[random.IntN(4)]

	script := `echo $$; exec pulumi "$@" --non-interactive --color=never 2>&1`
	command := s.Command(s.Context(), "setsid", append([]string{"--wait", "sh", "-c", script, "sh"}, up...)...)
	stdout, err := command.StdoutPipe()
	require.NoError(s, err)
	require.NoError(s, command.Start())
	scanner := bufio.NewScanner(stdout)
	require.True(s, scanner.Scan())
	process := scanner.Text()

	for line := 0; scanner.Scan(); {
		if text := scanner.Text(); !strings.Contains(text, " cluster-") && !strings.Contains(text, " ubuntu-") {
			continue
		}
		if line++; line == dropAt {
			for id := range s.running() {
				_ = s.Guests.DropSSH(s.Context(), id) // It may be going down just now.
			}
		}
		if line == stopAt {
			time.Sleep(delay)
			s.Logf("%q, %s after:%s", way, delay, scanner.Text())
			_, _ = s.Output(s.Context(), "sh", "-c", way, process) // It may have ended by itself.
		}
	}
	s.Logf("up ended with: %v", command.Wait())
	s.pulumi("cancel", "--yes")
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
