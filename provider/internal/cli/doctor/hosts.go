package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// imageSize is the space that a cloud image needs.
const imageSize spec.GiB = 1

// hosts returns the hosts in use that answer, and stores their bridges in the checker.
func (c *checker) hosts(ctx context.Context) (online []string) {
	hosts := slices.Clone(c.stack.Proxmox.Hosts)
	for _, g := range c.guests {
		hosts = append(hosts, g.host)
	}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		// This is only a warning, because the plan has already refused any such host that a new VM needs.
		if c.AddError(Warning, "hosts", c.conn.Inventory.CheckHost(host)) {
			continue
		}
		if bridges, err := c.conn.Client.Bridges(ctx, host); !c.AddError(Problem, "hosts", err) {
			online, c.bridges[host] = append(online, host), bridges
		}
	}
	if len(online) > 0 {
		c.add(OK, "hosts", "online: %s", strings.Join(online, ", "))
	}
	return online
}

// storages checks free space. The plan has checked the content types.
func (c *checker) storages(ctx context.Context, host string) {
	storages, err := c.conn.Client.Storages(ctx, host)
	if c.AddError(Problem, "storage", err) {
		return
	}
	for _, storage := range storages {
		var needed spec.GiB
		used := false
		for _, g := range c.guests {
			counts := g.host == host || storage.Shared
			if counts && g.datastore == storage.Name {
				used, needed = true, needed+g.disk
			}
			if counts && g.downloadsImage && c.conn.ImageDatastore == storage.Name {
				used, needed = true, needed+min(g.disk, imageSize)
			}
		}
		switch free := storage.Free; {
		case !used:
		case !storage.Active:
			c.add(Problem, "storage", "%s on %s is not active; see `pvesm status` there", storage.Name, host)
		case free < needed:
			level := Warning // A thin disk takes only what is written to it.
			if storage.Type == "lvm" || free == 0 {
				level = Problem
			}
			c.add(level, "storage", "%s on %s has %dGiB free, and the stack adds up to %dGiB; "+
				"make room, or use smaller disks or another datastore", storage.Name, host, free, needed)
		default:
			c.add(OK, "storage", "%s on %s has %dGiB free, and the stack adds up to %dGiB",
				storage.Name, host, free, needed)
		}
	}
}

func (c *checker) networks(_ context.Context, host string) {
	var names []string
	for _, bridge := range c.bridges[host] {
		names = append(names, bridge.Name)
	}
	wanted := map[string]bool{}
	for _, g := range c.guests {
		for _, network := range g.networks {
			if g.host == host {
				wanted[network.Bridge] = true
			}
		}
	}
	for _, bridge := range slices.Sorted(maps.Keys(wanted)) {
		switch {
		case slices.Contains(names, bridge):
			c.add(OK, "bridge", "%s has %s", host, bridge)
		case len(names) == 0:
			c.add(Problem, "bridge",
				"%s has no bridge that this login may use; grant SDN.Use, or make %s there", host, bridge)
		default:
			c.add(Problem, "bridge", "%s has no bridge %s that this login may use; make it there, or use one of %s",
				host, bridge, strings.Join(names, ", "))
		}
	}
}

func (c *checker) memory(ctx context.Context, host string) {
	var needed spec.MiB
	for _, g := range c.guests {
		if g.host == host {
			needed += g.memory
		}
	}
	status, err := c.conn.Client.HostStatus(ctx, host)
	total, free := status.Memory, status.FreeMemory
	switch {
	case pve.Forbidden(err):
		c.add(Skipped, "memory", "a host's memory and processor are hidden from this login, which lacks Sys.Audit; "+
			"to have them checked, run `pveum role modify %s --append 1 --privs Sys.Audit`", pve.Downloads.Name)
	case c.AddError(Problem, "memory", err):
	case needed > free:
		level := Warning // Caches count as used memory, but the host frees them when needed.
		if needed > total {
			level = Problem
		}
		c.add(level, "memory", "%s has %dMiB free of %dMiB, and the stack adds %dMiB; "+
			"give the nodes less, or spread them over more hosts", host, free, total, needed)
	default:
		c.add(OK, "memory", "%s has %dMiB free, and the stack adds %dMiB", host, free, needed)
	}
}
