package libvirt

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/libvirt/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

func TestOnlyAConfirmedErasureReplacesABootDisk(t *testing.T) {
	t.Parallel()
	record := func(diskGeneration, rebuild, used int) state.MachineRecord {
		return state.MachineRecord{
			Node: "node", DiskGeneration: diskGeneration, Rebuild: state.Rebuild{Pool: rebuild}, Used: used,
		}
	}
	with := func(r state.MachineRecord) virsh.Domain {
		return virsh.Domain{Presence: plan.Owned, DiskGeneration: r.DiskGeneration, Record: state.EncodeRecord(r)}
	}
	bare := func(diskGeneration int) virsh.Domain {
		return virsh.Domain{Presence: plan.Owned, DiskGeneration: diskGeneration}
	}
	needsDisk := func(why state.Erasure) platform.Decision {
		return platform.Decision{Record: record(2, 1, 0), NeedsDisk: true, Erasure: why}
	}
	stays := platform.Decision{Record: record(2, 1, 0)}
	first := platform.Decision{Record: record(1, 0, 0), NeedsDisk: true}
	// A case without writes expects a refusal.
	for name, test := range map[string]struct {
		decision platform.Decision
		found    virsh.Domain
		writes   state.MachineRecord
		erases   bool
	}{
		"new": {decision: first, writes: record(1, 0, 0)},
		"new, over its old boot volume": {
			decision: first, found: virsh.Domain{Presence: plan.Absent, BootGenerations: []int{1}},
			writes: record(1, 0, 1),
		},
		"new, beside its old data": {
			decision: first, found: virsh.Domain{Presence: plan.Absent, HasData: true}, writes: record(1, 0, 1),
		},
		"gone since the plan":            {decision: stays},
		"taken since the plan":           {decision: first, found: virsh.Domain{Presence: plan.Foreign}},
		"without a record":               {decision: stays, found: bare(2), writes: record(2, 1, 2)},
		"without a record, another disk": {decision: stays, found: bare(3)},
		"rebuild lowered":                {decision: stays, found: with(record(2, 5, 2)), writes: record(2, 5, 2)},
		"asked": {
			decision: needsDisk(state.EraseAsked), found: with(record(1, 0, 1)), writes: record(2, 1, 1), erases: true,
		},
		"asked, without a record": {
			decision: needsDisk(state.EraseAsked), found: bare(1), writes: record(2, 1, 1), erases: true,
		},
		"asked, of an older disk":   {decision: needsDisk(state.EraseAsked), found: bare(2)},
		"asked, and applied before": {decision: needsDisk(state.EraseAsked), found: with(record(1, 1, 1))},
		"asked, and done since": {
			decision: needsDisk(state.EraseAsked), found: with(record(2, 1, 2)), writes: record(2, 1, 2),
		},
		"unused": {
			decision: needsDisk(state.EraseUnused), found: with(record(1, 0, 0)), writes: record(2, 1, 0), erases: true,
		},
		"used since the plan":             {decision: needsDisk(state.EraseUnused), found: with(record(1, 0, 1))},
		"taken for gone, but there":       {decision: needsDisk(state.EraseNothing), found: with(record(1, 0, 1))},
		"taken for gone, without records": {decision: needsDisk(state.EraseNothing), found: bare(1)},
	} {
		test.found.Presence = cmp.Or(test.found.Presence, plan.Absent)
		writes, erases, err := decide(test.decision, test.found)
		assert.Equal(t, test.erases, erases, name)
		assert.Equal(t, test.writes, writes, name)
		assert.Equal(t, test.writes == state.MachineRecord{}, err != nil, name)
	}
}

func TestAGuestKeepsItsHostKeyUntilItIsStarted(t *testing.T) {
	t.Parallel()
	params := domainParams{HostKey: "from before a rotation", Login: ssh.Host{PrivateKey: ssh.DeriveKey("new")}}
	assert.Equal(t, params.HostKey, params.spec(state.Boot{}).HostPublicKey)
	params.MayReboot = true
	assert.Contains(t, params.spec(state.Boot{}).HostPublicKey, "ssh-ed25519")
}
