package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// etcdSteps lists the new minor versions of etcd in K3s. etcd can be upgraded to one only from a late patch of the one
// before, and cannot go back.
var etcdSteps = []struct {
	etcd string
	// through is the oldest release that can be upgraded.
	through spec.Version
	// earliest is the first release that may have the new etcd, and certain is the first that is known to have it.
	earliest, certain spec.Version
}{
	{"3.6", "v1.33.8+k3s1", "v1.33.9+k3s1", "v1.33.13+k3s1"},
	{"3.7", "v1.36.2+k3s1", "v1.37.0+k3s1", "v1.37.0+k3s1"},
}

// etcdProblem says why a server's etcd cannot go from one release to another, or returns "". oldest is the oldest
// release that any server runs. The cluster's etcd moves on only once all of them have the new one.
func etcdProblem(running, want, oldest spec.Version) string {
	before := func(a, b spec.Version) bool { return compareVersions(a, b) < 0 }
	for _, step := range etcdSteps {
		switch {
		case before(running, step.through) && !before(want, step.earliest):
			return fmt.Sprintf("whose etcd is too old to be upgraded to %s; go to %s first", step.etcd, step.through)
		case !before(oldest, step.earliest) && before(want, step.certain) && want.Patch() < running.Patch():
			return fmt.Sprintf("and %s may have an etcd before %s, to which there is no way back; declare %s",
				want, step.etcd, running)
		}
	}
	return ""
}

func compareVersions(a, b spec.Version) int {
	return cmp.Or(cmp.Compare(a.Minor(), b.Minor()), cmp.Compare(a.Patch(), b.Patch()), cmp.Compare(a, b))
}

// newest is the latest release that may have touched the node's data.
func (r NodeRecord) newest() spec.Version {
	return slices.MaxFunc([]spec.Version{r.InstalledVersion(), r.RunningVersion()}, compareVersions)
}

// refuseVersion refuses version changes that K3s does not support. It uses the releases that the nodes really have,
// whoever installed them. It reports at most one problem.
func (p *Plan) refuseVersion(problems *spec.Problems) {
	type server struct {
		name   string
		was    NodeRecord
		erased bool
	}
	var servers []server
	for _, n := range p.Nodes {
		if n.IsServer() && n.Was.Ready != nil {
			servers = append(servers, server{n.Name, n.Was, n.NeedsDisk() || n.Was.Seen.neverStarted()})
		}
	}
	for _, removed := range p.RemovedNodes {
		if removed.Was.IsServer() && removed.Was.Ready != nil {
			servers = append(servers, server{removed.Name, removed.Was, true})
		}
	}
	want := p.Nodes[0].Version
	// An upgrade that has not reached every server can be undone, by erasing the servers that it has reached.
	undoable := slices.ContainsFunc(servers, func(s server) bool {
		return s.was.newest() != "" && s.was.newest().Minor() <= want.Minor()
	})
	var oldest spec.Version
	for _, s := range servers {
		if running := s.was.RunningVersion(); oldest == "" || running != "" && compareVersions(running, oldest) < 0 {
			oldest = running
		}
	}
	const noDowngrade = "%s has %s already, and K3s cannot go back a minor version; declare %[2]s"
	for _, s := range servers {
		running, newest := s.was.RunningVersion(), s.was.newest()
		switch {
		case running == "" || want.Minor() < newest.Minor() && s.erased && undoable:
			continue
		case want.Minor() < newest.Minor() && undoable:
			problems.Add("cluster.version",
				noDowngrade+", or since other servers still have v1.%d, rebuild or remove that one",
				s.name, newest, want.Minor())
		case want.Minor() < newest.Minor():
			problems.Add("cluster.version", noDowngrade, s.name, newest)
		case want.Minor() > running.Minor()+1:
			problems.Add("cluster.version", "%s runs %s, and K3s cannot skip a minor version; go to v1.%d first",
				s.name, running, running.Minor()+1)
		case etcdProblem(running, want, oldest) != "":
			problems.Add("cluster.version", "%s runs %s, %s", s.name, running, etcdProblem(running, want, oldest))
		default:
			continue
		}
		return
	}
	p.refuseDowngrade(problems)
}

// installedByStack says whether the stack installed this release on the node. The node must have a status.
func (r NodeRecord) installedByStack(release spec.Version) bool {
	if !r.Joined() || r.Recovered {
		return release == r.Installed
	}
	// A run may have ended between putting the binary in place and recording that.
	unstarted := !r.InService() && r.Seen.Rollout < r.Drain.Rollout && r.Seen.Running != release
	return release == r.Installed || release == r.Ready.Version || unstarted
}

// refuseDowngrade refuses to downgrade a node that something else upgraded, such as an upgrade controller.
func (p *Plan) refuseDowngrade(problems *spec.Problems) {
	for _, n := range p.Nodes {
		newest := n.Was.newest()
		if n.Was.Seen == nil || n.Was.Seen.neverStarted() || n.NeedsDisk() || n.Was.installedByStack(newest) ||
			compareVersions(newest, n.Version) <= 0 {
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
