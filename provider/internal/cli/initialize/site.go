package initialize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
)

func (i *interview) chooseHosts(context.Context) error {
	inventory := i.conn.Inventory
	online := slices.DeleteFunc(slices.Sorted(maps.Keys(inventory.Online)), func(host string) bool {
		return !inventory.Online[host]
	})
	return i.choose(&i.Hosts, "Hosts for the VMs", "hosts", strings.Join(online, ","), func(list string) (err error) {
		if len(words(list)) == 0 {
			return fmt.Errorf("names no host; use some of %s", strings.Join(online, ", "))
		}
		for _, host := range words(list) {
			err = errors.Join(err, inventory.CheckHost(host))
		}
		return err
	})
}

// pick asks for one of names, which are those that every chosen host has.
func (i *interview) pick(choice *string, question, flag, preferred string, names []string) error {
	if len(names) == 0 {
		return flagError(flag,
			fmt.Errorf("this token sees none to choose from on %s; "+
				"grant it the privileges of docs/proxmox.md, or choose other hosts", i.Hosts))
	}
	if !slices.Contains(names, preferred) {
		preferred = names[0]
	}
	return i.choose(choice, fmt.Sprintf("%s (%s)", question, strings.Join(names, ", ")), flag, preferred,
		func(name string) error {
			if !slices.Contains(names, name) {
				return fmt.Errorf("%s is not among those that fit on %s; %s", name, i.Hosts,
					config.Suggest(name, names))
			}
			return nil
		})
}

func (i *interview) chooseStorages(ctx context.Context) error {
	hosts := words(i.Hosts)
	storages, err := i.conn.Client.Storages(ctx, hosts[0])
	if err != nil {
		return err
	}
	var forDisks, forImages []string
	for _, storage := range storages {
		if !slices.ContainsFunc(hosts, func(host string) bool {
			return i.conn.Inventory.CheckStorage(host, storage.Name, "images") != nil
		}) {
			forDisks = append(forDisks, storage.Name)
		}
		// A storage for ISO files can be set to hold imports too. The doctor's check at the end of init says how.
		if slices.Contains(storage.Content, "import") || slices.Contains(storage.Content, "iso") {
			forImages = append(forImages, storage.Name)
		}
	}
	if err := i.pick(&i.Datastore, "Storage for disks", "datastore", "local-lvm", forDisks); err != nil {
		return err
	}
	if slices.Contains(forImages, i.conn.ImageDatastore) {
		i.ImageDatastore = i.conn.ImageDatastore // The token was made for that one.
	}
	return i.pick(&i.ImageDatastore, "Storage for the cloud image", "image-datastore", "local", forImages)
}

func (i *interview) chooseNetwork(ctx context.Context) error {
	hosts := words(i.Hosts)
	count, first := map[string]int{}, map[string]pve.Bridge{}
	for _, host := range hosts {
		bridges, err := i.conn.Client.Bridges(ctx, host)
		if err != nil {
			return err
		}
		for _, bridge := range bridges {
			count[bridge.Name]++
			first[bridge.Name] = cmp.Or(first[bridge.Name], bridge)
			if hostAddress, err := netip.ParsePrefix(bridge.CIDR); err == nil {
				i.taken[hostAddress.Addr()] = "host " + host
			}
		}
	}
	common := slices.DeleteFunc(slices.Sorted(maps.Keys(count)), func(name string) bool {
		return count[name] < len(hosts)
	})
	if err := i.pick(&i.Bridge, "Bridge", "bridge", "vmbr0", common); err != nil {
		return err
	}

	var defaultCIDR, defaultGateway string
	hostAddress, err := netip.ParsePrefix(first[i.Bridge].CIDR)
	if err == nil && i.VLAN == 0 { // The host's own address does not tell a VLAN's network.
		defaultCIDR = hostAddress.Masked().String()
	}
	err = i.choose(&i.CIDR, "Network of the VMs", "cidr", defaultCIDR, func(text string) (err error) {
		i.network, err = netip.ParsePrefix(text)
		if err != nil || !i.network.Addr().Is4() {
			return fmt.Errorf("%q is not an IPv4 network; write it like 192.168.1.0/24", text)
		}
		i.network = i.network.Masked()
		i.CIDR = i.network.String()
		return nil
	})
	if err != nil {
		return err
	}
	if i.CIDR == defaultCIDR {
		defaultGateway = first[i.Bridge].Gateway
	}
	return i.choose(&i.Gateway, "Its gateway", "gateway", defaultGateway, func(text string) error {
		gateway, _ := netip.ParseAddr(text)
		if !i.network.Contains(gateway) {
			return fmt.Errorf("%q is not an address in %s; give that network's router", text, i.network)
		}
		i.taken[gateway] = "the gateway"
		return nil
	})
}
