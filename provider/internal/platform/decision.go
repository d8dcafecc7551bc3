package platform

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// Decision is what the plan holds of a machine. Its steps act on this, since their own last run may be missing from
// state, or old.
type Decision struct {
	Record    state.MachineRecord `json:"record"`
	Erasure   state.Erasure       `json:"erasure,omitempty"`
	NeedsDisk bool                `json:"needsDisk,omitempty"`
	MayReboot bool                `json:"mayReboot,omitempty"`
	// Seen says that the plan found the machine, and Unused that its record said that its disk was not in use yet.
	Seen   bool `json:"seen,omitempty"`
	Unused bool `json:"unused,omitempty"`
}

// DecisionFor reads a node's plan.
func DecisionFor(n *plan.Node) Decision {
	return Decision{
		Record: n.Record, Erasure: n.Erasure, NeedsDisk: n.NeedsDisk(), MayReboot: n.MayReboot(),
		Seen: n.Machine.Presence == plan.Owned, Unused: n.Machine.Record.DiskUnused(),
	}
}

// Wanted is the record for a step's want. It is nil for a machine that is out of reach, so that a later run writes it.
func (b Decision) Wanted() *state.MachineRecord {
	if !b.Seen && !b.NeedsDisk {
		return nil
	}
	return &b.Record
}

// Postpone has some keys of a want stay as state has them while the machine is out of reach, so that they show no
// change.
func (b Decision) Postpone(keys ...string) pulumi.ResourceOption {
	var paths []string
	for _, key := range keys {
		if b.Wanted() == nil {
			paths = append(paths, "want."+key)
		}
	}
	return pulumi.IgnoreChanges(paths)
}
