package platform

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Decision is what the plan has decided for a machine. The machine's resources act on this, since their own last record
// may be old or missing from state.
type Decision struct {
	Record    state.MachineRecord `json:"record"`
	Erasure   state.Erasure       `json:"erasure,omitempty"`
	NeedsDisk bool                `json:"needsDisk,omitempty"`
	MayReboot bool                `json:"mayReboot,omitempty"`
	// Seen says that the plan found the machine with the stack's mark. Unused says that the machine's record showed
	// that its boot disk was not in use yet.
	Seen   bool `json:"seen,omitempty"`
	Unused bool `json:"unused,omitempty"`
}

// DecisionFor takes the decision from a node's plan.
func DecisionFor(n *plan.Node) Decision {
	return Decision{
		Record: n.Record, Erasure: n.Erasure, NeedsDisk: n.NeedsDisk(), MayReboot: n.MayReboot(),
		Seen: n.Machine.Presence == plan.Owned, Unused: n.Machine.Record.DiskUnused(),
	}
}

// RecordForSpec returns the machine record for a resource's spec. It is nil for a machine that cannot be reached, so
// that a later run writes the record.
func (d Decision) RecordForSpec() *state.MachineRecord {
	if !d.Seen && !d.NeedsDisk {
		return nil
	}
	return &d.Record
}

// IgnoreWhileUnreachable ignores changes to these keys of a spec while the machine cannot be reached, so that they show
// no diff.
func (d Decision) IgnoreWhileUnreachable(keys ...string) pulumi.ResourceOption {
	var paths []string
	for _, key := range keys {
		if d.RecordForSpec() == nil {
			paths = append(paths, "want."+key)
		}
	}
	return pulumi.IgnoreChanges(paths)
}
