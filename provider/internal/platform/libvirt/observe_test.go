package libvirt

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestANameIsFreeOnlyIfTheHostsThatMayHaveItSaySo(t *testing.T) {
	t.Parallel()
	const down = plan.Unknown
	claimed := plan.NodeRecord{Placement: &state.Placement{Host: "b", DiskGeneration: 1}}
	booted := plan.NodeRecord{Placement: claimed.Placement, Boot: &state.Boot{DiskGeneration: 1}}
	for name, test := range map[string]struct {
		was        plan.NodeRecord
		owner      string
		a, b, want plan.Presence
		host       string
	}{
		"new":                       {a: plan.Absent, b: plan.Absent, want: plan.Absent, host: "a"},
		"new, and taken somewhere":  {a: plan.Absent, b: plan.Foreign, want: plan.Foreign, host: "b"},
		"lost from state":           {a: plan.Foreign, b: plan.Owned, want: plan.Owned, host: "b"},
		"lost, and a host down":     {a: plan.Absent, b: down, want: plan.Unknown},
		"a new stack":               {owner: spec.Unknown, a: plan.Absent, b: down, want: plan.Absent, host: "a"},
		"a new stack, all down":     {owner: spec.Unknown, a: down, b: down, want: plan.Unknown},
		"claimed, its host down":    {was: claimed, a: plan.Absent, b: down, want: plan.HostOffline, host: "b"},
		"gone, another host down":   {was: booted, a: down, b: plan.Absent, want: plan.Absent, host: "b"},
		"gone, name used elsewhere": {was: booted, a: plan.Foreign, b: plan.Absent, want: plan.Absent, host: "b"},
		"migrated":                  {was: booted, a: plan.Owned, b: plan.Absent, want: plan.Owned, host: "a"},
		"one host under two names":  {was: booted, a: plan.Owned, b: plan.Owned, want: plan.Owned, host: "b"},
		"on a host nobody asked": {
			was: plan.NodeRecord{Placement: &state.Placement{Host: "c"}}, a: plan.Absent,
			b: plan.Absent, want: plan.Unknown,
		},
	} {
		seen := map[string]map[string]plan.Machine{"a": nil, "b": nil}
		for host, presence := range map[string]plan.Presence{"a": test.a, "b": test.b} {
			if presence != down {
				seen[host] = map[string]plan.Machine{"node": {Presence: presence, Host: host}}
			}
		}
		vm := locate("node", test.was, seen, test.owner)
		assert.Equal(t, []any{test.want, test.host}, []any{vm.Presence, vm.Host}, name)
	}
}
