package libvirt

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestANameIsFreeOnlyIfTheHostsThatMayHaveItSaySo(t *testing.T) {
	t.Parallel()
	const down = plan.Unknown
	claimed := plan.Applied{Slot: &plan.Slot{Host: "b", Incarnation: 1}}
	born := plan.Applied{Slot: claimed.Slot, Machine: &plan.Machine{Incarnation: 1}}
	for name, test := range map[string]struct {
		was        plan.Applied
		owner      string
		a, b, want plan.Standing
		host       string
	}{
		"new":                       {a: plan.Free, b: plan.Free, want: plan.Free, host: "a"},
		"new, and taken somewhere":  {a: plan.Free, b: plan.Foreign, want: plan.Foreign, host: "b"},
		"lost from state":           {a: plan.Foreign, b: plan.Ours, want: plan.Ours, host: "b"},
		"lost, and a host down":     {a: plan.Free, b: down, want: plan.Unknown},
		"a new stack":               {owner: spec.Unknown, a: plan.Free, b: down, want: plan.Free, host: "a"},
		"a new stack, all down":     {owner: spec.Unknown, a: down, b: down, want: plan.Unknown},
		"claimed, its host down":    {was: claimed, a: plan.Free, b: down, want: plan.Unseen, host: "b"},
		"gone, another host down":   {was: born, a: down, b: plan.Free, want: plan.Free, host: "b"},
		"gone, a namesake is there": {was: born, a: plan.Foreign, b: plan.Free, want: plan.Free, host: "b"},
		"migrated":                  {was: born, a: plan.Ours, b: plan.Free, want: plan.Ours, host: "a"},
		"one host under two names":  {was: born, a: plan.Ours, b: plan.Ours, want: plan.Ours, host: "b"},
		"on a host nobody asked":    {was: plan.Applied{Slot: &plan.Slot{Host: "c"}}, a: plan.Free, b: plan.Free, want: plan.Unknown},
	} {
		seen := map[string]map[string]plan.VM{"a": nil, "b": nil}
		for host, standing := range map[string]plan.Standing{"a": test.a, "b": test.b} {
			if standing != down {
				seen[host] = map[string]plan.VM{"node": {Standing: standing, Host: host}}
			}
		}
		vm := locate("node", test.was, seen, test.owner)
		assert.Equal(t, []any{test.want, test.host}, []any{vm.Standing, vm.Host}, name)
	}
}
