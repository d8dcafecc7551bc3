package facts

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/existing"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// findLogins says how each machine that has booted is logged in to, by what is believed of it now.
func (f *Fleet) findLogins() {
	wanted := map[string]resolve.Node{}
	for _, n := range f.Declared {
		wanted[n.Name] = n
	}
	f.Logins = map[string]shell.Host{}
	for name, was := range f.Applied {
		if login, known := f.login(name, was); known {
			f.Logins[name] = f.updated(login, wanted[name])
		}
	}
}

func (f *Fleet) login(name string, was plan.Applied) (_ shell.Host, known bool) {
	if was.On(spec.PlatformExisting) {
		return f.tenancies[name], was.Born()
	}
	address := cmp.Or(f.Leases[name], was.Address, was.Turn.Address)
	if !was.Born() || was.Slot.Installer() || address == spec.DHCP {
		return shell.Host{}, false
	}
	return shell.Host{Name: name, Address: address, HostKey: was.HostKey, User: was.Slot.User, PrivateKey: f.key, Bastion: bastionTo(f.stack, address)}, true
}

// updated lays what the stack says now over a recorded login, unless it speaks of the machine that is to follow.
func (f *Fleet) updated(login shell.Host, n resolve.Node) shell.Host {
	switch was := f.Applied[n.Name]; {
	case !was.On(n.Pool.Platform):
	case n.Existing == nil:
		login.Bastion = n.Links[0].On.Bastion
	case login.Name == "" || !f.Renews(n) || n.Existing.Address == login.Address:
		login = guest.Login(n, "")
		login.HostKey = existing.Pinned(login, *was.Slot)
	}
	return login
}

// bastionTo finds the way to a VM whose pool may be gone.
func bastionTo(stack spec.Stack, address string) *spec.SSHHost {
	parsed, _ := netip.ParseAddr(address)
	for _, name := range slices.Sorted(maps.Keys(stack.Networks)) {
		if prefix, _ := netip.ParsePrefix(stack.Networks[name].CIDR); prefix.Contains(parsed) {
			return stack.Networks[name].Bastion
		}
	}
	return nil
}
