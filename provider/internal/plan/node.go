package plan

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Node is a declared node or plain machine, with what each of its resources will record.
type Node struct {
	config.Node
	Was     NodeRecord
	Machine Machine
	// Host is where its VM is, or is going.
	Host string
	// DiskMoves has the datastore that each disk moves to, by the name of the data disk, or else by BootDisk.
	DiskMoves map[string]string
	// OnlyServer says that this server alone has the cluster's data, and so cannot leave and join again.
	OnlyServer bool
	// Stale says that the cluster was restored since the node was last Ready, so the node must join it again.
	Stale bool

	// Record is the record to store on its machine. Erasure is the reason to erase its current boot disk, if any.
	Record  state.MachineRecord
	Erasure state.Erasure

	Drain     state.NodeDrain
	Placement state.Placement
	Boot      state.Boot
	Ready     state.NodeReady

	Health NodeHealth
	// After names the nodes that must be in service before this one goes down or joins.
	After []string
	// LeavesAfter, if set, takes the place of After for going down.
	LeavesAfter []string

	// DeclaredHash is the ConfigHash of what is declared, in the format that the node has before this run.
	DeclaredHash string

	// outdated says that a new disk would come from another template or image than the current one did.
	outdated bool
	// keepsVolumes says that its rebuild carries over a volume, or may if the cluster cannot list them.
	keepsVolumes bool
	// whyReconnects is the reason for a rise of its Reconnects.
	whyReconnects string
	// othersWork says that another server works.
	othersWork bool
	// home is the host that its VM returns to after maintenance.
	home string
	// logins are the cluster's.
	logins spec.SSH
}

func newNode(declared config.Node, facts Facts) *Node {
	return &Node{
		Node: declared, Was: facts.Records[declared.Name],
		Machine: facts.Machine(declared.Name, declared.Pool.Platform, declared.VMID),
	}
}

// NeedsDisk says whether the node gets a new disk.
func (n *Node) NeedsDisk() bool {
	return n.Was.Placement == nil || n.Was.Placement.DiskGeneration != n.Placement.DiskGeneration
}

// mayHoldData says whether the node has disks that have been in use.
func (n *Node) mayHoldData() bool {
	return n.Was.Booted() || n.Was.Placement != nil && n.Machine.Presence == Owned && !n.Machine.Record.NeverUsed()
}

// MayReboot says whether the machine may be powered off for new hardware in this run, and is started if it is off.
func (n *Node) MayReboot() bool {
	if n.NeedsDisk() || n.Was.Boot != nil {
		return n.NeedsDisk() || n.Was.Boot.Rollout != n.Boot.Rollout
	}
	return n.GoesDown() || !n.Was.InService()
}

// Replaced says whether the node gets a new disk in place of one that has been in use.
func (n *Node) Replaced() bool { return n.NeedsDisk() && n.Was.Booted() }

// isGone says whether the node was in use, and somebody has deleted its VM or reinstalled its host.
func (n *Node) isGone() bool { return n.Replaced() && n.Machine.Presence == Absent }

// GoesDown says whether a node that has been in use must still be taken out of service for its rollout.
func (n *Node) GoesDown() bool { return n.Was.Booted() && n.Was.Drain.Rollout != n.Drain.Rollout }

// Joins says whether the node has to join the cluster, for the first time or again. It is also true for a node that is
// in the cluster but has no record of that in state.
func (n *Node) Joins() bool {
	return n.NeedsDisk() || !n.Was.Joined() || n.Was.Recovered || n.Was.Ready.Departures != n.Ready.Departures ||
		n.Stale
}

// onlyLacksRecord says whether the node works, but state has lost its NodeReady record. It then joins
// only so that state gets that record back.
func (n *Node) onlyLacksRecord() bool {
	return n.Was.Recovered && n.Was.Seen.works() && !n.NeedsDisk() && !n.Stale
}

// NeedsRollout says whether the node joins, restarts or reboots. Other changes are made while it stays in service.
func (n *Node) NeedsRollout() bool {
	if n.PoolName == "" {
		return n.NeedsDisk() || n.hardwareChanged() || n.migratesOffline()
	}
	return n.Joins() || n.Was.Ready.Rollout != n.Ready.Rollout
}

// NeedsSetup says whether a node that stays in service gets other files, packages or scripts.
func (n *Node) NeedsSetup() bool { return !n.NeedsRollout() && n.Was.Ready.Setups != n.Ready.Setups }

func (n *Node) hardwareChanged() bool {
	return n.Was.Boot == nil ||
		state.Digest(n.Was.Boot.Hardware.WithoutDatastores()) != state.Digest(n.Boot.Hardware.WithoutDatastores())
}

func (n *Node) metadataChanged() bool {
	return n.Was.Boot != nil && !reflect.DeepEqual(n.Was.Boot.Metadata, n.Boot.Metadata)
}

func (n *Node) planK3s(stack spec.Stack, facts Facts, cluster state.Cluster) {
	if !n.IsVM() {
		n.SetNodeIP(stack.Cluster, n.Address)
		n.SetDefault("flannel-iface", n.Placement.HostInfo.Interface)
	}
	if n.Region != "" {
		topology := map[string]string{"topology.kubernetes.io/region": n.Region, "topology.kubernetes.io/zone": n.Host}
		maps.Copy(topology, n.Labels)
		n.Labels = topology
	}
	// Compare the node in the format that it already has. It gets the current format only if it rolls anyway.
	declared, format := n.Node, formatOf(*cmp.Or(n.Was.Drain, &state.NodeDrain{}))
	n.Node = inFormat(declared, format)
	n.DeclaredHash = n.configHash(stack, facts, format)
	mustRoll := !stack.Cluster.Stopped && n.mustRoll(facts)
	if n.planDrain(facts, n.DeclaredHash, mustRoll, cluster.Reconnects) {
		n.Node = inFormat(declared, NodeFormat)
		n.Drain.ConfigHash, n.Drain.Format = n.configHash(stack, facts, NodeFormat), NodeFormat
	}
	n.planStop(stack.Cluster.Stopped)
	if n.IsVM() {
		n.Boot.Keys = cluster.Keys
	}
	n.planRecord(stack.Cluster.Name)
	n.logins = stack.Cluster.SSH

	n.Ready = state.NodeReady{
		DiskGeneration: n.Placement.DiskGeneration, Rollout: n.Drain.Rollout,
		RestoreGeneration: cluster.RestoreGeneration, Setups: n.Drain.Setup.Number,
		Restarts: n.Drain.Restart.Raised, Patches: n.Drain.Patch.Raised, Version: n.Version,
		Labels: n.Labels, Taints: n.Taints,
	}
	if n.IsServer() {
		shared := maps.Clone(n.Config)
		maps.DeleteFunc(shared, func(key string, _ any) bool { return !slices.Contains(config.SharedFlags, key) })
		if cluster.Reconnects > 0 { // A server can join only those that have restarted since.
			shared["reconnects"] = cluster.Reconnects
		}
		n.Ready.SharedConfigHash = state.Digest(shared)
	}
}

func (n *Node) configHash(stack spec.Stack, facts Facts, format int) string {
	hardware := n.Boot.Hardware
	if format > 1 {
		hardware = hardware.WithoutDatastores()
	}
	images := stack.Cluster.Images && !config.LocalMirror(stack.Cluster)
	return state.Digest(struct {
		Version  spec.Version      `json:"version"`
		Binary   string            `json:"binary,omitempty"`
		Images   bool              `json:"images,omitempty"`
		Config   spec.Config       `json:"config"`
		Files    map[string]string `json:"files,omitempty"`
		Hardware state.Hardware    `json:"hardware"`
	}{n.Version, facts.LocalFiles[n.Name].Binary, images, n.Config, n.ConfigFiles, hardware})
}

// mustRoll says whether the node needs a rollout although its settings are the same. It is false again once that
// rollout is recorded, so that the rollout number rises only once.
func (n *Node) mustRoll(facts Facts) bool {
	was, seen := n.Was, n.Was.Seen.orZero()
	switch {
	case was.Drain != nil && was.Drain.Stopped, n.migratesOffline(), n.rolledBack(), n.Renumbers():
		return true
	case was.Joined() && !was.InService() && seen.Working && seen.Rollout < was.Drain.Rollout:
		// The node has not restarted yet. If it was down when its rollout began, it was not drained either.
		return true
	case !was.InService():
		// Only a rollout starts a stopped VM.
		return n.Machine.Stopped && was.knowsDisk() && was.Boot.Rollout == was.Drain.Rollout
	case n.Stale, was.Seen.neverStarted(), seen.Binary != "" && seen.Binary != n.Version:
		return true
	}
	// K3s is disabled, so a run that state does not know of began to remove the node.
	return seen.Disabled && !seen.Working && was.Ready.Departures == facts.cluster().Departures[n.Name] &&
		n.Name != facts.Restored
}

func (n *Node) planDrain(facts Facts, configHash string, mustRoll bool, reconnects int) (rolls bool) {
	last := *cmp.Or(n.Was.Drain, &state.NodeDrain{})
	n.Drain = state.NodeDrain{
		Pool: n.PoolName, Role: n.Pool.Role, Platform: n.Pool.Platform, Address: n.Address,
		DiskGeneration: n.Placement.DiskGeneration, ConfigHash: configHash, Rollout: last.Rollout, Format: last.Format,
		Restart: last.Restart.Next(n.Pool.Restart, n.Override.Restart),
		Patch:   last.Patch.Next(n.Pool.Patch, n.Override.Patch),
		Setup:   last.Setup.Next(n.setupDigest(facts.LocalFiles[n.Name])),

		Reconnects: reconnects, Moves: n.Placement.Moves, Home: n.Placement.Home, Carried: last.Carried,
	}
	// They are stored only with an edit, so that an upgrade of proxk3s changes nothing.
	n.Drain.SetupParts = last.SetupParts
	if n.Drain.Setup != last.Setup {
		n.Drain.SetupParts = n.setupParts(facts.LocalFiles[n.Name])
	}
	if n.repeatsSetup() {
		n.Drain.Setup.Number++ // That gives it a place in the order and a line in the plan.
	}
	rolls = mustRoll || n.Drain.DiskGeneration != last.DiskGeneration || n.Drain.ConfigHash != last.ConfigHash ||
		n.Drain.Restart.Raised != last.Restart.Raised || n.Drain.Patch.Raised != last.Patch.Raised ||
		n.Drain.Reconnects != last.Reconnects
	if rolls {
		n.Drain.Rollout++
	}
	if n.IsVM() {
		n.Boot.Rollout = n.Drain.Rollout
	}
	return rolls
}

func (n *Node) planRecord(cluster string) {
	n.Record = state.MachineRecord{
		Cluster: cluster, Node: n.Name, Pool: n.PoolName, Role: n.Pool.Role, Address: n.Address,
		DiskGeneration: n.Placement.DiskGeneration, Origin: n.Placement.Origin, User: n.Placement.User,
		Rebuild: n.Placement.Highest,
	}
}

// setupDigest returns a digest of the node's setup, local files and data disks. It is empty if the node has none.
func (n *Node) setupDigest(files LocalFiles) string {
	if state.Digest(n.Setup) == state.Digest(config.Setup{}) && files.All == "" && len(n.Disks) == 0 {
		return ""
	}
	return state.Digest([]any{n.Setup, files.All, n.Disks})
}

// disksPart is the part of a setup that mounts the data disks.
const disksPart = "disks"

// setupParts returns a digest of each key of the setup that the node has, by the key's name.
func (n *Node) setupParts(files LocalFiles) map[string]string {
	parts := map[string]string{}
	add := func(key string, size int, value any) {
		if size > 0 {
			parts[key] = state.Digest(value)
		}
	}
	add("files", len(n.Setup.Files)+len(files.All), []any{n.Setup.Files, files.All})
	add("sysctls", len(n.Setup.Sysctls), n.Setup.Sysctls)
	add("packages", len(n.Setup.Packages), n.Setup.Packages)
	add("setup", len(n.Setup.Script), n.Setup.Script)
	add("authorizedKeys", len(n.Setup.Keys), n.Setup.Keys)
	add(disksPart, len(n.Disks), n.Disks)
	add("commands", len(n.Setup.FirstBoot), n.Setup.FirstBoot)
	if len(parts) == 0 {
		return nil
	}
	return parts
}

// repeatsSetup says whether Pulumi will run a setup that the node has finished, because its record is lost or old.
func (n *Node) repeatsSetup() bool {
	was, number := n.Was, n.Drain.Setup.Number
	return was.SetupDiffers && was.InService() && !was.Recovered && number > 0 && number == was.Ready.Setups
}
