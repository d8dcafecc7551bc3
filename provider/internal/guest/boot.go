// Package guest does what is the same on every Linux machine, wherever it comes from and whatever it is for:
// it waits for it to boot, and gives it keys, disks, files and packages.
package guest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Maker registers a machine, to be touched only after the given resource. host lacks what Booted adds.
type Maker func(scope *step.Scope, n *plan.Node, host shell.Host, after pulumi.Resource) pulumix.Output[Booted]

// Booted is what a machine has shown of itself.
type Booted struct {
	HostKey string `json:"hostKey,omitempty"`
	// Addresses has that of each NIC, and then those of IPv6.
	Addresses []string `json:"addresses,omitempty"`
}

// Login is how a node or a plain machine is logged in to, but for what Booted adds.
func Login(n resolve.Node, key spec.Secret) shell.Host {
	if m := n.Existing; m != nil {
		return shell.Host{
			Name: n.Name, Address: m.Address, Port: m.Port, HostKey: m.HostKey, Bastion: m.Bastion,
			User: m.User, PrivateKey: m.PrivateKey, Password: m.Password, SudoPassword: m.SudoPassword,
		}
	}
	return shell.Host{Name: n.Name, Address: n.Address, Bastion: n.Links[0].On.Bastion, User: n.User, PrivateKey: key}
}

// Complete gives a login its host key, and its address if that is leased.
func (b Booted) Complete(host shell.Host) shell.Host {
	if host.HostKey = b.HostKey; host.Address == spec.DHCP && len(b.Addresses) > 0 {
		host.Address = b.Addresses[0]
	}
	return host
}

// AwaitBoot waits until a guest answers over SSH and cloud-init has finished. find, if given, runs before
// each try, and may change the session's address and host key.
func AwaitBoot(ctx context.Context, session *shell.Session, timeout time.Duration, find func(context.Context) error) error {
	step.Status(ctx, "waiting for %s to boot", session.Name)
	err := poll.Until(ctx, timeout, func(ctx context.Context) error {
		if find != nil {
			if err := find(ctx); err != nil {
				return err
			}
		}
		_, err := session.Booted(ctx)
		return err
	})
	if err != nil {
		err = fmt.Errorf("%s: waiting for it to boot: %w; check its console, and that its address is free and can be reached from here", session.Name, err)
	}
	return session.Explain(ctx, err, "cloud-*")
}

// StaticAddresses are as Booted's, and say whether none is leased.
func StaticAddresses(nics []plan.NIC) (addresses []string, all bool) {
	var ipv6 []string
	for _, nic := range nics {
		address, _, _ := strings.Cut(nic.Address, "/")
		addresses = append(addresses, address)
		if address, _, has := strings.Cut(nic.Address6, "/"); has {
			ipv6 = append(ipv6, address)
		}
	}
	return append(addresses, ipv6...), !slices.Contains(addresses, spec.DHCP)
}

// Describe waits until each of a booted guest's NICs has its address.
func Describe(ctx context.Context, session *shell.Session, nics []plan.NIC, timeout time.Duration) (Booted, error) {
	addresses, all := StaticAddresses(nics)
	booted := Booted{HostKey: session.HostKey, Addresses: addresses}
	if all {
		return booted, nil
	}
	return booted, poll.Until(ctx, timeout, func(ctx context.Context) error {
		var links []struct {
			Address  string
			AddrInfo []struct {
				Family, Local string
				Dynamic       bool
			} `json:"addr_info"`
		}
		output, err := session.Try(ctx, "ip -json address", nil)
		if err == nil {
			err = json.Unmarshal([]byte(output), &links)
		}
		for i, nic := range nics {
			for _, link := range links {
				for _, info := range link.AddrInfo {
					if addresses[i] == spec.DHCP && strings.EqualFold(link.Address, nic.MAC) && info.Family == "inet" && info.Dynamic {
						addresses[i] = info.Local
					}
				}
			}
			if err == nil && addresses[i] == spec.DHCP {
				err = fmt.Errorf("%s has no lease for its NIC %s; check that network's DHCP server, or give the NIC an address", session.Name, nic.MAC)
			}
		}
		return err
	})
}
