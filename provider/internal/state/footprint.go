package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
)

// Footprint lists the VMIDs, addresses, domains and hosts that a component's machines use. Two components cannot share
// any of them, so a footprint tells a renamed component from a new one.
type Footprint struct {
	// sites are the Proxmox endpoints, libvirt hosts and bastions, as declared. The same VMID or address can be used on
	// different sites without a conflict.
	sites []string
	// identifiers are the VMIDs, addresses, domains and hosts, worded for use in a message.
	identifiers []string
}

// AddSites adds Proxmox endpoints, libvirt hosts or bastions. It skips empty strings.
func (f *Footprint) AddSites(sites ...string) {
	f.sites = append(f.sites, slices.DeleteFunc(slices.Clone(sites), func(site string) bool { return site == "" })...)
}

// AddVMID adds a VMID, unless it is 0.
func (f *Footprint) AddVMID(id int) {
	if id != 0 {
		f.identifiers = append(f.identifiers, fmt.Sprint("VM ", id))
	}
}

// AddAddress adds a static IP address. It skips anything else, such as dhcp.
func (f *Footprint) AddAddress(address string) {
	if _, err := netip.ParseAddr(address); err == nil {
		f.identifiers = append(f.identifiers, "the address "+address)
	}
}

// AddDomain adds a libvirt domain. host is empty for the machine that runs Pulumi.
func (f *Footprint) AddDomain(name, host string) {
	f.AddSites(cmp.Or(host, "localhost"))
	f.identifiers = append(f.identifiers, "the domain "+name)
}

// AddHost adds the name or address that an existing machine is reached at, unless it is empty.
func (f *Footprint) AddHost(address string) {
	if address != "" {
		f.identifiers = append(f.identifiers, "the host "+address)
	}
}

// overlap returns an identifier that is in both footprints, or "" if there is none.
func (f Footprint) overlap(other Footprint) string {
	sameSite := len(f.sites) == 0 || len(other.sites) == 0 ||
		slices.ContainsFunc(f.sites, func(site string) bool { return slices.Contains(other.sites, site) })
	for _, identifier := range f.identifiers {
		if sameSite && slices.Contains(other.identifiers, identifier) {
			return identifier
		}
	}
	return ""
}

// footprint returns the footprint of the machines that earlier runs claimed. It reads the specs of the platforms'
// claims by their JSON keys: vmId and slot.vmId on Proxmox, title.name and host on libvirt, and login for an existing
// machine.
func (p *Prior) footprint() (f Footprint) {
	if p.ClaimOwner() == "" {
		return f
	}
	var settings struct{ Proxmox struct{ Endpoints []string } }
	// If the settings cannot be read, the footprint may have no site, and then it matches every site.
	_ = json.Unmarshal([]byte(text(p.outputs[PluginType][""], SettingsKey)), &settings)
	f.AddSites(settings.Proxmox.Endpoints...)
	for _, records := range p.outputs {
		for _, outputs := range records {
			want := dig(outputs, "want")
			for _, id := range []any{dig(want, "vmId"), dig(want, "slot", "vmId")} {
				number, _ := id.(float64)
				f.AddVMID(int(number))
			}
			f.AddAddress(text(want, "address"))
			if domain := text(want, "title", "name"); domain != "" {
				f.AddDomain(domain, text(want, "host", "ssh", "address"))
			}
			f.AddHost(text(want, "login", "address"))
			f.AddSites(text(want, "login", "bastion", "address"))
		}
	}
	return f
}
