package plan_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
)

func TestBootstrapAddonsComeBeforeTheNodesThatJoin(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		to    edit
		first bool
		on    []string
	}{
		"a roll":                  {to: restart("s")},
		"a new agent":             {to: count("w", 5), first: true},
		"a rebuilt agent":         {to: rebuild("w"), first: true},
		"a new agent with a roll": {to: all(count("w", 5), restart("s")), on: []string{"h-s-3"}},
		"new servers":             {to: count("s", 5), first: true, on: []string{"h-s-4", "h-s-5"}},
	} {
		w := newWorld(t, 0)
		w.up(stack())
		p := w.mustPlan(stack(test.to))
		var on []string
		for _, n := range p.Nodes {
			if p.AppliesAddons(n) {
				on = append(on, n.Name)
			}
		}
		assert.Equal(t, []any{test.first, test.on}, []any{p.AppliesAddonsFirst(), on}, name)
	}
}

func TestChartsAreCheckedAfterAnUpgradeOrAFailure(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		to         edit
		unfinished []string
		revision   int
	}{
		"a roll":                {to: restart("s")},
		"an upgrade":            {to: version("v1.36.4+k3s1"), revision: 1},
		"a chart that failed":   {to: all(), unfinished: []string{"app"}, revision: 1},
		"somebody else's chart": {to: all(), unfinished: []string{"traefik"}},
	} {
		w := newWorld(t, 0)
		w.up(stack())
		edited := config.WithDefaults(stack(test.to))
		facts := w.facts(edited)
		facts.Charts, facts.Seen["h-s-2"].UnfinishedCharts = []string{"app"}, test.unfinished
		p, err := plan.New(edited, facts)
		require.NoError(t, err)
		assert.Equal(t, test.revision, p.Cluster.Addons.Number, name)
	}
}
