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

// needs gives, by path, the role that the stack needs there.
func (e *checker) needs() map[string]pve.Role {
	needs := map[string]pve.Role{}
	vms := pve.VMs(e.release.Major())
	if len(e.conn.Inventory.Online) == 1 {
		vms.Privileges = slices.DeleteFunc(vms.Privileges, func(privilege string) bool {
			return privilege == "VM.Migrate"
		})
	}
	for _, t := range e.stack.Templates {
		if t.OnlyImage() {
			continue
		}
		for _, id := range append(slices.Collect(maps.Values(t.Copies)), t.ID()) {
			needs[fmt.Sprint("/vms/", id)] = pve.Role{
				Name: vms.Name, Path: vms.Path, Privileges: []string{"VM.Audit", "VM.Clone"},
			}
		}
	}
	for _, g := range e.guests {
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
		// An SDN network's path has its zone, which Proxmox does not list. That it is listed at all has to do.
		for _, network := range g.networks {
			if !slices.ContainsFunc(e.bridges[g.host], func(b pve.Bridge) bool {
				return b.Name == network.Bridge && b.Type == "vnet"
			}) {
				needs[strings.TrimSuffix(fmt.Sprintf("/sdn/zones/localnetwork/%s/%d", network.Bridge, network.VLAN),
					"/0")] = pve.Bridges
			}
		}
	}
	for _, g := range e.guests {
		if images := pve.Images(e.stack.Proxmox.ImageDatastore); g.builds {
			needs[images.Path], needs["/nodes/"+g.host] = images, pve.Downloads
		}
	}
	return needs
}

func (e *checker) privileges(ctx context.Context) {
	needs := e.needs()
	paths := slices.Sorted(maps.Keys(needs))
	missing := make([][]string, len(paths))
	var group errgroup.Group
	group.SetLimit(8)
	for i, path := range paths {
		group.Go(func() (err error) {
			missing[i], err = e.conn.Client.Lacks(ctx, path, needs[path].Privileges)
			return err
		})
	}
	if e.Fail(Problem, "privileges", group.Wait()) {
		return
	}

	// One finding a role, since one grant fixes it on all its paths.
	type lack struct {
		role              pve.Role
		privileges, paths []string
	}
	lacks := map[string]lack{}
	for i, path := range paths {
		if role := needs[path]; len(missing[i]) > 0 {
			before := lacks[role.Name]
			lacks[role.Name] = lack{role, append(before.privileges, missing[i]...), append(before.paths, path)}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(lacks)) {
		l := lacks[name]
		slices.Sort(l.privileges)
		l.role.Privileges = slices.Compact(l.privileges)
		e.add(Problem, "privileges", "%s missing on %s; %s", strings.Join(l.role.Privileges, ", "),
			some(l.paths), e.grant(l.role))
	}
	if len(lacks) == 0 {
		e.add(OK, "privileges", "none is missing, on %d paths", len(paths))
	}
}

// grant words commands that work whether or not the role exists.
func (e *checker) grant(role pve.Role) string {
	id, _, _ := strings.Cut(string(e.login.APIToken), "=")
	user, _, isToken := strings.Cut(id, "!")
	commands := role.Commands(cmp.Or(user, e.login.Username))
	extend := fmt.Sprintf("pveum role modify %s --append 1 --privs %q", role.Name, strings.Join(role.Privileges, " "))
	remedy := fmt.Sprintf("run on a host:\n%s || %s\n%s", extend, commands[0], commands[1])
	if isToken && id != pve.TokenID {
		remedy += fmt.Sprintf(
			"\nand if the token has privilege separation:\npveum acl modify %s --tokens '%s' --roles %s",
			role.Path, id, role.Name)
	}
	return remedy
}

func some(paths []string) string {
	if len(paths) > 4 {
		return fmt.Sprintf("%s and %d more", strings.Join(paths[:3], ", "), len(paths)-3)
	}
	return strings.Join(paths, ", ")
}
