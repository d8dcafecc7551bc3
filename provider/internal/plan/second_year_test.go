package plan_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// The histories of package simulation carry these plans out.
func TestMovesAddressesStopsAndRotations(t *testing.T) {
	t.Parallel()
	one := all(count("s", 1), count("w", 1))
	for name, test := range map[string]struct {
		from, to edit
		want     []string
	}{
		"a host": {
			to:   node("h-w-1", spec.NodeOverride{Host: "pve2"}),
			want: []string{"h-w-1: migrate live from pve1 to pve2, update labels and taints, no restart"},
		},
		"maintenance keeps servers apart": {
			from: all(count("w", 0), hosts("pve1", "pve2", "pve3", "pve4")), to: maintenance("pve2"),
			want: []string{"h-s-2: migrate live from pve2 to pve4, update labels and taints, no restart"},
		},
		"a datastore": {
			to: node("h-w-1", spec.NodeOverride{Datastore: "nfs"}), want: []string{"h-w-1: move its disk to nfs, no restart"},
		},
		"a server's address": {
			to: node("h-s-2", spec.NodeOverride{Address: "10.0.9.9"}),
			want: []string{
				"etcd: snapshot first", "h-s-2: drain, change its address to 10.0.9.9, leave etcd, join as server",
			},
		},
		"the only server's address": {
			from: one, to: node("h-s-1", spec.NodeOverride{Address: "10.0.9.9"}),
			want: []string{
				"etcd: snapshot first", "h-s-1: drain, change its address to 10.0.9.9, reboot", "h-w-1: restart K3s",
			},
		},
		"a stop": {
			from: one, to: stopped,
			want: []string{"h-w-1: stop K3s and its pods, power off", "h-s-1: stop K3s and its pods, power off"},
		},
		"tokens": {
			from: one, to: rotate(spec.Rotate{Tokens: 1}),
			want: []string{
				"etcd: snapshot first", "tokens: replace on all servers", "h-s-1: drain, restart K3s",
				"h-w-1: drain, restart K3s",
			},
		},
		"counters that are lowered": {from: rotate(spec.Rotate{SSHKey: 2, Tokens: 2}), to: rotate(spec.Rotate{Tokens: 1})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, 0)
			w.up(stack(test.from))
			var lines []string
			for _, line := range w.mustPlan(stack(test.from, test.to)).Describe() {
				withoutReasons, _, _ := strings.Cut(line, " (")
				lines = append(lines, withoutReasons)
			}
			assert.Equal(t, test.want, lines)
		})
	}
}

func TestWhatARebuildCarries(t *testing.T) {
	t.Parallel()
	const storage = "/var/lib/rancher/k3s/storage"
	carried := func(from, to edit, event func(*world)) []string {
		w := newWorld(t, 0)
		base := all(count("s", 1), count("w", 1), from)
		w.up(stack(base))
		w.volumes["h-w-1"] = append(volume("db"), plan.Volume{Name: "web", Path: storage + "/pvc-1"})
		event(w)
		return w.mustPlan(stack(base, to)).Nodes[0].CarriedPaths()
	}
	nothing := func(*world) {}
	assert.Equal(t, []string{"/data/db", storage}, carried(nil, rebuild("w"), nothing))
	assert.Equal(t, []string{storage}, carried(dataDisk(10, "/data"), rebuild("w"), nothing))
	assert.Equal(t, []string{"/data/db", storage},
		carried(dataDisk(10, "/data"), rebuild("w"), func(w *world) { w.vm("h-w-1").unmounted = true }))
	assert.Equal(t, []string{"/etc/rancher/node", "/var/lib/proxk3s/epoch", "/var/lib/rancher/k3s/server", storage},
		carried(nil, rebuild("s"), nothing))
}

func TestAVMIsNotLeftWhileItsCarryDiskHasTheVolumes(t *testing.T) {
	t.Parallel()
	w, base := newWorld(t, 0), all(count("s", 1), count("w", 1))
	w.up(stack(base))
	w.upUntil(stack(base, rebuild("w")), "h-w-1 claim recorded")
	next := config.WithDefaults(stack(base, rebuild("w"), pool("w", func(p *spec.Pool) { p.FirstVMID = 700 })))
	facts, ref := w.facts(next), vmRef(w.records["h-w-1"].Placement.VMID)
	vm := facts.Observed[ref]
	vm.Carries = true
	facts.Observed[ref] = vm
	_, err := plan.New(next, facts)
	assert.ErrorContains(t, err, "h-w-1 has data, and a rebuild that has not finished")
}
