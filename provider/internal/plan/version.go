package plan

import (
	"cmp"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// stepping gives the release that must run before a minor version that brings a new etcd.
var stepping = map[int]spec.Version{34: "v1.33.8+k3s1", 37: "v1.36.2+k3s1"}

func compareVersions(a, b spec.Version) int {
	return cmp.Or(cmp.Compare(a.Minor(), b.Minor()), cmp.Compare(a.Patch(), b.Patch()), cmp.Compare(a, b))
}

// newest is the latest release that may have touched the node's data.
func (a NodeRecord) newest() spec.Version {
	return slices.MaxFunc([]spec.Version{a.Has(), a.Runs()}, compareVersions)
}

// refuseVersion goes by the releases that the nodes have, whoever put them there. It names one problem at most.
func (p *Plan) refuseVersion(problems *spec.Problems) {
	type server struct {
		name   string
		was    NodeRecord
		erased bool
	}
	var servers []server
	for _, n := range p.Nodes {
		if n.IsServer() && n.Was.Ready != nil {
			servers = append(servers, server{n.Name, n.Was, n.NeedsDisk()})
		}
	}
	for _, l := range p.RemovedNodes {
		if l.Was.IsServer() && l.Was.Ready != nil {
			servers = append(servers, server{l.Name, l.Was, true})
		}
	}
	want := p.Nodes[0].Version
	// An upgrade that has not reached every server can be undone, by erasing those that it has.
	undoable := slices.ContainsFunc(servers, func(s server) bool {
		return s.was.newest() != "" && s.was.newest().Minor() <= want.Minor()
	})
	const back = "%s has %s already, and K3s cannot go back a minor version; declare %[2]s"
	for _, s := range servers {
		switch running, newest, step := s.was.Runs(), s.was.newest(), stepping[want.Minor()]; {
		case running == "" || want.Minor() < newest.Minor() && s.erased && undoable:
			continue
		case want.Minor() < newest.Minor() && undoable:
			problems.Add("cluster.version",
				back+", or since other servers still have v1.%d, rebuild or remove that one",
				s.name, newest, want.Minor())
		case want.Minor() < newest.Minor():
			problems.Add("cluster.version", back, s.name, newest)
		case want.Minor() > running.Minor()+1:
			problems.Add("cluster.version", "%s runs %s, and K3s cannot skip a minor version; go to v1.%d first",
				s.name, running, running.Minor()+1)
		case want.Minor() > running.Minor() && running.Patch() < step.Patch():
			problems.Add("cluster.version",
				"%s runs %s, whose etcd is too old for v1.%d; go to %s or a later patch first", s.name,
				running, want.Minor(), step)
		default:
			continue
		}
		return
	}
	p.refuseTakingBack(problems)
}

// isOurs says whether the stack put a release on a node that was seen.
func (a NodeRecord) isOurs(release spec.Version) bool {
	if !a.Joined() || a.Recovered {
		return release == a.Installed
	}
	// A run may have ended between putting the binary in place and recording that.
	unstarted := !a.InService() && a.Seen.Rollout < a.Drain.Rollout && a.Seen.Running != release
	return release == a.Installed || release == a.Ready.Version || unstarted
}

// refuseTakingBack keeps a node on a release that something else gave it, such as an upgrade controller.
func (p *Plan) refuseTakingBack(problems *spec.Problems) {
	for _, n := range p.Nodes {
		newest := n.Was.newest()
		if n.Was.Seen == nil || n.NeedsDisk() || n.Was.isOurs(newest) || compareVersions(newest, n.Version) <= 0 {
			continue
		}
		path := "cluster.version"
		if n.Pool.Version != "" {
			path = n.Path(false, "", "version")
		}
		problems.Add(path,
			"%s has %s, which this stack has no record of installing, and is not taken back to %s; declare %[2]s",
			n.Name, newest, n.Version)
		return
	}
}
