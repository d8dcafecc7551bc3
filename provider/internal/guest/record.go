package guest

import (
	"encoding/json"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
)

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
