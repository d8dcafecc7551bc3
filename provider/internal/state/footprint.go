package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
)

// Footprint is what a component's machines take up. It tells a renamed component from a new one, as no two can share
// any of it.
type Footprint struct {
	// sites are the Proxmox endpoints, libvirt hosts and bastions, as declared. Each site has VMIDs and addresses of
	// its own.
	sites  []string
	places []string
}

// AddSites adds those that are not empty.
func (f *Footprint) AddSites(sites ...string) {
	f.sites = append(f.sites, slices.DeleteFunc(slices.Clone(sites), func(site string) bool { return site == "" })...)
}

// AddVMID adds one that is not 0.
func (f *Footprint) AddVMID(id int) {
	if id != 0 {
		f.places = append(f.places, fmt.Sprint("VM ", id))
	}
}

// AddAddress adds one that is fixed.
func (f *Footprint) AddAddress(address string) {
	if _, err := netip.ParseAddr(address); err == nil {
		f.places = append(f.places, "the address "+address)
	}
}

// AddDomain adds one of libvirt's. host is empty for the machine that runs Pulumi.
func (f *Footprint) AddDomain(name, host string) {
	f.AddSites(cmp.Or(host, "localhost"))
	f.places = append(f.places, "the domain "+name)
}

// AddHost adds the name or address that an existing machine is reached at, unless it is empty.
func (f *Footprint) AddHost(address string) {
	if address != "" {
		f.places = append(f.places, "the host "+address)
	}
}

// shared names something that both take up, or is "".
func (f Footprint) shared(other Footprint) string {
	sameSite := len(f.sites) == 0 || len(other.sites) == 0 ||
		slices.ContainsFunc(f.sites, func(site string) bool { return slices.Contains(other.sites, site) })
	for _, place := range f.places {
		if sameSite && slices.Contains(other.places, place) {
			return place
		}
	}
	return ""
}

// footprint is that of the machines which earlier runs claimed.
func (p *Prior) footprint() (f Footprint) {
	if p.ClaimOwner() == "" {
		return f
	}
	var settings struct{ Proxmox struct{ Endpoints []string } }
	// Without a site, it matches any.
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
