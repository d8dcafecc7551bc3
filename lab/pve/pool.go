package pve

import "cmp"

func (c *call) checkPoolExists() error {
	if pool, ok := c.params["pool"]; ok && !c.pools.has(pool) {
		return forbidden("pool '%s' does not exist", pool)
	}
	return nil
}

func (s *Simulator) addPool(name, comment string) error {
	if s.pools.has(name) {
		return fail("create pool failed: pool '%s' already exists", name)
	}
	s.pools[name] = comment
	return nil
}

func (c *call) createPool() (any, error) {
	return nil, c.addPool(c.params["poolid"], c.params["comment"])
}

func (c *call) visiblePools() (names []string) {
	for _, name := range c.pools.keys() {
		if c.may("/pool/"+name, "Pool.Audit") {
			names = append(names, name)
		}
	}
	return names
}

func (c *call) poolResources() (list []object) {
	for _, name := range c.visiblePools() {
		list = append(list, object{"id": "/pool/" + name, "type": "pool", "pool": name})
	}
	return list
}

func (s *Simulator) describePool(name string) object {
	o := object{"poolid": name}
	if s.pools[name] != "" {
		o["comment"] = s.pools[name]
	}
	return o
}

func (c *call) listPools() (any, error) {
	if c.params.has("poolid") {
		pool, err := c.readPool()
		return []any{pool}, err
	}
	list := []object{}
	for _, name := range c.visiblePools() {
		list = append(list, c.describePool(name))
	}
	return list, nil
}

func (c *call) readPool() (any, error) {
	name := c.params["poolid"]
	members := []object{}
	for _, v := range c.sortedVMs() {
		if v.pool == name && cmp.Or(c.params["type"], "qemu") == "qemu" {
			members = append(members, c.vmResource(v))
		}
	}
	o := c.describePool(name)
	o["members"] = members
	return o, failIf(!c.pools.has(name), "pool '%s' does not exist", name)
}

func (c *call) updatePool() (any, error) {
	name := c.params["poolid"]
	if !c.pools.has(name) {
		return nil, fail("update pools failed: pool '%s' does not exist", name)
	}
	if c.params["storage"] != "" {
		return nil, notSimulated("a storage in a pool")
	}
	var members []*vm
	for _, id := range splitList(c.params["vms"]) {
		v := c.vms[Params{"vmid": id}.number("vmid", 0)]
		if v == nil {
			return nil, notSimulated("a pool member that does not exist")
		}
		if err := c.checkMembership(v, name); err != nil {
			return nil, fail("update pools failed: %v", err)
		}
		members = append(members, v)
	}
	for _, v := range members {
		v.pool = name
		if c.params.flag("delete") {
			v.pool = ""
		}
	}
	if c.params.has("comment") {
		c.pools[name] = c.params["comment"]
	}
	return nil, nil
}

func (c *call) checkMembership(v *vm, pool string) error {
	if err := c.need(v.aclPath(), "Permissions.Modify", "VM.Allocate"); err != nil {
		return err
	}
	switch {
	case c.params.flag("delete"):
		return failIf(v.pool != pool, "VM %d is not a pool member", v.id)
	case v.pool == pool:
		return fail("VM %d is already a pool member", v.id)
	case v.pool == "":
		return nil
	case !c.params.flag("allow-move"):
		return fail("VM %d belongs already to pool '%s' and 'allow-move' is not set", v.id, v.pool)
	}
	return c.need("/pool/"+v.pool, "Pool.Allocate")
}

func (c *call) deletePool() (any, error) {
	name := c.params["poolid"]
	if !c.pools.has(name) {
		return nil, fail("delete pool failed: pool '%s' does not exist", name)
	}
	for _, v := range c.sortedVMs() {
		if v.pool == name {
			return nil, fail("delete pool failed: pool '%s' is not empty (contains VM %d)", name, v.id)
		}
	}
	delete(c.pools, name)
	return nil, nil
}
