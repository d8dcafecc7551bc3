package pve

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// grant is an entry of the access control list.
type grant struct {
	path, who, role string
	propagate       bool
}

// held maps the roles or privileges that somebody has on a path to whether they propagate.
type held map[string]bool

func builtinRoles(version Version) map[string][]string {
	vm := strings.Fields(`VM.Allocate VM.Audit VM.Backup VM.Clone VM.Console VM.Migrate VM.PowerMgmt
		VM.Snapshot VM.Snapshot.Rollback VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk
		VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options`)
	if version == V8 {
		vm = append(vm, "VM.Monitor")
	} else {
		vm = append(vm, strings.Fields(`VM.Replicate VM.GuestAgent.Audit VM.GuestAgent.FileRead
			VM.GuestAgent.FileWrite VM.GuestAgent.FileSystemMgmt VM.GuestAgent.Unrestricted`)...)
	}
	datastore := strings.Fields("Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit")
	all := slices.Concat(vm, datastore, strings.Fields(`Group.Allocate Mapping.Audit Mapping.Modify Mapping.Use
		Permissions.Modify Pool.Allocate Pool.Audit Realm.Allocate Realm.AllocateUser SDN.Allocate SDN.Audit
		SDN.Use Sys.AccessNetwork Sys.Audit Sys.Console Sys.Incoming Sys.Modify Sys.PowerMgmt Sys.Syslog User.Modify`))
	return map[string][]string{
		"Administrator": all,
		"NoAccess":      {},
		"PVEAuditor": slices.DeleteFunc(slices.Clone(all), func(p string) bool {
			return !strings.HasSuffix(p, ".Audit")
		}),
		"PVEVMAdmin":        vm,
		"PVEDatastoreAdmin": datastore,
		"PVEDatastoreUser":  {"Datastore.AllocateSpace", "Datastore.Audit"},
		"PVEMappingAdmin":   {"Mapping.Audit", "Mapping.Modify", "Mapping.Use"},
		"PVEMappingUser":    {"Mapping.Audit", "Mapping.Use"},
		"PVEPoolAdmin":      {"Pool.Allocate", "Pool.Audit"},
		"PVESDNUser":        {"SDN.Audit", "SDN.Use"},
		"PVETemplateUser":   {"VM.Audit", "VM.Clone"},
	}
}

// rolesOn returns the roles from the deepest path that has any: they replace those from above.
func (a *access) rolesOn(who, path string) held {
	roles, depth := held{}, 0
	for _, g := range a.grants {
		inherited := g.propagate && strings.HasPrefix(path, strings.TrimSuffix(g.path, "/")+"/")
		if g.who != who || g.path != path && !inherited || len(g.path) < depth {
			continue
		}
		if len(g.path) > depth {
			roles, depth = held{}, len(g.path)
		}
		roles[g.role] = g.propagate
	}
	return roles
}

func (s *Simulator) privileges(who, path string) held {
	user, _, isToken := strings.Cut(who, "!")
	if isToken && !s.access.tokens[who].separate {
		return s.privileges(user, path)
	}
	roles := s.access.rolesOn(who, path)
	if who == root {
		roles = held{"Administrator": true}
	} else if id, err := strconv.Atoi(strings.TrimPrefix(path, "/vms/")); err == nil && s.vms[id] != nil &&
		s.vms[id].pool != "" {
		for role := range s.access.rolesOn(who, "/pool/"+s.vms[id].pool) {
			if !roles.has(role) {
				roles[role] = false
			}
		}
	}
	privileges := held{}
	if roles.has("NoAccess") {
		return privileges
	}
	for role, propagate := range roles {
		for _, p := range s.access.roles[role] {
			privileges[p] = privileges[p] || propagate
		}
	}
	if isToken {
		ofUser := s.privileges(user, path)
		maps.DeleteFunc(privileges, func(p string, _ bool) bool { return !ofUser.has(p) })
	}
	return privileges
}

func (h held) has(name string) bool {
	_, ok := h[name]
	return ok
}

// may says whether the caller has any one of the privileges.
func (c *call) may(path string, privileges ...string) bool {
	return slices.ContainsFunc(privileges, c.privileges(c.user, path).has)
}

// need refuses a caller who has none of the privileges.
func (c *call) need(path string, privileges ...string) error {
	if !c.may(path, privileges...) {
		return forbidden("%s, %s", path, strings.Join(privileges, "|"))
	}
	return nil
}

// needOnVM also accepts a privilege on the pool that a new VM is to join.
func (c *call) needOnVM(privileges ...string) error {
	if c.params.has("pool") && c.may("/pool/"+c.params["pool"], privileges...) {
		return nil
	}
	return c.need("/vms/"+c.params["vmid"], privileges...)
}

func (c *call) needSpace(storage string) error {
	return c.need("/storage/"+storage, "Datastore.AllocateSpace")
}

func (c *call) listPermissions() (any, error) {
	who := c.user
	if other := c.params["userid"]; other != "" && other != who {
		if err := c.need("/access", "Sys.Audit"); err != nil && !strings.HasPrefix(other, who+"!") {
			return nil, err
		}
		who = other
	}
	paths := []string{"/", "/access", "/access/groups", "/nodes", "/pool", "/sdn", "/storage", "/vms"}
	for _, g := range c.access.grants {
		paths = append(paths, g.path)
	}
	for _, v := range c.vms {
		if v.pool != "" {
			paths = append(paths, v.aclPath())
		}
	}
	if c.params.has("path") {
		paths = []string{c.params["path"]}
	}
	reply := object{}
	for _, path := range paths {
		privileges := object{}
		for p, propagate := range c.privileges(who, path) {
			privileges[p] = bit(propagate)
		}
		if len(privileges) > 0 || c.params.has("path") {
			reply[path] = privileges
		}
	}
	return reply, nil
}
