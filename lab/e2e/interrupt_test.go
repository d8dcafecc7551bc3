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
	seeds     = flag.Int("seeds", 1, "how many seeds each of the three interruption tests runs")
	firstSeed = flag.Int("first-seed", 1, "the first of those seeds")
)

// eachSeed gives each test of this file its own sequence.
func (s stack) eachSeed(stream uint64, scenario func(s stack, seed int, random *rand.Rand)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		s.then(fmt.Sprint("seed ", seed), func(s stack) { scenario(s, seed, rand.New(rand.NewPCG(uint64(seed), stream))) })
	}
}

func TestInterruptedCreate(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1, "templates.ubuntu.copies": object{"pve2": 9001}, "proxmox.hosts": list{"pve1", "pve2", "pve3"}})
	pristine := s.PVE.Snapshot()
	s.eachSeed(1, func(s stack, _ int, random *rand.Rand) {
		s.interrupt(random, 95)
		s.up()
		s.converged()
		s.pulumi(destroy...)
		require.Equal(s, pristine, s.PVE.Snapshot())
	})
}

func TestInterruptedRoll(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.server.count": 3, "cluster.pools.worker.count": 1})
	s.then("create", stack.create)
	s.eachSeed(2, func(s stack, seed int, random *rand.Rand) {
		pair := random.Perm(3)[:2]
		key, value, result, lines := "rebuild", any(seed), rebuilt, 60
		switch seed % 3 {
		case 0:
			key, value, result, lines = "memory", 4096+seed, rebooted, 40
		case 2:
			key, result, lines = "restart", restarted, 40
		}
		want := effects{}
		for _, i := range pair {
			s.edit(edits{fmt.Sprintf("cluster.nodes.lab-server-%d.%s", i+1, key): value})
			want[151+i] = result
		}
		s.witness(want, func() {
			s.interrupt(random, lines)
			s.up()
		})
		s.converged()
	})
}

func TestInterruptedRemoval(t *testing.T) {
	s := newStack(t, edits{"cluster.pools.server.count": 3})
	s.then("create", stack.create)
	s.eachSeed(3, func(s stack, seed int, random *rand.Rand) {
		keep := random.IntN(3)
		revert := s.edit(edits{"cluster.pools.server.skip": list{(keep+1)%3 + 1, (keep+2)%3 + 1}, "cluster.pools.worker.count": 1})
		gone := effects{151 + (keep+1)%3: removed, 151 + (keep+2)%3: removed, 162: removed}
		if seed%2 == 1 {
			s.witness(gone, func() {
				s.interrupt(random, 20)
				s.up()
			})
			s.converged()
		} else {
			s.interrupt(random, 20)
		}

		// After an even seed, this takes back a removal that is half done.
		if revert(); seed%2 == 0 || seed+1 < *firstSeed+*seeds {
			s.up()
			s.converged()
		}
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
		if path == "config" {
			fault.Method, fault.InTask = "PUT", false
		}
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
