package state

import "encoding/json"

// EncodeRecord gives the one line that a machine keeps.
func EncodeRecord(record MachineRecord) string {
	text, _ := json.Marshal(record) // It holds only strings and numbers.
	return string(text)
}

// DecodeRecord gives nil for what is no record, so that a damaged one proves nothing.
func DecodeRecord(text string) *MachineRecord {
	var record MachineRecord
	if json.Unmarshal([]byte(text), &record) != nil || record.Node == "" {
		return nil
	}
	return &record
}
