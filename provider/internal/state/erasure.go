package state

import "errors"

// Erasure is the plan's reason to erase the boot disk of a machine that stays.
type Erasure string

// The reasons. A removal is none of them, as it is Pulumi that deletes the node's claim.
const (
	// EraseNothing means that the plan erases nothing.
	EraseNothing Erasure = ""
	// EraseAsked means that rebuild is above the highest ever applied.
	EraseAsked Erasure = "asked"
	// EraseUnused means that the machine's record proves that the disk was never in use.
	EraseUnused Erasure = "unused"
)

// ErrChanged says that a machine is no longer as the plan found it.
var ErrChanged = errors.New("it has changed since this run looked at it, and was not touched; run `pulumi up` again")

// Confirm is asked by the step that would erase, with the record that the machine has at that moment.
// want is the record of the disk that the node is to have. Without erase or an error, the disk is that one already.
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
