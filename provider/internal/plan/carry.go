package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
)

// defaultVolumes is where K3s keeps local-path volumes.
const defaultVolumes = "/var/lib/rancher/k3s/storage"

// clusterData is what makes a server the same member of the same cluster.
var clusterData = []string{"/var/lib/rancher/k3s/server", "/etc/rancher/node", "/var/lib/proxk3s/epoch"}

// planCarry decides what a rebuild takes from the old boot disk to the new one. The guest has to pack that itself.
func (p *Plan) planCarry(n *Node) {
	if !n.Replaced() {
		return
	}
	var carried state.Carried
	// A rebuild that has begun may have stopped the guest and the API, so what it has decided still holds.
	if n.Was.Drain.DiskGeneration == n.Drain.DiskGeneration {
		carried = n.Was.Drain.Carried
	}
	if n.IsVM() && n.Machine.Presence == Owned && (n.Was.Seen != nil || p.health.Assumed) {
		carried.Cluster = carried.Cluster || n.OnlyServer
		carried.Volumes = outermost(slices.Concat(carried.Volumes, p.volumeFolders(n)))
	}
	if ListsNode(p.facts.Erase, n.Name) {
		carried.Volumes = nil
	}
	n.Drain.Carried = carried
	unlisted := !p.Quorum && len(carried.Volumes) > 0
	n.keepsVolumes = unlisted || slices.ContainsFunc(p.health.Volumes[n.Name], func(volume Volume) bool {
		return slices.ContainsFunc(carried.Volumes, volume.isUnder)
	})
}

// volumeFolders lists the folders that have the node's local volumes, or may get one before it is drained.
func (p *Plan) volumeFolders(n *Node) []string {
	configured, _ := p.Nodes[0].Config["default-local-storage-path"].(string)
	folders := []string{defaultVolumes, cmp.Or(configured, defaultVolumes)}
	for _, volume := range p.health.Volumes[n.Name] {
		if folder := path.Clean(volume.Path); isDataFolder(folder) {
			folders = append(folders, folder)
		}
	}
	return slices.DeleteFunc(folders, func(folder string) bool {
		return slices.ContainsFunc(n.mounts(), Volume{Path: folder}.isUnder)
	})
}

// isDataFolder says whether a folder can be put on a new system without overwriting that.
func isDataFolder(folder string) bool {
	system := []string{"/boot", "/dev", "/etc", "/proc", "/run", "/sys", "/usr"}
	return strings.HasPrefix(folder, "/") && folder != "/" && !slices.ContainsFunc(system, Volume{Path: folder}.isUnder) &&
		!Volume{Path: clusterData[0]}.isUnder(folder)
}

// outermost drops the folders that are inside others.
func outermost(folders []string) (kept []string) {
	for _, folder := range slices.Sorted(slices.Values(folders)) {
		if !slices.ContainsFunc(kept, Volume{Path: folder}.isUnder) {
			kept = append(kept, folder)
		}
	}
	return kept
}

// CarriedPaths lists what this run takes from the node's boot disk before it erases that.
func (n *Node) CarriedPaths() []string {
	if !n.Replaced() {
		return nil
	}
	paths := slices.Clone(n.Drain.Carried.Volumes)
	if n.KeepsCluster() {
		paths = append(paths, clusterData...)
		if snapshots, set := n.Config["etcd-snapshot-dir"].(string); set {
			paths = append(paths, snapshots)
		}
	}
	return outermost(paths)
}

// KeepsCluster says whether the node gets a new boot disk with the cluster's data on it, and so does not leave.
func (n *Node) KeepsCluster() bool { return n.Replaced() && n.Drain.Carried.Cluster }
