package pve

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"time"
)

// What every host has.
const (
	hostCPUs         = 32
	bridgeMTU        = 1500
	hostMemory int64 = 256 * gib
	bridgePath       = "/sdn/zones/localnetwork/"
)

var bridges = []string{"vmbr0", "vmbr1"}

func (c *call) version() (any, error) {
	return object{"release": c.cfg.Version, "version": c.cfg.Version + ".1", "repoid": "00000000"}, nil
}

func (c *call) nextID() (any, error) {
	id := c.params.number("vmid", 100)
	if c.params.has("vmid") && c.vms[id] != nil {
		return nil, badParam("vmid", "VM %d already exists", id)
	}
	for c.vms[id] != nil {
		id++
	}
	return fmt.Sprint(id), nil
}

func (c *call) listNodes() (any, error) { return c.nodeResources(), nil }

func (c *call) listResources() (any, error) {
	list := []object{}
	add := func(kind string, resources func() []object) {
		if cmp.Or(c.params["type"], kind) == kind {
			list = append(list, resources()...)
		}
	}
	add("pool", c.poolResources)
	add("vm", c.vmResources)
	add("node", c.nodeResources)
	add("storage", c.storageResources)
	add(c.zoneType(), c.zoneResources)
	return list, nil
}

func (c *call) vmResources() (list []object) {
	for _, v := range c.sortedVMs() {
		if !c.may(v.aclPath(), "VM.Audit") {
			continue
		}
		o := c.vmResource(v)
		if v.pool != "" && c.may("/pool/"+v.pool, "Pool.Audit") {
			o["pool"] = v.pool
		}
		list = append(list, o)
	}
	for _, container := range c.containers {
		if c.may(fmt.Sprint("/vms/", container["vmid"]), "VM.Audit") {
			list = append(list, container)
		}
	}
	return list
}

func (s *Simulator) vmResource(v *vm) object {
	o := v.outline()
	if !v.host.offline && time.Since(v.created) >= s.cfg.StatsDelay {
		o = s.describeVM(v)
		o["template"], o["maxcpu"] = bit(v.isTemplate()), v.cpus()
	}
	o["id"], o["type"], o["node"] = fmt.Sprint("qemu/", v.id), "qemu", v.host.Name
	return o
}

func (c *call) nodeResources() (list []object) {
	for _, h := range c.hosts {
		o := object{"id": "node/" + h.Name, "type": "node", "node": h.Name, "status": "offline"}
		if c.host.sees(h) {
			o["status"], o["level"] = "online", ""
			if c.may("/nodes/"+h.Name, "Sys.Audit") {
				o["maxcpu"], o["maxmem"], o["mem"] = hostCPUs, hostMemory, c.memoryInUse(h)
			}
		}
		list = append(list, o)
	}
	return list
}

func (c *call) storageResources() (list []object) {
	for _, st := range c.storages {
		if !c.may("/storage/"+st.name, "Datastore.Audit") {
			continue
		}
		for _, h := range c.hosts {
			o := st.describe()
			o["id"], o["type"], o["plugintype"] = "storage/"+h.Name+"/"+st.name, "storage", st.kind
			o["node"], o["status"] = h.Name, "unknown"
			if !h.offline {
				o["status"], o["maxdisk"] = "available", storageSize
			}
			list = append(list, o)
		}
	}
	return list
}

func (c *call) zoneType() string {
	if c.cfg.Version == V8 {
		return "sdn"
	}
	return "network"
}

func (c *call) zoneResources() (list []object) {
	if !c.may(strings.TrimSuffix(bridgePath, "/"), "SDN.Audit") {
		return nil
	}
	for _, h := range c.hosts {
		o := object{
			"id": "sdn/" + h.Name + "/localnetwork", "type": c.zoneType(), c.zoneType(): "localnetwork",
			"node": h.Name, "status": "ok",
		}
		if c.cfg.Version == V9 {
			o["id"], o["network-type"] = "network/"+h.Name+"/zone/localnetwork", "zone"
		}
		list = append(list, o)
	}
	return list
}

func (s *Simulator) memoryInUse(h *host) (used int64) {
	for _, v := range s.vms {
		if v.host == h && s.running(v) {
			used += int64(memoryMiB(v.config)) * mib
		}
	}
	return used
}

func (c *call) clusterStatus() (any, error) {
	list := []object{
		{"id": "cluster", "type": "cluster", "name": "lab", "nodes": len(c.hosts), "quorate": bit(c.quorate()), "version": 1},
	}
	for i, h := range c.hosts {
		list = append(list, object{
			"id": "node/" + h.Name, "type": "node", "name": h.Name, "nodeid": i + 1,
			"ip": h.Address, "online": bit(c.host.sees(h)), "local": bit(h == c.host),
		})
	}
	return list, nil
}

func (c *call) nodeStatus() (any, error) {
	used := c.memoryInUse(c.host)
	return object{
		"pveversion": fmt.Sprintf("pve-manager/%s.1/00000000", c.cfg.Version),
		"cpuinfo":    object{"cpus": hostCPUs, "cores": hostCPUs, "sockets": 1, "model": "simulated"},
		"memory":     object{"total": hostMemory, "used": used, "free": hostMemory - used},
	}, nil
}

func (c *call) listNetwork() (any, error) {
	list := []object{}
	kind := c.params["type"]
	if kind == "" || kind == "eth" {
		list = append(list, object{"iface": "eno1", "type": "eth", "active": 1, "method": "manual"})
	}
	for i, name := range bridges {
		if kind != "" && !listed("bridge any_bridge any_local_bridge", kind) ||
			!c.may(bridgePath+name, "SDN.Audit", "SDN.Use") {
			continue
		}
		o := object{"iface": name, "type": "bridge", "active": 1, "autostart": 1, "method": "manual"}
		if i == 0 {
			o["method"], o["address"], o["bridge_ports"] = "static", c.host.Address, "eno1"
			if gateway := c.cfg.Gateway; gateway.IsValid() {
				o["cidr"] = netip.PrefixFrom(c.host.Address, gateway.Bits())
				o["netmask"], o["gateway"] = fmt.Sprint(gateway.Bits()), gateway.Addr()
			}
		}
		list = append(list, o)
	}
	return list, nil
}
