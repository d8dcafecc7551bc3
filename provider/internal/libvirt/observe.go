package libvirt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func connect(name string, host spec.Libvirt) (_ virsh.Host, hangUp func()) {
	login := host.SSH
	if login == nil {
		return virsh.Host{Runner: shell.Local{}, URI: host.URI}, func() {}
	}
	session := shell.Host{
		Name: name, Address: login.Address, Port: login.Port, HostKey: login.HostKey,
		User: login.User, PrivateKey: login.PrivateKey, Password: login.Password, AsUser: true,
	}.Session()
	return virsh.Host{Runner: session, URI: host.URI}, session.Close
}

// offline says that a host could not be dialled. One that refuses the login is there, and worth an error.
func offline(ctx context.Context, err error) bool {
	failure, failed := errors.AsType[*net.OpError](err)
	return failed && failure.Op == "dial" && ctx.Err() == nil
}

// Observe adds to facts what the hosts have under these names, the owner's other domains, and the leases of those that need one.
func Observe(ctx context.Context, hosts map[string]spec.Libvirt, owner string, names []string, facts *plan.Facts) error {
	if len(names) == 0 && owner == spec.Unknown {
		return nil
	}
	// seen has what each host said of each name, and nothing of a host that is offline.
	seen := map[string]map[string]plan.VM{}
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		var err error
		// With nothing wanted or applied on libvirt, the search for strays is not worth a failed run.
		if seen[name], err = observe(ctx, name, hosts[name], owner, names, facts); err != nil && len(names) > 0 {
			return spec.Problems{{Path: "libvirt." + name, Message: err.Error()}}
		}
	}
	for _, name := range names {
		facts.Domains[name] = locate(name, facts.Applied[name], seen, owner)
	}
	return nil
}

func observe(
	ctx context.Context, hostName string, declared spec.Libvirt, owner string, names []string, facts *plan.Facts,
) (map[string]plan.VM, error) {
	host, hangUp := connect(hostName, declared)
	defer hangUp()
	domains, err := host.Look(ctx, owner, names)
	if offline(ctx, err) {
		facts.Offline[hostName] = true
		return nil, nil
	}
	if err != nil {
		return nil, errors.Join(host.Check(ctx, nil, nil, nil), err)
	}
	vms := map[string]plan.VM{}
	for _, name := range slices.Sorted(maps.Keys(domains)) {
		vm, was := describe(hostName, name, domains[name]), facts.Applied[name]
		switch vms[name] = vm; {
		case vm.Standing != plan.Ours:
		case !slices.Contains(names, name):
			facts.Strays = append(facts.Strays, vm)
		case !vm.Stopped && was.Leased():
			// Without an answer, the last lease is the best guess.
			leases, _ := host.Addresses(ctx, virsh.Title{Owner: owner, Name: name}, was.Machine.Hardware.NICs[0].MAC)
			if len(leases) > 0 {
				facts.Leases[name] = leases[0]
			}
		}
	}
	return vms, nil
}

func describe(hostName, name string, domain virsh.Domain) plan.VM {
	vm := plan.VM{Standing: plan.Foreign, Host: hostName, Occupant: occupant(name, hostName), OtherOwner: domain.OtherOwner}
	switch {
	case domain.Standing == virsh.Free:
		return plan.VM{Standing: plan.Free}
	case domain.RenamedTo != "":
		vm.Occupant = fmt.Sprintf("%s (which was %s until `virsh domrename`)", occupant(domain.RenamedTo, hostName), name)
	case domain.Standing == virsh.Ours:
		vm.Standing, vm.Stopped, vm.Name, vm.Record = plan.Ours, !domain.Running, name, guest.DecodeRecord(domain.Record)
		vm.Incarnation, vm.Datastore, vm.Disk, vm.OtherDisks = domain.Incarnation, domain.Boot.Pool, spec.GiB(domain.Boot.GiB), domain.OtherDisks
		vm.Disks = map[string]spec.DataDisk{}
		for _, disk := range domain.Disks {
			vm.Disks[strings.TrimPrefix(disk.Serial, plan.Serial(""))] = spec.DataDisk{Size: spec.GiB(disk.GiB), Datastore: disk.Pool}
		}
	}
	return vm
}

func occupant(name, hostName string) string { return fmt.Sprintf("domain %s on %s", name, hostName) }

// locate makes one answer of all the hosts'. A domain with the mark is the node's wherever it is, since state may be old.
func locate(name string, was plan.Applied, seen map[string]map[string]plan.VM, owner string) plan.VM {
	var home string
	if was.Slot != nil {
		home = was.Slot.Host
	}
	hosts := slices.Sorted(maps.Keys(seen))
	first := func(standing plan.Standing) (plan.VM, bool) {
		for _, host := range append([]string{home}, hosts...) {
			if vm := seen[host][name]; vm.Standing == standing {
				return vm, true
			}
		}
		return plan.VM{}, false
	}
	if vm, found := first(plan.Ours); found {
		return vm
	}
	// A name must be free wherever its node may yet go.
	if vm, found := first(plan.Foreign); found && (!was.Born() || vm.Host == home) {
		return vm
	}
	if vms, asked := seen[home]; asked && vms == nil {
		return plan.VM{Standing: plan.Unseen, Host: home, Occupant: occupant(name, home)}
	}
	if home != "" {
		return seen[home][name]
	}
	// A host that is offline may have it, unless the stack is too new to have marked anything.
	if owner != spec.Unknown && slices.ContainsFunc(hosts, func(host string) bool { return seen[host] == nil }) {
		return plan.VM{}
	}
	vm, _ := first(plan.Free)
	return vm
}

// CheckRoom adds to problems whatever would keep the plan's domains from being made or changed.
func CheckRoom(ctx context.Context, hosts map[string]spec.Libvirt, nodes []*plan.Node, problems *spec.Problems) {
	type needs struct{ pools, networks, bridges []string }
	byHost := map[string]needs{}
	for _, n := range nodes {
		if _, declared := hosts[n.Host]; n.On(spec.PlatformLibvirt) && !declared {
			problems.Add("libvirt."+n.Host, "is missing, and %s is there; put it back, or remove that first", n.Name)
		} else if n.On(spec.PlatformLibvirt) && n.Busy() {
			need := byHost[n.Host]
			need.pools = append(need.pools, n.Datastore)
			for _, disk := range n.Disks {
				need.pools = append(need.pools, disk.Datastore)
			}
			for _, nic := range n.Machine.Hardware.NICs {
				if nic.Network != "" {
					need.networks = append(need.networks, nic.Network)
				} else {
					need.bridges = append(need.bridges, nic.Bridge)
				}
			}
			byHost[n.Host] = need
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byHost)) {
		host, hangUp := connect(name, hosts[name])
		if err := host.Check(ctx, byHost[name].pools, byHost[name].networks, byHost[name].bridges); err != nil {
			problems.Add("libvirt."+name, "%v", err)
		}
		hangUp()
	}
}
