package plan

import (
	"cmp"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// planBoot sets a node's Placement, and the hardware and metadata of its VM.
func (n *Node) planBoot(facts Facts) {
	n.planPlacement(facts.HostInfo[n.Name])
	n.outdated = n.Placement.Origin != origin(n.Node) &&
		(!n.Placement.Cloned() || facts.Templates[n.Placement.TemplateKey()])
	n.Boot = state.Boot{DiskGeneration: n.Placement.DiskGeneration}
	if !n.IsVM() {
		n.Address = cmp.Or(n.Address, n.Placement.HostInfo.Address, spec.Unknown)
		return
	}
	n.Boot.Hardware, n.Boot.Metadata = state.HardwareOf(n.Node), state.MetadataOf(n.Node)
	if !n.NeedsDisk() && n.Was.Boot != nil {
		n.Boot.Lease = n.Was.Boot.Lease
		if facts.Leases[n.Name] != "" && facts.Leases[n.Name] != n.Was.Address {
			n.Boot.Lease = facts.Leases[n.Name]
		}
	}
}
