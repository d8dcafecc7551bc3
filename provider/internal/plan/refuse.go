package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// fixedFlags are the K3s flags that cannot be changed by restarting one node after another, with their defaults.
var fixedFlags = map[string]any{
	"cluster-dns": "the default", "secrets-encryption": false, "secrets-encryption-provider": "aescbc",
}

// FixedSettings returns the settings that cannot change once there are nodes, by key.
func FixedSettings(stack spec.Stack) map[string]string {
	c := stack.Cluster
	fixed := map[string]string{
		"cluster.name": c.Name, "cluster.domain": c.Domain, "cluster.ssh.user": c.SSH.User,
		"proxmox.region": stack.Proxmox.Region,
		"cluster.cni":    string(c.CNI), "cluster.podSubnetSize": fmt.Sprint(c.PodSubnetSize),
		"cluster.podCidr": c.PodCIDR, "cluster.podCidr6": cmp.Or(c.PodCIDR6, "none"),
		"cluster.serviceCidr": c.ServiceCIDR, "cluster.serviceCidr6": cmp.Or(c.ServiceCIDR6, "none"),
		"cluster.join": "none",
	}
	if c.Join != nil {
		fixed["cluster.join"] = "what it was"
	}
	server := config.Nodes(stack)[0]
	for key, effective := range fixedFlags {
		if value, set := server.Config[key]; set {
			effective = value
		}
		fixed["cluster.config."+key] = fmt.Sprint(effective)
	}
	return fixed
}

// InUse says whether any node has booted. From then on, the cluster's fixed settings cannot change.
func (f Facts) InUse() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(f.Records)), NodeRecord.Booted)
}

// Fixed returns the recorded fixed settings that at least one booted node was created with.
func (f Facts) Fixed() map[string]string {
	if f.Cluster == nil || !f.InUse() {
		return nil
	}
	fixed := maps.Clone(f.Cluster.Fixed)
	// A setting that only some platforms use is fixed once a node has booted on one of those.
	for _, traits := range config.AllTraits() {
		for _, key := range traits.FixedKeys {
			uses := func(was NodeRecord) bool { return was.Booted() && slices.Contains(was.Traits().FixedKeys, key) }
			if !slices.ContainsFunc(slices.Collect(maps.Values(f.Records)), uses) {
				delete(fixed, key)
			}
		}
	}
	return fixed
}

// refusals lists the edits that are wrong however healthy the cluster is.
func (p *Plan) refusals(cluster *spec.Cluster) (problems spec.Problems) {
	if problems = p.refuseAdopted(); len(problems) > 0 {
		return problems
	}
	if fixed := p.facts.Fixed(); fixed != nil {
		for _, key := range slices.Sorted(maps.Keys(fixed)) {
			if was := fixed[key]; was != p.Cluster.Fixed[key] {
				problems.Add(key, "cannot change on a running cluster; "+
					"put it back to %s, or make a new stack and move the workloads there", was)
			}
		}
		if fixed["cluster.name"] != p.Cluster.Fixed["cluster.name"] {
			return problems // Every node would be reported as well.
		}
	}
	for _, n := range p.Nodes {
		p.refuseNode(&problems, n)
	}
	for _, removed := range p.RemovedNodes {
		p.refuseRemoval(&problems, removed)
	}
	p.refuseOtherPlatform(&problems)
	p.refuseBootstrap(&problems)
	p.refuseSplit(&problems)
	p.refuseDuplicates(&problems)
	p.refuseVersion(&problems)
	p.refuseShared(&problems)
	p.refuseRotation(&problems, cluster)
	return problems
}

// refuseOtherPlatform catches a stack that was pointed at other hosts, where all its VMs would seem to be gone.
func (p *Plan) refuseOtherPlatform(problems *spec.Problems) {
	for _, name := range slices.Sorted(maps.Keys(p.facts.Records)) {
		was := p.facts.Records[name]
		if was.Seen != nil && was.IsVM() && p.facts.machineOf(name, was).Presence == Absent {
			problems.Add(string(was.Drain.Platform),
				"has no VM for %s, yet that node answers; check that the stack names the hosts that run it", name)
		}
	}
}

// sharedChanges says whether some server, apart from the named ones, runs with other shared settings than a joining one
// would bring.
func (p *Plan) sharedChanges(except ...string) bool {
	for name, was := range p.facts.Records {
		if !slices.Contains(except, name) && was.IsServer() && was.Joined() && !was.Recovered &&
			was.Ready.SharedConfigHash != p.Nodes[0].Ready.SharedConfigHash {
			return true
		}
	}
	return false
}

// refuseShared refuses to change the settings that all servers share in a run that also replaces servers.
func (p *Plan) refuseShared(problems *spec.Problems) {
	stays := func(n *Node) bool { return n.IsServer() && (!n.Joins() || n.onlyLacksRecord()) }
	rejoinsOthers := func(n *Node) bool {
		return n.IsServer() && n.Was.Ready != nil && !stays(n) && p.sharedChanges(n.Name)
	}
	noneStays := !slices.ContainsFunc(p.Nodes, stays)
	if only := p.Nodes[0]; only.OnlyServer && only.Replaced() && p.sharedChanges() {
		problems.Add(only.rebuildPath(), "%s is the only server, and cannot be rebuilt in a run that changes its address, "+
			"the tokens or cluster-wide settings; lower rebuild again, and raise it in a later run", only.Name)
	} else if slices.ContainsFunc(p.Nodes, rejoinsOthers) || noneStays && p.sharedChanges() {
		remedy := "finish the edit that has begun, and change those and replace servers in separate runs"
		canLeave := func(n *Node) bool { return rejoinsOthers(n) && n.isGone() && n.othersWork }
		if i := slices.IndexFunc(p.Nodes, canLeave); i >= 0 {
			remedy += ". " + p.Nodes[i].Name + " is gone, so to finish such an edit, remove it from the stack for one run"
		}
		problems.Add("cluster.config", "a server cannot join while the others have different cluster-wide settings, "+
			"tokens or disabled components; %s", remedy)
	}
	if noneStays {
		p.refuseUnknownShared(problems)
	}
}

// refuseUnknownShared is for a run in which no server stays as it is. New servers then join one that is on its way out,
// and nothing would first give that one their settings.
func (p *Plan) refuseUnknownShared(problems *spec.Problems) {
	const unknown = "the new servers must join %s, whose cluster-wide settings state does not have; "
	for _, removed := range p.RemovedNodes {
		if removed.Was.IsServer() && removed.Was.Recovered && !p.IsOutside(removed.Name, removed.Was) {
			problems.Add(removed.path(), unknown+"declare it again, and remove it in a later run", removed.Name)
		}
	}
	isNewServer := func(n *Node) bool { return n.IsServer() && !n.Was.Joined() && n.Was.Ready == nil }
	addsServer := slices.ContainsFunc(p.Nodes, isNewServer)
	for _, n := range p.Nodes {
		if addsServer && n.IsServer() && n.Was.Recovered && n.Was.Seen.works() && n.Replaced() {
			problems.Add(n.rebuildPath(), unknown+"lower rebuild again, and raise it in a later run", n.Name)
		}
	}
}
