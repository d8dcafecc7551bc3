package state

import "encoding/json"

// EncodeRecord returns the record as the one line of JSON that is stored on a machine.
func EncodeRecord(record MachineRecord) string {
	text, _ := json.Marshal(record) // It holds only strings and numbers.
	return string(text)
}

// DecodeRecord parses a record. It returns nil for invalid text, so that a damaged record is never taken as proof.
func DecodeRecord(text string) *MachineRecord {
	var record MachineRecord
	if json.Unmarshal([]byte(text), &record) != nil || record.Node == "" {
		return nil
	}
	return &record
}
