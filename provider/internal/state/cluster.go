package state

// Cluster is what holds for the cluster as a whole. It is recorded before any node is touched.
type Cluster struct {
	// Fixed holds the settings that cannot change once there are nodes, by key.
	Fixed map[string]string `json:"fixed"`
	// BootstrapServer is the one server that may found the cluster, until one has.
	BootstrapServer string `json:"founder"`
	// Generation counts the runs that had work to do on nodes.
	Generation int `json:"generation"`
	// Departures counts the runs that set out to take each node out of the cluster. If the edit is
	// then reverted, the node's Member is behind, and so it is brought back.
	Departures map[string]int `json:"departures,omitempty"`
	// Removed has the nodes that were taken out of the cluster while their machines were out of reach, and that are
	// kept from rejoining. A server's entry is its address.
	Removed map[string]string `json:"removed,omitempty"`
	// Pins are the versions that the built-in add-ons were first installed with.
	Pins map[string]string `json:"pins,omitempty"`
	// Addons follows the add-ons, all together.
	Addons Revision `json:"addons,omitzero"`
	// RestoreGeneration rises with each restore. Restored is the server that the last one began on.
	RestoreGeneration int    `json:"epoch,omitempty"`
	Restored          string `json:"restored,omitempty"`
}

// Revision follows something that is applied live. It is recorded before the work is done, so that
// reverting an edit that failed halfway counts as another edit.
type Revision struct {
	Digest string `json:"digest"`
	Number int    `json:"number"`
}

func (e Revision) Next(digest string) Revision {
	if digest == e.Digest {
		return e
	}
	return Revision{Digest: digest, Number: e.Number + 1}
}
