package pve

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/luthermonson/go-proxmox"
)

// Release is a version of Proxmox VE, such as 9.1.
type Release string

// Major returns the major version, such as 9 for 9.1. It returns 0 for text that is not a release.
func (r Release) Major() int {
	first, _, _ := strings.Cut(string(r), ".")
	major, _ := strconv.Atoi(first)
	return major
}

// Release is the version of the endpoint in use.
func (c *Client) Release(ctx context.Context) (Release, error) {
	var version proxmox.Version
	err := c.get(ctx, "/version", nil, &version)
	return Release(version.Release), err
}

// Bridge is a bridge or an SDN network of a host.
type Bridge struct {
	Name string `json:"iface"`
	Type string `json:"type"`
	// CIDR is the host's own address on it, if any, with the prefix length.
	CIDR    string `json:"cidr"`
	Gateway string `json:"gateway"`
}

// Bridges lists the bridges of a host that the login may use or audit.
func (c *Client) Bridges(ctx context.Context, host string) ([]Bridge, error) {
	var bridges []Bridge
	err := c.get(ctx, "/nodes/"+host+"/network", Params{"type": "any_bridge"}, &bridges)
	slices.SortFunc(bridges, func(a, b Bridge) int { return strings.Compare(a.Name, b.Name) })
	return bridges, err
}

// Storages lists the enabled storages of a host that the login may see, with their free space.
func (c *Client) Storages(ctx context.Context, host string) ([]proxmox.Storage, error) {
	var storages []proxmox.Storage
	err := c.get(ctx, "/nodes/"+host+"/storage", Params{"enabled": 1}, &storages)
	slices.SortFunc(storages, func(a, b proxmox.Storage) int { return strings.Compare(a.Name, b.Name) })
	return storages, err
}

// Memory returns a host's memory, in bytes. It needs Sys.Audit, which a stack does not otherwise need.
func (c *Client) Memory(ctx context.Context, host string) (proxmox.Memory, error) {
	var status struct{ Memory proxmox.Memory }
	err := c.get(ctx, "/nodes/"+host+"/status", nil, &status)
	return status.Memory, err
}

// Taken says whether anything has this VMID, even if the login may not audit it.
func (c *Client) Taken(ctx context.Context, id int) (bool, error) {
	free, err := c.free(ctx, id)
	return !free, err
}

// PCIDevices counts the devices that a resource mapping has on each host.
func (c *Client) PCIDevices(ctx context.Context, mapping string) (map[string]int, error) {
	var reply struct{ Map []string }
	err := c.get(ctx, "/cluster/mapping/pci/"+mapping, nil, &reply)
	devices := map[string]int{}
	for _, entry := range reply.Map {
		devices[Config{"": entry}.Options("", "")["node"]]++
	}
	return devices, err
}
