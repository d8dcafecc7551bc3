package plan

import (
	"errors"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Record is what a machine says of itself: in a VM's notes, a domain's metadata, or a file on an existing
// host. It outranks Pulumi's state, which may be partial or old. It holds no secret, and its JSON is a stored format.
//
// A machine that 0.1.0 marked has none, so the methods take nil, and then claim nothing.
type Record struct {
	// Cluster, Pool and Role are empty for a plain machine.
	Cluster string    `json:"cluster,omitempty"`
	Node    string    `json:"node"`
	Pool    string    `json:"pool,omitempty"`
	Role    spec.Role `json:"role,omitempty"`
	// Address is the one for cluster traffic, or spec.DHCP.
	Address string `json:"address,omitempty"`

	// Incarnation numbers the present boot disk. Origin and User are as in its Slot.
	Incarnation int    `json:"incarnation"`
	Origin      string `json:"origin,omitempty"`
	User        string `json:"user,omitempty"`
	// Rebuild is the highest that was ever applied.
	Rebuild Rebuild `json:"rebuild,omitzero"`

	// Used is the last incarnation that was put to use, or 0. It is written before anything is stored on that disk.
	Used int `json:"used"`
	// HostKey is that incarnation's.
	HostKey string `json:"hostKey,omitempty"`
}

// Rebuild is a pair of the user's rebuild counters.
type Rebuild struct {
	Pool int `json:"pool,omitempty"`
	Node int `json:"node,omitempty"`
}

func (r Rebuild) max(other Rebuild) Rebuild {
	return Rebuild{Pool: max(r.Pool, other.Pool), Node: max(r.Node, other.Node)}
}

// DiskUnused is the proof that the present boot disk holds nothing.
func (r *Record) DiskUnused() bool { return r != nil && r.Used < r.Incarnation }

// NeverUsed is the proof that none of the machine's disks holds anything.
func (r *Record) NeverUsed() bool { return r.DiskUnused() && r.Used == 0 }

// Over is the record to write on a machine that has the given one. It keeps what only the machine knows.
func (r Record) Over(found *Record) Record {
	if found == nil {
		r.Used = r.Incarnation // A mark without a record counts as in use.
		return r
	}
	r.Rebuild, r.Used, r.HostKey = r.Rebuild.max(found.Rebuild), found.Used, found.HostKey
	return r
}

// Replacing is Over for a machine that gets the boot disk of this record in the same write.
func (r Record) Replacing(found *Record) Record {
	if found == nil {
		found = &Record{Used: r.Incarnation - 1}
	}
	r = r.Over(found)
	r.HostKey = ""
	return r
}

// InUse is the record once its boot disk is put to use.
func (r Record) InUse(hostKey string) Record {
	r.Used, r.HostKey = r.Incarnation, hostKey
	return r
}

// Erasure is the plan's reason to erase the boot disk of a machine that stays.
type Erasure string

// The reasons. A removal is none of them, as it is Pulumi that deletes the node's claim.
const (
	// Keep means that the plan erases nothing.
	Keep Erasure = ""
	// Asked means that rebuild is above the highest ever applied.
	Asked Erasure = "asked"
	// Unused means that the machine's record proves that the disk was never in use.
	Unused Erasure = "unused"
)

// ErrChanged says that a machine is no longer as the plan found it.
var ErrChanged = errors.New("it has changed since this run looked at it, and was not touched; run `pulumi up` again")

// Confirm is asked by the step that would erase, with the record that the machine has at that moment.
// want is the record of the disk that the node is to have. Without erase or an error, the disk is that one already.
func (e Erasure) Confirm(found *Record, want Record) (erase bool, err error) {
	switch {
	case found == nil && e != Unused:
		return e == Asked, nil
	case found == nil || found.Node != want.Node || found.Incarnation > want.Incarnation:
		return false, ErrChanged
	case found.Incarnation == want.Incarnation:
		return false, nil
	case e == Asked && found.Rebuild.max(want.Rebuild) != found.Rebuild, e != Keep && found.DiskUnused():
		return true, nil
	}
	return false, ErrChanged
}
