package state

import "github.com/proxk3s/pulumi-proxk3s/provider/spec"

// MachineRecord is what a machine says of itself: in a VM's notes, a domain's metadata, or a file on an existing
// host. It outranks Pulumi's state, which may be partial or old. It holds no secret, and its JSON is a stored format.
//
// A machine that 0.1.0 marked has none, so the methods take nil, and then claim nothing.
type MachineRecord struct {
	// Cluster, Pool and Role are empty for a plain machine.
	Cluster string    `json:"cluster,omitempty"`
	Node    string    `json:"node"`
	Pool    string    `json:"pool,omitempty"`
	Role    spec.Role `json:"role,omitempty"`
	// Address is the one for cluster traffic, or spec.DHCP.
	Address string `json:"address,omitempty"`

	// DiskGeneration numbers the present boot disk. Origin and User are as in its Slot.
	DiskGeneration int    `json:"incarnation"`
	Origin         string `json:"origin,omitempty"`
	User           string `json:"user,omitempty"`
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

func (r Rebuild) Max(other Rebuild) Rebuild {
	return Rebuild{Pool: max(r.Pool, other.Pool), Node: max(r.Node, other.Node)}
}

// DiskUnused is the proof that the present boot disk holds nothing.
func (r *MachineRecord) DiskUnused() bool { return r != nil && r.Used < r.DiskGeneration }

// NeverUsed is the proof that none of the machine's disks holds anything.
func (r *MachineRecord) NeverUsed() bool { return r.DiskUnused() && r.Used == 0 }

// Over is the record to write on a machine that has the given one. It keeps what only the machine knows.
func (r MachineRecord) Over(found *MachineRecord) MachineRecord {
	if found == nil {
		r.Used = r.DiskGeneration // A mark without a record counts as in use.
		return r
	}
	r.Rebuild, r.Used, r.HostKey = r.Rebuild.Max(found.Rebuild), found.Used, found.HostKey
	return r
}

// Replacing is Over for a machine that gets the boot disk of this record in the same write.
func (r MachineRecord) Replacing(found *MachineRecord) MachineRecord {
	if found == nil {
		found = &MachineRecord{Used: r.DiskGeneration - 1}
	}
	r = r.Over(found)
	r.HostKey = ""
	return r
}

// InUse is the record once its boot disk is put to use.
func (r MachineRecord) InUse(hostKey string) MachineRecord {
	r.Used, r.HostKey = r.DiskGeneration, hostKey
	return r
}
