package plan_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAfterARestoreTheOthersJoinItsServer(t *testing.T) {
	t.Parallel()
	w, wanted := newWorld(t, 0), stack(count("w", 2))
	w.up(wanted)
	w.powerOff("h-s-1")
	w.deleteVM("h-s-3")
	w.restore("h-s-2")
	p := w.mustPlan(wanted)
	assert.Equal(t, []string{
		"etcd: snapshot first",
		"h-s-1: join the restored cluster",
		"h-s-3: its VM is gone, create VM 103 on pve3, join as server",
		"h-w-1: join the restored cluster",
		"h-w-2: join the restored cluster",
	}, p.Describe())
	assert.Equal(t, []string{"s-3 < s-1", "w-1 < s-1 s-3", "w-2 < s-1 s-3"}, waits(p))
	w.up(wanted)
	assert.Empty(t, w.erased)
}

func TestAnInterruptedRejoinThatBrokeTheQuorumIsFinished(t *testing.T) {
	t.Parallel()
	w := newWorld(t, 0)
	w.up(stack())
	w.restore("h-s-1")
	w.upUntil(stack(), "h-s-2 started")
	w.vm("h-s-2").active = false
	w.up(stack())
}

func TestAnInterruptedRestoreIsFinishedByTheNextRun(t *testing.T) {
	t.Parallel()
	forSeeds(t, func(w *world) bool {
		wanted := stack(extend(w.random, nil, everydayEdit)...)
		w.up(wanted)
		for range 1 + w.random.IntN(2) {
			// A restore may also follow one that was interrupted.
			server := pick(w.random, slices.DeleteFunc(sorted(w.records), func(name string) bool {
				return !w.records[name].IsServer() || !w.records[name].Joined() ||
					w.vm(name) == nil || w.vm(name).stopped
			})...)
			lost := pick(w.random, sorted(w.records)...)
			if lost != server && w.records[lost].InService() && w.vm(lost) != nil {
				w.note("%s is lost", lost)
				pick(w.random, w.deleteVM, func(name string) { w.powerOff(name) })(lost)
			}
			w.restore(server)
			killAtRandom(w, w.mustPlan(wanted))
			killAtRandom(w, w.mustPlan(wanted))
		}
		w.up(wanted)
		w.require(len(w.erased) == 0, "%v were erased", w.erased)
		return true
	})
}

func TestAClusterIsBootstrappedAgainOnlyWhenAskedAndNoServerIsLeft(t *testing.T) {
	t.Parallel()
	for _, killed := range []string{
		"ClusterState recorded", "h-s-1 VM created", "h-s-1 ready", "h-s-1 NodeReady recorded", "h-s-2 started",
	} {
		w, wanted := newWorld(t, 0), stack(count("w", 1))
		w.up(wanted)
		refused := func(why string) {
			_, err := w.plan(wanted)
			w.require(err != nil, "a cluster is bootstrapped again %s", why)
		}
		w.deleteVM("h-s-1")
		w.deleteVM("h-s-2")
		w.powerOff("h-s-3")
		w.mayBootstrapAgain = true
		refused("beside a server's disk")
		w.deleteVM("h-s-3")
		w.mayBootstrapAgain = false
		refused("unasked")

		w.mayBootstrapAgain = true
		clear(w.voters)
		w.upUntil(wanted, killed)
		w.run(w.mustPlan(wanted), never)
		w.restore("h-s-1")
		w.up(wanted)
	}
}
