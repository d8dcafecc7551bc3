package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/k3s"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/kube"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// Discovery finds a cluster that no stack made, starting from one of its servers.
type Discovery struct {
	// Server has the user, the address and the port. The other nodes are logged in to in the same way.
	Server ssh.Host
	Logins Logins
	// Proxmox is the login, and Connection is made with it. Without endpoints, every node is an existing machine.
	Proxmox    spec.Proxmox
	Connection pve.Connection
	// Name is the cluster's name in the stack, and Mirror is its mirror of K3s.
	Name, Mirror string
	// StoreKey says that the login's key may go in the stack file, for the existing machines.
	StoreKey bool
}

// discovered is a node of such a cluster.
type discovered struct {
	name, address string
	node          *kube.Node
	login         ssh.Host
	k3s           k3s.Installation
	// keys are those of config.Import.
	keys map[string]any
	// vm is nil for a node that becomes an existing machine. why says so, if it is a VM all the same.
	vm  *proxmox.Guest
	why string
}

// Run reads the cluster, and drafts its stack file. It changes nothing.
func (d Discovery) Run(ctx context.Context) (Draft, error) {
	var guests []proxmox.Guest
	if len(d.Proxmox.Endpoints) > 0 {
		guests = proxmox.ListGuests(ctx, d.Connection)
	}
	entry := &discovered{name: d.Server.Address, login: d.Server}
	err := d.read(ctx, entry, guests)
	if err == nil && entry.k3s.Role != spec.RoleServer {
		err = errors.New("it is an agent; name a server")
	}
	if err != nil {
		return Draft{}, fmt.Errorf("%s: %w", entry.name, err)
	}
	nodes, err := k3s.Servers{{Host: entry.login, Server: true}}.Nodes(ctx)
	if err != nil {
		return Draft{}, err
	}
	var all []*discovered
	for _, node := range nodes {
		n := &discovered{name: node.Metadata.Name, address: node.InternalIP(false), node: node, login: d.Server}
		if n.name != entry.k3s.Node {
			n.login.Address = n.address
		}
		n.login.Name, all = n.name, append(all, n)
	}
	err = each(all, func(n *discovered) string { return n.name }, func(n *discovered) error {
		switch {
		case !n.node.Ready():
			return fmt.Errorf("it is not Ready; bring it back, or if it is gone, run `kubectl delete node %s`", n.name)
		case n.address == "":
			return errors.New("it has no IPv4 address for cluster traffic, which a stack needs; give it one")
		}
		if err := d.read(ctx, n, guests); err != nil {
			return err
		}
		return n.match(guests)
	})
	if err != nil {
		return Draft{}, err
	}
	return d.draft(all)
}

// read logs in to a node, and reads how its K3s is set up.
func (d Discovery) read(ctx context.Context, n *discovered, guests []proxmox.Guest) error {
	var known []string
	for _, guest := range guests {
		if slices.Contains(guest.Addresses, n.login.Address) {
			known = append(known, guest.HostKey(ctx)...)
		}
	}
	key, verified, err := pinHostKey(ctx, n.login, known)
	if err != nil {
		return err
	}
	n.login.Name, n.login.HostKey = n.name, key
	if n.login, err = d.Logins.logIn(ctx, n.login, verified); errors.Is(err, errRefused) {
		return fmt.Errorf("%w; every node needs the same login, so add your key there, or name another with --key", err)
	}
	if err == nil {
		n.k3s, err = k3s.Survey(ctx, n.login)
	}
	if err == nil {
		n.keys, err = config.Import(n.k3s.Settings, n.k3s.Role, n.k3s.Files)
	}
	return err
}

// match finds a node's VM by the MAC address of the interface that has its address.
func (n *discovered) match(guests []proxmox.Guest) error {
	link, _ := n.k3s.InterfaceWith(n.address)
	if n.k3s.Node != n.name || link.Name == "" {
		return fmt.Errorf("the machine at %s is not that node; see that SSH reaches the node at its own address",
			n.login.Address)
	}
	hasMAC := func(mac string) bool {
		return slices.ContainsFunc(n.k3s.Interfaces, func(each k3s.Interface) bool { return each.MAC == mac })
	}
	for _, guest := range guests {
		switch {
		case !slices.ContainsFunc(guest.MACs(), hasMAC):
		case guest.Owner() != "":
			return fmt.Errorf("%s has a stack's mark; to take it back, put that stack's file here, "+
				"and run `proxk3s adopt` without --server", guest.Description())
		case n.vm != nil:
			return fmt.Errorf("%s and %s both have its MAC address; stop the copy", n.vm.Description(), guest.Description())
		default:
			n.why = cmp.Or(guest.Misfit(link.MAC), n.misfit(link))
			if n.why == "" {
				n.vm = &guest
			} else {
				n.why = guest.Description() + " " + n.why
			}
		}
	}
	return nil
}

// misfit says why a stack could not log in to the node as to one of its VMs, or returns "".
func (n *discovered) misfit(link k3s.Interface) string {
	switch {
	case cmp.Or(n.login.Port, 22) != 22:
		return "has SSH on another port than 22"
	case link.Gateway == "":
		return "has its default route on another NIC than its cluster traffic"
	}
	return ""
}

// ParseServer reads a login of the form USER@HOST[:PORT].
func ParseServer(text string) (ssh.Host, error) {
	address, err := url.Parse("ssh://" + strings.TrimPrefix(strings.TrimSpace(text), "ssh://"))
	if err != nil || address.Hostname() == "" || address.Path != "" || address.User.Username() == "" {
		return ssh.Host{}, errors.New("--server is not a login; write it like ubuntu@192.168.1.10")
	}
	port, _ := strconv.Atoi(address.Port()) // It has only digits, or is empty.
	return ssh.Host{User: address.User.Username(), Address: address.Hostname(), Port: port}, nil
}
