package libvirt

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/virsh"
)

func TestOnlyAConfirmedErasureReplacesABootDisk(t *testing.T) {
	t.Parallel()
	record := func(incarnation, rebuild, used int) plan.Record {
		return plan.Record{Node: "node", Incarnation: incarnation, Rebuild: plan.Rebuild{Pool: rebuild}, Used: used}
	}
	with := func(r plan.Record) virsh.Domain {
		return virsh.Domain{Standing: virsh.Ours, Incarnation: r.Incarnation, Record: guest.EncodeRecord(r)}
	}
	bare := func(incarnation int) virsh.Domain {
		return virsh.Domain{Standing: virsh.Ours, Incarnation: incarnation}
	}
	fresh := func(why plan.Erasure) guest.Belief {
		return guest.Belief{Record: record(2, 1, 0), Fresh: true, Erasure: why}
	}
	stays, first := guest.Belief{Record: record(2, 1, 0)}, guest.Belief{Record: record(1, 0, 0), Fresh: true}
	// One without a record to write is refused.
	for name, test := range map[string]struct {
		belief guest.Belief
		found  virsh.Domain
		writes plan.Record
		erases bool
	}{
		"new":                             {belief: first, writes: record(1, 0, 0)},
		"new, over its old boot volume":   {belief: first, found: virsh.Domain{Boots: []int{1}}, writes: record(1, 0, 1)},
		"new, beside its old data":        {belief: first, found: virsh.Domain{HasData: true}, writes: record(1, 0, 1)},
		"gone since the plan":             {belief: stays},
		"taken since the plan":            {belief: first, found: virsh.Domain{Standing: virsh.Foreign}},
		"without a record":                {belief: stays, found: bare(2), writes: record(2, 1, 2)},
		"without a record, another disk":  {belief: stays, found: bare(3)},
		"rebuild lowered":                 {belief: stays, found: with(record(2, 5, 2)), writes: record(2, 5, 2)},
		"asked":                           {belief: fresh(plan.Asked), found: with(record(1, 0, 1)), writes: record(2, 1, 1), erases: true},
		"asked, without a record":         {belief: fresh(plan.Asked), found: bare(1), writes: record(2, 1, 1), erases: true},
		"asked, of an older disk":         {belief: fresh(plan.Asked), found: bare(2)},
		"asked, and applied before":       {belief: fresh(plan.Asked), found: with(record(1, 1, 1))},
		"asked, and done since":           {belief: fresh(plan.Asked), found: with(record(2, 1, 2)), writes: record(2, 1, 2)},
		"unused":                          {belief: fresh(plan.Unused), found: with(record(1, 0, 0)), writes: record(2, 1, 0), erases: true},
		"used since the plan":             {belief: fresh(plan.Unused), found: with(record(1, 0, 1))},
		"taken for gone, but there":       {belief: fresh(plan.Keep), found: with(record(1, 0, 1))},
		"taken for gone, without records": {belief: fresh(plan.Keep), found: bare(1)},
	} {
		writes, erases, err := decide(test.belief, test.found)
		assert.Equal(t, test.erases, erases, name)
		assert.Equal(t, test.writes, writes, name)
		assert.Equal(t, test.writes == plan.Record{}, err != nil, name)
	}
}
