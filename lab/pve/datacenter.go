package pve

import (
	"fmt"
	"slices"
	"strings"
)

// AddContainer adds a stopped LXC container that has a CPU limit and no count of cores. It can only be read.
// address is its address on vmbr0, with the prefix length.
func (s *Simulator) AddContainer(id int, host string, cpuLimit float64, address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.containers = append(s.containers, object{
		"id": fmt.Sprint("lxc/", id), "type": "lxc", "vmid": id, "node": host, "status": "stopped", "maxcpu": cpuLimit,
	})
	if s.containerConfigs == nil {
		s.containerConfigs = map[int]object{}
	}
	s.containerConfigs[id] = object{
		"cpulimit": cpuLimit, "net0": "name=eth0,bridge=vmbr0,type=veth,ip=" + address,
		"lxc": [][]string{{"lxc.apparmor.profile", "unconfined"}},
	}
}

func (c *call) readContainer() (any, error) {
	config, found := c.containerConfigs[c.params.number("vmid", 0)]
	return config, failIf(!found, "Configuration file 'nodes/%s/lxc/%s.conf' does not exist",
		c.params["node"], c.params["vmid"])
}

// AllowOnlyTags sets the datacenter's user-tag-access to a list. Without any tags it is free again.
func (s *Simulator) AllowOnlyTags(tags ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allowedTags = tags
}

// needTags checks each tag that a change adds or removes.
func (c *call) needTags(old, next string) error {
	before, after := splitList(old), splitList(next)
	for _, tag := range slices.Concat(before, after) {
		changed := slices.Contains(before, tag) != slices.Contains(after, tag)
		if changed && len(c.allowedTags) > 0 && !slices.Contains(c.allowedTags, tag) && !c.may("/", "Sys.Modify") {
			return forbidden("/, Sys.Modify for modifying tag '%s'", tag)
		}
	}
	return nil
}

func (c *call) readOptions() (any, error) {
	options := object{"allowed-tags": append([]string{}, c.allowedTags...)}
	if len(c.allowedTags) > 0 && c.may("/", "Sys.Audit") {
		options["user-tag-access"] = object{"user-allow": "list", "user-allow-list": c.allowedTags}
	}
	return options, nil
}

// listCPUModels has a few of the built-in models. The cluster has no custom one.
func (c *call) listCPUModels() (any, error) {
	var models []object
	for _, name := range strings.Fields("host kvm64 x86-64-v2-AES x86-64-v3") {
		models = append(models, object{"name": name, "custom": 0, "vendor": "default"})
	}
	return models, nil
}

// checkStartable has the checks that Proxmox makes only when it builds QEMU's command line.
func checkStartable(v *vm) error {
	for _, key := range v.config.keys() {
		if mtu := parseNIC(v.config[key]).number("mtu", 0); family(key) == "net" && mtu > bridgeMTU {
			return fail("netdev %s: MTU '%d' is bigger than the bridge MTU '%d'", key, mtu, bridgeMTU)
		}
	}
	model := parseProperties(v.config["cpu"], "cputype")["cputype"]
	switch {
	case v.cpus() > hostCPUs:
		return fail("MAX %d vcpus allowed per VM on this node", hostCPUs)
	case strings.HasPrefix(model, "custom-"):
		return fail("Custom cputype '%s' not found", strings.TrimPrefix(model, "custom-"))
	case slices.Contains(splitList(v.config["hotplug"]), "memory") && !v.config.flag("numa"):
		return fail("NUMA needs to be enabled for memory hotplug")
	}
	return nil
}
