package state

import "errors"

// Erasure is the plan's reason to erase the boot disk of a machine that stays in the stack.
type Erasure string

// The reasons. Removing a node is not one of them, because then Pulumi deletes the node's claim.
const (
	// EraseNothing means that the plan erases nothing.
	EraseNothing Erasure = ""
	// EraseAsked means that rebuild is above the highest ever applied.
	EraseAsked Erasure = "asked"
	// EraseUnused means that the machine's record proves that the disk was never in use.
	EraseUnused Erasure = "unused"
)

// ErrChanged says that a machine has changed since the plan was made.
var ErrChanged = errors.New("it has changed since this run looked at it, and was not touched; run `pulumi up` again")

// Confirm decides whether a boot disk may really be erased. The resource that would erase it calls Confirm with the
// record that is on the machine at that moment. want is the record for the disk that the node should have. If Confirm
// returns false and no error, the machine already has that disk.
func (e Erasure) Confirm(found *MachineRecord, want MachineRecord) (erase bool, err error) {
	switch {
	case found == nil && e != EraseUnused:
		return e == EraseAsked, nil
	case found == nil || found.Node != want.Node || found.DiskGeneration > want.DiskGeneration:
		return false, ErrChanged
	case found.DiskGeneration == want.DiskGeneration:
		return false, nil
	case e == EraseAsked && found.Rebuild.Max(want.Rebuild) != found.Rebuild, e != EraseNothing && found.DiskUnused():
		return true, nil
	}
	return false, ErrChanged
}
