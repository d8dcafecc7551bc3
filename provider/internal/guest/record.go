package guest

import (
	"encoding/json"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
)

// Belief is what the plan holds of a machine. Its steps act on this, since their own last run may be missing from state, or old.
type Belief struct {
	Record  plan.Record  `json:"record"`
	Erasure plan.Erasure `json:"erasure,omitempty"`
	Fresh   bool         `json:"fresh,omitempty"`
	Refits  bool         `json:"refits,omitempty"`
	// Seen says that the plan found the machine, and Unused that its record said that its disk was not in use yet.
	Seen   bool `json:"seen,omitempty"`
	Unused bool `json:"unused,omitempty"`
}

// Believe reads a node's plan.
func Believe(n *plan.Node) Belief {
	return Belief{
		Record: n.Record, Erasure: n.Erasure, Fresh: n.Fresh(), Refits: n.Refits(),
		Seen: n.VM.Standing == plan.Ours, Unused: n.VM.Record.DiskUnused(),
	}
}

// Wanted is the record for a step's want. It is nil for a machine that is out of reach, so that a later run writes it.
func (b Belief) Wanted() *plan.Record {
	if !b.Seen && !b.Fresh {
		return nil
	}
	return &b.Record
}

// Postpone has some keys of a want stay as state has them while the machine is out of reach, so that they show no change.
func (b Belief) Postpone(keys ...string) pulumi.ResourceOption {
	var paths []string
	for _, key := range keys {
		if b.Wanted() == nil {
			paths = append(paths, "want."+key)
		}
	}
	return pulumi.IgnoreChanges(paths)
}

// EncodeRecord gives the one line that a machine keeps.
func EncodeRecord(record plan.Record) string {
	text, _ := json.Marshal(record) // It holds only strings and numbers.
	return string(text)
}

// DecodeRecord gives nil for what is no record, so that a damaged one proves nothing.
func DecodeRecord(text string) *plan.Record {
	var record plan.Record
	if json.Unmarshal([]byte(text), &record) != nil || record.Node == "" {
		return nil
	}
	return &record
}
