package state

import "github.com/proxk3s/pulumi-proxk3s/provider/spec"

// MachineRecord is the record that is stored on the machine itself: in a VM's notes, a domain's
// metadata, or a file on an existing host. It is trusted over Pulumi's state, which may be incomplete
// or old. It holds no secret, and its JSON is a stored format.
//
// A machine that 0.1.0 marked has no record, so DiskUnused and NeverUsed accept nil, and then return false.
type MachineRecord struct {
	// Cluster, Pool and Role are empty for a plain machine.
	Cluster string    `json:"cluster,omitempty"`
	Node    string    `json:"node"`
	Pool    string    `json:"pool,omitempty"`
	Role    spec.Role `json:"role,omitempty"`
	// Address is the one for cluster traffic, or spec.DHCP.
	Address string `json:"address,omitempty"`

	// DiskGeneration numbers the current boot disk. Origin and User are the same as in the node's Placement.
	DiskGeneration int    `json:"incarnation"`
	Origin         string `json:"origin,omitempty"`
	User           string `json:"user,omitempty"`
	// Rebuild has the highest rebuild counters that were ever applied.
	Rebuild Rebuild `json:"rebuild,omitzero"`

	// Used is the last disk generation that was put to use, or 0. It is written before anything is stored on that disk.
	Used int `json:"used"`
	// HostKey is the SSH host key of the disk generation in Used.
	HostKey string `json:"hostKey,omitempty"`
}

// Rebuild holds the user's two rebuild counters for a node: that of its pool, and its own.
type Rebuild struct {
	Pool int `json:"pool,omitempty"`
	Node int `json:"node,omitempty"`
}

// Max returns the higher value of each counter.
func (r Rebuild) Max(other Rebuild) Rebuild {
	return Rebuild{Pool: max(r.Pool, other.Pool), Node: max(r.Node, other.Node)}
}

// DiskUnused says whether the record proves that the current boot disk holds no data.
func (r *MachineRecord) DiskUnused() bool { return r != nil && r.Used < r.DiskGeneration }

// NeverUsed says whether the record proves that none of the machine's disks holds data.
func (r *MachineRecord) NeverUsed() bool { return r.DiskUnused() && r.Used == 0 }

// MergedWith returns the record to write on a machine whose current record is found. It keeps what only the machine
// knows: Used, HostKey and the highest Rebuild.
func (r MachineRecord) MergedWith(found *MachineRecord) MachineRecord {
	if found == nil {
		r.Used = r.DiskGeneration // A mark without a record counts as in use.
		return r
	}
	r.Rebuild, r.Used, r.HostKey = r.Rebuild.Max(found.Rebuild), found.Used, found.HostKey
	return r
}

// Replacing is like MergedWith, for a write that also replaces the machine's boot disk.
func (r MachineRecord) Replacing(found *MachineRecord) MachineRecord {
	if found == nil {
		found = &MachineRecord{Used: r.DiskGeneration - 1}
	}
	r = r.MergedWith(found)
	r.HostKey = ""
	return r
}

// MarkedInUse returns the record with its boot disk marked as in use.
func (r MachineRecord) MarkedInUse(hostKey string) MachineRecord {
	r.Used, r.HostKey = r.DiskGeneration, hostKey
	return r
}
