package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
)

// need is a role that the stack needs on one ACL path. The role may be granted on a path above that.
type need struct {
	path string
	role pve.Role
}

// vmRole returns what a guest's VM needs. A login that has privileges on the VMID itself keeps to that. Any other gets
// them through a resource pool.
func (c *checker) vmRole(ctx context.Context, g guest) need {
	role := pve.VMs(c.release.Major(), cmp.Or(g.resourcePool, pve.OwnPool))
	if len(c.conn.Inventory.Online) == 1 {
		role = without(role, "VM.Migrate")
	}
	path := fmt.Sprint("/vms/", g.vmID)
	if direct, _ := c.conn.Client.May(ctx, path, "VM.Allocate"); direct && c.conn.DefaultPool == "" {
		role.Path = "/vms"
		return need{path, without(role, "Pool.Audit")}
	}
	return need{role.Path, role}
}

func without(role pve.Role, privilege string) pve.Role {
	role.Privileges = slices.DeleteFunc(slices.Clone(role.Privileges), func(each string) bool { return each == privilege })
	return role
}

// requiredRoles returns all that the stack needs, sorted by path.
func (c *checker) requiredRoles(ctx context.Context) []need {
	needs := map[[2]string]need{}
	add := func(path string, role pve.Role) { needs[[2]string{path, role.Name}] = need{path, role} }
	for _, t := range c.stack.Templates {
		if t.OnlyImage() || t.Built() {
			continue
		}
		for _, id := range append(slices.Collect(maps.Values(t.Copies)), t.ID()) {
			add(pve.Templates(id).Path, pve.Templates(id))
		}
	}
	for _, g := range c.guests {
		vms := c.vmRole(ctx, g)
		add(vms.path, vms.role)
		vm, exists := c.conn.Inventory.VMs[g.vmID]
		moves := exists && g.resourcePool != "" && vm.Pool != g.resourcePool
		if moves || g.resourcePool != "" && c.conn.DefaultPool == "" {
			add(pve.Pools(g.resourcePool).Path, pve.Pools(g.resourcePool))
		}
		if moves && vm.Pool != "" {
			add(pve.Pools(vm.Pool).Path, pve.Pools(vm.Pool))
		}
		for _, datastore := range append(g.dataStores, g.datastore) {
			add("/storage/"+datastore, pve.Disks)
		}
		for _, mapping := range g.mappings {
			add("/mapping/pci/"+mapping, pve.Mappings)
		}
		// The path of an SDN network contains its zone, which Proxmox does not list. So for such a network, it is
		// enough that the login can see it.
		for _, network := range g.networks {
			if !slices.ContainsFunc(c.bridges[g.host], func(b pve.Bridge) bool {
				return b.Name == network.Bridge && b.VNet
			}) {
				path := fmt.Sprintf("/sdn/zones/localnetwork/%s/%d", network.Bridge, network.VLAN)
				add(strings.TrimSuffix(path, "/0"), pve.Bridges)
			}
		}
		if images := pve.Images(c.conn.ImageDatastore); g.downloadsImage {
			add(images.Path, images)
			add("/nodes/"+g.host, without(pve.Downloads, "Sys.Audit"))
		}
	}
	return slices.SortedFunc(maps.Values(needs), func(a, b need) int {
		return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.role.Name, b.role.Name))
	})
}

func (c *checker) privileges(ctx context.Context) {
	needs := c.requiredRoles(ctx)
	missing := make([][]string, len(needs))
	var group errgroup.Group
	group.SetLimit(8)
	for i, need := range needs {
		group.Go(func() (err error) {
			missing[i], err = c.conn.Client.MissingPrivileges(ctx, need.path, need.role.Privileges)
			return err
		})
	}
	if c.AddError(Problem, "privileges", group.Wait()) {
		return
	}

	// Each grant gets one finding, because it fixes all the paths below it.
	type missingRole struct {
		role              pve.Role
		privileges, paths []string
	}
	missingRoles := map[string]missingRole{}
	for i, need := range needs {
		if grant := need.role.Name + need.role.Path; len(missing[i]) > 0 {
			before := missingRoles[grant]
			privileges := append(before.privileges, missing[i]...)
			missingRoles[grant] = missingRole{need.role, privileges, append(before.paths, need.path)}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missingRoles)) {
		m := missingRoles[name]
		slices.Sort(m.privileges)
		// The whole role is granted, because a grant on a deeper path replaces those above it.
		c.add(Problem, "privileges", "%s missing on %s; %s", strings.Join(slices.Compact(m.privileges), ", "),
			abbreviate(m.paths), c.grantCommands(m.role))
	}
	if len(missingRoles) == 0 {
		c.add(OK, "privileges", "none is missing, of %d grants", len(needs))
	}
	if sees, err := c.conn.Client.May(ctx, pve.Audit.Path, "VM.Audit"); err == nil && !sees {
		c.add(Skipped, "addresses", "other people's VMs are hidden from this login, and so are their addresses; %s",
			c.grantCommands(pve.Audit))
	}
}

// grantCommands returns the pveum commands that grant a role. They work whether or not the role exists.
func (c *checker) grantCommands(role pve.Role) string {
	id, _, _ := strings.Cut(string(c.login.APIToken), "=")
	user, _, isToken := strings.Cut(id, "!")
	commands := role.Commands(cmp.Or(user, c.login.Username))
	extend := fmt.Sprintf("pveum role modify %s --append 1 --privs %q", role.Name, strings.Join(role.Privileges, " "))
	remedy := "run on a host:\n"
	if slices.Contains(role.Privileges, "Datastore.Allocate") && role.Path != pve.Images(pve.OwnStorage).Path {
		remedy = "this lets the login take or delete anything on that storage, so prefer one for images alone. " +
			"Otherwise " + remedy
	}
	if pool, inPool := strings.CutPrefix(role.Path, "/pool/"); inPool && !slices.Contains(c.conn.Inventory.Pools, pool) {
		remedy += "pveum pool add " + pool + " || true\n" // It may exist, and be hidden.
	}
	remedy += fmt.Sprintf("%s || %s\n%s", extend, commands[0], commands[1])
	if isToken && id != pve.TokenID {
		remedy += fmt.Sprintf(
			"\nand if the token has privilege separation:\npveum acl modify %s --tokens '%s' --roles %s",
			role.Path, id, role.Name)
	}
	return remedy
}

func abbreviate(paths []string) string {
	if len(paths) > 4 {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:3], ", "), len(paths)-3)
	}
	return strings.Join(paths, ", ")
}
