// Package libvirt makes machines on a libvirt host. Each is two steps: a claim, which is all that ever
// deletes the domain, and the domain itself.
package libvirt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumix"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/cloudimage"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/guest"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/plan"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/resolve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/step"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/virsh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Steps are the kinds of step that the plugin serves for this package.
var Steps = []step.Served{claim, domain}

type claimWant struct {
	Title virsh.Title `json:"title"`
	Slot  plan.Slot   `json:"slot"`
	// Host is kept for the day that it is no longer in the stack file.
	Host spec.Libvirt `json:"host"`
}

// claim is recorded before its domain exists, so that no interruption can leave one that state does not know of.
var claim = step.Kind[claimWant, step.None, step.None]{
	Name:   "DomainClaim",
	Sealed: []string{"host"},
	Run: func(ctx context.Context, last *step.Record[claimWant, step.None], want claimWant, _ step.None) (step.None, error) {
		if last == nil || last.Want.Slot.Incarnation == want.Slot.Incarnation {
			return step.None{}, nil
		}
		old := last.Want
		if old.Slot.Host == want.Slot.Host {
			old.Host = want.Host
		}
		return step.None{}, old.release(ctx, old.Slot.Host == want.Slot.Host)
	},
	Delete: func(ctx context.Context, last step.Record[claimWant, step.None]) error {
		err := last.Want.release(ctx, false)
		if offline(ctx, err) {
			step.Warn(ctx, "domain %s is left behind on %s: %v; when that is back, run `virsh destroy %[1]s; virsh undefine --remove-all-storage %[1]s` there",
				last.Want.Title.Name, last.Want.Slot.Host, err)
			return nil
		}
		return err
	},
}

func (c claimWant) release(ctx context.Context, keepData bool) error {
	host, hangUp := connect(c.Slot.Host, c.Host)
	defer hangUp()
	left, err := host.Delete(ctx, c.Title, keepData)
	if left == virsh.Foreign {
		step.Warn(ctx, "domain %s on %s is not this stack's, and was spared", c.Title.Name, c.Slot.Host)
	}
	// Pulumi deletes last, so by then no new domain is about to use an image.
	if err == nil && !keepData {
		err = host.Sweep(ctx, c.Title.Owner, c.Slot.Datastore)
	}
	return err
}

type domainUsing struct {
	Claim   claimWant     `json:"claim"`
	Image   spec.Image    `json:"image"`
	Login   shell.Host    `json:"login"`
	Timeout time.Duration `json:"timeout"`
}

var domain = step.Kind[plan.Machine, domainUsing, guest.Booted]{
	Name: "Domain",
	Run: func(ctx context.Context, last *step.Record[plan.Machine, guest.Booted], want plan.Machine, using domainUsing) (guest.Booted, error) {
		host, hangUp := connect(using.Claim.Slot.Host, using.Claim.Host)
		defer hangUp()
		wanted, err := using.spec(want), error(nil)
		switch {
		case last == nil || last.Want.Incarnation != want.Incarnation:
			if wanted.Base, err = using.stock(ctx, host); err == nil {
				err = host.Ensure(ctx, wanted)
			}
		case last.Want.Roll != want.Roll:
			err = host.Ensure(ctx, wanted)
		default:
			if err = host.Autostart(ctx, wanted.Title, wanted.Autostart); last.Want.Lease == want.Lease {
				return last.Got, err
			}
		}
		if err != nil {
			return guest.Booted{}, fmt.Errorf("%s: on %s: %w", using.Login.Name, using.Claim.Slot.Host, err)
		}
		return using.await(ctx, host, wanted, want.Hardware.NICs)
	},
}

func (u domainUsing) stock(ctx context.Context, host virsh.Host) (string, error) {
	checksum, err := cloudimage.Checksum(ctx, u.Image)
	if err != nil {
		return "", err
	}
	step.Status(ctx, "fetching %s", u.Image.URL)
	return host.Stock(ctx, u.Claim.Title.Owner, u.Claim.Slot.Datastore, u.Image.URL, checksum)
}

// privateHostKey is given to the guest, so that not even the first contact is taken on trust.
func privateHostKey(name string, incarnation int, key spec.Secret) spec.Secret {
	return shell.DeriveKey(fmt.Sprint("host key ", name, incarnation, string(key)))
}

// HostKey is the one that a domain's disk was given. key is the stack's own SSH key.
func HostKey(name string, incarnation int, key spec.Secret) string {
	return shell.PublicKey(privateHostKey(name, incarnation, key))
}

func (u domainUsing) spec(want plan.Machine) virsh.Spec {
	hardware := want.Hardware
	hostKey := privateHostKey(u.Login.Name, want.Incarnation, u.Login.PrivateKey)
	wanted := virsh.Spec{
		Title: u.Claim.Title, Pool: u.Claim.Slot.Datastore, Incarnation: want.Incarnation, DNS: hardware.DNS,
		Cores: hardware.Cores, MemoryMiB: int(hardware.Memory), DiskGiB: int(hardware.Disk), UEFI: hardware.UEFI, Autostart: want.Listing.OnBoot,
		User: u.Login.User, AuthorizedKey: shell.PublicKey(u.Login.PrivateKey), HostPrivateKey: string(hostKey), HostPublicKey: shell.PublicKey(hostKey),
	}
	for _, nic := range hardware.NICs {
		if nic.Network != "" {
			nic.Bridge = ""
		}
		if len(wanted.DNS) == 0 && nic.Gateway != "" {
			wanted.DNS = []string{nic.Gateway}
		}
		wanted.NICs = append(wanted.NICs, virsh.NIC{
			MAC: strings.ToLower(nic.MAC), Bridge: nic.Bridge, Network: nic.Network, VLAN: nic.VLAN, MTU: nic.MTU,
			Address: strings.TrimSuffix(nic.Address, spec.DHCP), Gateway: nic.Gateway, Address6: nic.Address6, Gateway6: nic.Gateway6,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(hardware.Disks)) {
		disk := hardware.Disks[name]
		wanted.Disks = append(wanted.Disks, virsh.Disk{Serial: plan.Serial(name), Pool: disk.Datastore, GiB: int(disk.Size)})
	}
	return wanted
}

func (u domainUsing) await(ctx context.Context, host virsh.Host, wanted virsh.Spec, nics []plan.NIC) (guest.Booted, error) {
	session := u.Login.Session()
	defer session.Close()
	session.HostKey = wanted.HostPublicKey
	err := guest.AwaitBoot(ctx, session, u.Timeout, func(ctx context.Context) error {
		if u.Login.Address != spec.DHCP {
			return nil
		}
		addresses, err := host.Addresses(ctx, wanted.Title, wanted.NICs[0].MAC)
		if len(addresses) == 0 {
			return errors.Join(errors.New("libvirt knows of no lease for its first NIC; use a libvirt network, or give it an address"), err)
		}
		session.Address = addresses[0]
		return nil
	})
	if err != nil {
		return guest.Booted{}, err
	}
	return guest.Describe(ctx, session, nics, u.Timeout)
}

// Maker registers domains as an owner's.
func Maker(owner string, hosts map[string]spec.Libvirt) guest.Maker {
	return func(scope *step.Scope, n *plan.Node, login shell.Host, after pulumi.Resource) pulumix.Output[guest.Booted] {
		want := claimWant{Title: virsh.Title{Owner: owner, Name: n.Name}, Slot: n.Slot, Host: hosts[n.Host]}
		claimed := claim.Register(scope, n.Name, want, pulumix.Val(step.None{}), step.After(after))
		using := domainUsing{Claim: want, Image: resolve.SourceImage(n.Template), Login: login, Timeout: time.Duration(n.Pool.ReadyTimeout)}
		return domain.Register(scope, n.Name, n.Machine, pulumix.Val(using), step.After(claimed.Resource)).Got
	}
}

// Recall adds what earlier runs recorded of a node's domain. It returns what that showed of itself, and its host.
func Recall(past *step.Past, name string, applied *plan.Applied) (booted guest.Booted, host spec.Libvirt) {
	if last := claim.Last(past, name); last != nil {
		applied.Slot, host = &last.Want.Slot, last.Want.Host
	}
	if last := domain.Last(past, name); last != nil {
		applied.Machine, booted = &last.Want, last.Got
	}
	return booted, host
}

// Names lists the nodes of which state has a claim or a domain.
func Names(past *step.Past) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(claim.All(past))), maps.Keys(domain.All(past)))
	slices.Sort(names)
	return slices.Compact(names)
}
