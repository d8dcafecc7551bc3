package plan

// Presence says whether a platform has a machine, and whose it is.
type Presence int

// The values of Presence.
const (
	// Unknown means that nobody has looked. It is never a reason to erase, to bootstrap or to forget anything.
	Unknown Presence = iota
	// Absent means that the platform was asked, and has no such machine.
	Absent
	// Owned means that the machine has this stack's mark.
	Owned
	// Foreign means that the machine does not have this stack's mark.
	Foreign
	// HostOffline means that the machine is on a host that is offline, so nothing more is known.
	HostOffline
	// Hidden means that the machine exists, but the login may not look at it. It may be this stack's.
	Hidden
	// Locked means that the machine is being created or deleted, and shows no mark. Drivers wait until that ends.
	Locked
)
