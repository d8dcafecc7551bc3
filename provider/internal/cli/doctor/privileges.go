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

// requiredRoles returns the role that the stack needs on each ACL path.
func (c *checker) requiredRoles() map[string]pve.Role {
	needs := map[string]pve.Role{}
	vms := pve.VMs(c.release.Major())
	if len(c.conn.Inventory.Online) == 1 {
		vms.Privileges = slices.DeleteFunc(vms.Privileges, func(privilege string) bool {
			return privilege == "VM.Migrate"
		})
	}
	for _, t := range c.stack.Templates {
		if t.OnlyImage() {
			continue
		}
		for _, id := range append(slices.Collect(maps.Values(t.Copies)), t.ID()) {
			needs[fmt.Sprint("/vms/", id)] = pve.Role{
				Name: vms.Name, Path: vms.Path, Privileges: []string{"VM.Audit", "VM.Clone"},
			}
		}
	}
	for _, g := range c.guests {
		needs[fmt.Sprint("/vms/", g.vmID)] = vms
		for _, datastore := range append(g.dataStores, g.datastore) {
			needs["/storage/"+datastore] = pve.Disks
		}
		for _, mapping := range g.mappings {
			needs["/mapping/pci/"+mapping] = pve.Mappings
		}
		if g.resourcePool != "" {
			needs["/pool/"+g.resourcePool] = pve.Pools
		}
		// The path of an SDN network contains its zone, which Proxmox does not list. So for such a network, it is
		// enough that the login can see it.
		for _, network := range g.networks {
			if !slices.ContainsFunc(c.bridges[g.host], func(b pve.Bridge) bool {
				return b.Name == network.Bridge && b.Type == "vnet"
			}) {
				path := fmt.Sprintf("/sdn/zones/localnetwork/%s/%d", network.Bridge, network.VLAN)
				needs[strings.TrimSuffix(path, "/0")] = pve.Bridges
			}
		}
	}
	for _, g := range c.guests {
		if images := pve.Images(c.stack.Proxmox.ImageDatastore); g.downloadsImage {
			needs[images.Path], needs["/nodes/"+g.host] = images, pve.Downloads
		}
	}
	return needs
}

func (c *checker) privileges(ctx context.Context) {
	needs := c.requiredRoles()
	paths := slices.Sorted(maps.Keys(needs))
	missing := make([][]string, len(paths))
	var group errgroup.Group
	group.SetLimit(8)
	for i, path := range paths {
		group.Go(func() (err error) {
			missing[i], err = c.conn.Client.MissingPrivileges(ctx, path, needs[path].Privileges)
			return err
		})
	}
	if c.AddError(Problem, "privileges", group.Wait()) {
		return
	}

	// Each role gets one finding, because one grant fixes it on all its paths.
	type missingRole struct {
		role              pve.Role
		privileges, paths []string
	}
	missingRoles := map[string]missingRole{}
	for i, path := range paths {
		if role := needs[path]; len(missing[i]) > 0 {
			before := missingRoles[role.Name]
			privileges := append(before.privileges, missing[i]...)
			missingRoles[role.Name] = missingRole{role, privileges, append(before.paths, path)}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missingRoles)) {
		m := missingRoles[name]
		slices.Sort(m.privileges)
		m.role.Privileges = slices.Compact(m.privileges)
		c.add(Problem, "privileges", "%s missing on %s; %s", strings.Join(m.role.Privileges, ", "),
			abbreviate(m.paths), c.grantCommands(m.role))
	}
	if len(missingRoles) == 0 {
		c.add(OK, "privileges", "none is missing, on %d paths", len(paths))
	}
}

// grantCommands returns the pveum commands that grant a role. They work whether or not the role exists.
func (c *checker) grantCommands(role pve.Role) string {
	id, _, _ := strings.Cut(string(c.login.APIToken), "=")
	user, _, isToken := strings.Cut(id, "!")
	commands := role.Commands(cmp.Or(user, c.login.Username))
	extend := fmt.Sprintf("pveum role modify %s --append 1 --privs %q", role.Name, strings.Join(role.Privileges, " "))
	remedy := fmt.Sprintf("run on a host:\n%s || %s\n%s", extend, commands[0], commands[1])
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
