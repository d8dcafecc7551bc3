package plan

import (
	"cmp"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/state"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// place gives each VM its host. One that has none, or must leave its own, goes to the host with the fewest nodes of its
// group. All servers are one group, and each pool of agents is another.
func (p *Plan) place() {
	type groupOnHost struct{ group, host string }
	counts := map[groupOnHost]int{}
	keyOf := func(n *Node, host string) groupOnHost {
		if n.IsServer() {
			return groupOnHost{"", host}
		}
		return groupOnHost{n.PoolName, host}
	}
	for _, n := range p.Nodes {
		was := n.Was
		switch {
		case n.mayHoldData():
			n.Host, n.home = p.nextHost(n)
		case was.Placement != nil && was.Ready != nil && !p.facts.Offline[was.Placement.Host]:
			// Its rebuild was interrupted.
			n.Host = cmp.Or(n.Override.Host, was.Placement.Host)
		default:
			n.Host = n.Override.Host
		}
		counts[keyOf(n, n.Host)]++
	}
	for _, n := range p.Nodes {
		if n.Host != "" || !n.IsVM() {
			continue
		}
		n.Host = slices.MinFunc(p.openHosts(n), func(a, b string) int { return counts[keyOf(n, a)] - counts[keyOf(n, b)] })
		counts[keyOf(n, n.Host)]++
	}
}

// openHosts returns the hosts of a node's pool that take VMs. If there is none, it returns one that is refused later.
func (p *Plan) openHosts(n *Node) []string {
	hosts := slices.DeleteFunc(slices.Clone(n.Pool.Hosts), func(host string) bool { return !p.isOpen(n, host) })
	if len(hosts) == 0 {
		return n.Pool.Hosts
	}
	return hosts
}

func (p *Plan) isOpen(n *Node, host string) bool {
	return !p.facts.Offline[host] && !slices.Contains(n.Maintenance, host)
}

// nextHost returns the host for a VM that holds data, or "" if any other will do. It moves only for an edit, so it
// stays where HA or a person has put it. home is the host that it is kept from by maintenance.
func (p *Plan) nextHost(n *Node) (host, home string) {
	was := n.Was
	host, home = cmp.Or(n.Machine.Host, was.Placement.Host), cmp.Or(was.Drain.Home, was.Placement.Home)
	if !n.Traits().Migrates || n.Machine.Presence != Owned {
		return host, home
	}
	if pin := n.Override.Host; pin != "" && (pin != was.Placement.RequestedHost || was.moveBegan()) {
		if !slices.Contains(n.Maintenance, pin) {
			return pin, ""
		}
		home = pin
	}
	switch {
	case home != "" && home != n.Override.Host && !slices.Contains(n.Pool.Hosts, home):
		home = ""
	case home != "" && p.isOpen(n, home):
		return home, ""
	}
	if slices.Contains(n.Maintenance, host) {
		return "", cmp.Or(home, host)
	}
	return host, home
}

// refusePlace refuses a host or a datastore that the VM cannot get to.
func (n *Node) refusePlace(problems *spec.Problems) {
	was := cmp.Or(n.Was.Placement, &state.Placement{})
	pin, cause := n.Override.Host, "its platform cannot move it"
	if n.Machine.Presence != Owned {
		cause = "it cannot be moved while it is out of reach"
	}
	switch {
	case slices.Contains(n.Maintenance, n.Host) && (n.Machine.Presence == Owned || n.Machine.Presence == Absent):
		problems.Add("proxmox.maintenance", "%s has no host to go to but %s; let %s list another that is online",
			n.Name, n.Host, n.Path(pin != "" && !n.mayHoldData(), "host", "hosts"))
	case !n.Was.Booted():
	case pin != "" && pin != was.RequestedHost && pin != n.Host && pin != n.home:
		problems.Add(n.Path(true, "host", ""), "%s is on %s, and %s; put that back, or add a new one and %s",
			n.Name, n.Host, cause, n.removalAdvice())
	case !n.NeedsDisk() && n.Placement.Datastore != n.Datastore:
		problems.Add(n.Path(n.Override.Datastore != "", "datastore", "datastore"),
			"the disk of %s is on %s, and %s; put that back", n.Name, cmp.Or(n.Machine.Datastore, was.Datastore), cause)
	}
}
