package plan_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

var seeds = flag.Uint64("seeds", 200, "how many seeds each property is tried with")

// forSeeds checks a property in a new world for each seed. The property returns false if its edit was refused, and the
// test fails if that happens for too many seeds.
func forSeeds(t *testing.T, property func(w *world) (tried bool)) {
	var ran, tried uint64
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			ran++
			if property(newWorld(t, seed)) {
				tried++
			}
		})
	}
	if ran == *seeds && !t.Failed() {
		require.Greater(t, tried, ran/3, "most edits were refused")
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// everydayEdit is one of the edits that a running cluster is meant to take.
func everydayEdit(r *rand.Rand) edit {
	name, n := pick(r, "s", "s", "t", "w", "w", "x"), 1+r.IntN(4)
	nodeName := fmt.Sprintf("h-%s-%d", name, n)
	return pick(r,
		count(name, n), count(name, n), skip(name, n), skip(name), dropPool(name),
		addPool("t", spec.RoleServer, 1+n/3, "10.0.3.1", 301), addPool("x", spec.RoleAgent, n, "10.0.4.1", 401),
		memory(name), rebuild(name), restart(name), agentsAtOnce(n),
		node(nodeName, spec.NodeOverride{Rebuild: 1}), node(nodeName, spec.NodeOverride{Cores: 4}),
		node(nodeName, spec.NodeOverride{Patch: 1}),
		version("v1.35.9+k3s1"), version("v1.36.4+k3s1"), disable("servicelb"), disable(),
		pool(name, func(p *spec.Pool) { p.Labels = map[string]string{"n": fmt.Sprint(n)} }),
		hosts("pve3", "pve4"), hosts("pve2"),
	)
}

// anyEdit may also try to move a node.
func anyEdit(r *rand.Rand) edit {
	name, n := pick(r, "s", "w"), 1+r.IntN(3)
	nodeName := fmt.Sprintf("h-%s-%d", name, n)
	if r.IntN(4) > 0 {
		return everydayEdit(r)
	}
	return pick(r,
		pool(name, func(p *spec.Pool) { p.FirstVMID += n }),
		pool(name, func(p *spec.Pool) { p.Role = spec.RoleServer }),
		pool(name, func(p *spec.Pool) { p.Hosts = []string{fmt.Sprint("pve", n)} }),
		node(nodeName, spec.NodeOverride{VMID: 900 + n, Rebuild: r.IntN(2)}),
	)
}

// extend adds up to four edits, each of which leaves the stack valid.
func extend(r *rand.Rand, edits []edit, draw func(*rand.Rand) edit) []edit {
	for range 1 + r.IntN(4) {
		longer := append(slices.Clone(edits), draw(r))
		if len(config.Check(config.WithDefaults(stack(longer...)))) == 0 {
			edits = longer
		}
	}
	return edits
}

func TestANodeKeepsItsIdentityOrTheEditIsRefused(t *testing.T) {
	t.Parallel()
	type identity struct {
		address, host string
		vmID          int
		role          spec.Role
	}
	identities := func(w *world) map[string]identity {
		found := map[string]identity{}
		for name, a := range w.records {
			found[name] = identity{a.Drain.Address, w.vm(name).host, a.Placement.VMID, a.Drain.Role}
		}
		return found
	}
	forSeeds(t, func(w *world) bool {
		first := extend(w.random, nil, anyEdit)
		second := stack(extend(w.random, pick(w.random, first, nil), anyEdit)...)
		w.up(stack(first...))
		before := identities(w)
		// Only package simulation models the rebuild of an only server.
		if p, err := w.plan(second); err != nil || slices.ContainsFunc(p.Nodes, (*plan.Node).KeepsCluster) {
			return false
		}
		w.up(second)
		for name, now := range identities(w) {
			was, inBoth := before[name]
			w.require(!inBoth || was == now, "%s was %v, and is %v", name, was, now)
		}
		requireAsked(w, stack(first...), second)
		return true
	})
}

var downEvent = regexp.MustCompile(`stopped|powered off|out of etcd|VM deleted`)

// killAtRandom interrupts a run anywhere, but most often while a node is down.
func killAtRandom(w *world, p *plan.Plan) {
	left := w.random.IntN(1 + 10*len(p.Describe()))
	w.run(p, func(event string) bool {
		left--
		return left < 0 || downEvent.MatchString(event) && w.random.IntN(4) == 0
	})
}

// requireAsked checks that each erased disk is that of a node that one of the edits removed or rebuilt.
func requireAsked(w *world, stacks ...spec.Stack) {
	w.t.Helper()
	asked := map[string]bool{}
	for i := 1; i < len(stacks); i++ {
		next := config.Nodes(config.WithDefaults(stacks[i]))
		for _, was := range config.Nodes(config.WithDefaults(stacks[i-1])) {
			j := slices.IndexFunc(next, func(n config.Node) bool { return n.Name == was.Name })
			asked[was.Name] = asked[was.Name] || j < 0 || next[j].Pool.Rebuild > was.Pool.Rebuild ||
				next[j].Override.Rebuild > was.Override.Rebuild
		}
	}
	for _, name := range w.erased {
		w.require(asked[name], "%s was erased unasked", name)
	}
}
