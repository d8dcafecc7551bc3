package libvirt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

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

// Observe adds what each host has under these names to facts, and the leases of those that need one.
func Observe(ctx context.Context, hosts map[string]spec.Libvirt, owner string, names []string, facts *plan.Facts) error {
	for _, hostName := range slices.Sorted(maps.Keys(hosts)) {
		// A node that has a place is looked for there alone. A new one's name must be free wherever it may go.
		here := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return facts.Applied[name].Born() && facts.Applied[name].Slot.Host != hostName
		})
		if err := observe(ctx, hostName, hosts[hostName], owner, here, facts); err != nil {
			return spec.Problems{{Path: "libvirt." + hostName, Message: err.Error()}}
		}
	}
	return nil
}

func observe(ctx context.Context, hostName string, declared spec.Libvirt, owner string, names []string, facts *plan.Facts) error {
	if len(names) == 0 {
		return nil
	}
	host, hangUp := connect(hostName, declared)
	defer hangUp()
	domains, err := host.Look(ctx, owner, names)
	if facts.Offline[hostName] = offline(ctx, err); err != nil && !facts.Offline[hostName] {
		return errors.Join(host.Check(ctx, nil, nil, nil), err)
	}
	for _, name := range names {
		was := facts.Applied[name]
		vm := plan.VM{Host: hostName, Occupant: fmt.Sprintf("domain %s on %s", name, hostName)}
		switch found := domains[name]; {
		case facts.Offline[hostName] && was.Born():
			vm.Standing = plan.Unseen
		case found.Standing == virsh.Free:
			if _, elsewhere := facts.Domains[name]; !elsewhere {
				facts.Domains[name] = plan.VM{Standing: plan.Free}
			}
			continue
		case found.Standing == virsh.Ours:
			vm.Standing, vm.Stopped = plan.Ours, !found.Running
		default:
			vm.Standing = plan.Foreign
		}
		if facts.Domains[name] = vm; vm.Standing == plan.Ours && !vm.Stopped && was.Leased() {
			if leases, _ := host.Addresses(ctx, virsh.Title{Owner: owner, Name: name}, strings.ToLower(was.Machine.Hardware.NICs[0].MAC)); len(leases) > 0 {
				facts.Leases[name] = leases[0]
			}
		}
	}
	return nil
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
