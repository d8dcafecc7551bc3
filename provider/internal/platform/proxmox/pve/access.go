package pve

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// What SetupCommands makes.
const (
	User      = "proxk3s@pve"
	tokenName = "pulumi"
	TokenID   = User + "!" + tokenName
	// OwnPool is the only resource pool in which that token may change VMs.
	OwnPool = "proxk3s"
	// OwnStorage is for cloud images alone, since the privilege to delete those covers all else on their storage.
	OwnStorage = "proxk3s"
)

// Role is a set of privileges, and the path that it is granted on.
type Role struct {
	Name       string
	Path       string
	Privileges []string
}

// The roles that a stack needs.
var (
	// Audit shows other people's VMs, whose VMIDs and addresses a stack must keep clear of.
	Audit     = Role{"Proxk3sAudit", "/vms", []string{"VM.Audit", "Sys.Audit"}}
	Disks     = Role{"Proxk3sDisks", "/storage", []string{"Datastore.Audit", "Datastore.AllocateSpace"}}
	Bridges   = Role{"Proxk3sBridges", "/sdn/zones", []string{"SDN.Use"}}
	Downloads = Role{"Proxk3sDownloads", "/nodes", []string{"Sys.AccessNetwork", "Sys.Audit"}}
	// Mappings is needed only where a pool sets pci.
	Mappings = Role{"Proxk3sMappings", "/mapping/pci", []string{"Mapping.Use"}}
)

// VMs is the role for the VMs of a resource pool, on a major version of Proxmox VE.
func VMs(major int, pool string) Role {
	agent := "VM.GuestAgent.Audit VM.GuestAgent.FileRead"
	if major == 8 {
		agent = "VM.Monitor"
	}
	return Role{"Proxk3sVMs", "/pool/" + pool,
		strings.Fields(`Pool.Audit VM.Allocate VM.Audit VM.Clone VM.Migrate VM.PowerMgmt VM.Config.CDROM VM.Config.CPU
		VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options ` +
			agent)}
}

// Pools is the role to move a VM into or out of a resource pool.
func Pools(pool string) Role {
	return Role{"Proxk3sPools", "/pool/" + pool, []string{"Pool.Allocate", "Pool.Audit"}}
}

// Templates is the role for a template that the stack did not build.
func Templates(id int) Role {
	return Role{"Proxk3sTemplates", fmt.Sprint("/vms/", id), []string{"VM.Audit", "VM.Clone"}}
}

// Images is the role for the storage of cloud images. It repeats the privileges of Disks, since a grant on a deeper
// path replaces those above it.
func Images(datastore string) Role {
	return Role{
		"Proxk3sImages", "/storage/" + datastore,
		strings.Fields("Datastore.Audit Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Allocate"),
	}
}

// Commands returns the commands that create the role and grant it to a user.
func (r Role) Commands(user string) []string {
	return []string{
		fmt.Sprintf("pveum role add %s --privs %q", r.Name, strings.Join(r.Privileges, " ")),
		fmt.Sprintf("pveum acl modify %s --users %s --roles %s", r.Path, user, r.Name),
	}
}

// SetupCommands returns the commands that create a user with the least privileges that a stack needs, and its token.
// Without an imageDatastore they also create OwnStorage.
func SetupCommands(major int, imageDatastore string) []string {
	commands := []string{"pveum user add " + User, "pveum pool add " + OwnPool}
	if imageDatastore == "" {
		commands = append(commands, fmt.Sprintf("pvesm add dir %s --path /var/lib/proxk3s-images --content import",
			OwnStorage))
	}
	images := Images(cmp.Or(imageDatastore, OwnStorage))
	for _, role := range []Role{VMs(major, OwnPool), Audit, Disks, images, Bridges, Downloads} {
		commands = append(commands, role.Commands(User)...)
	}
	return append(commands,
		// This one shows the quorum and the policy for tags.
		fmt.Sprintf("pveum acl modify / --users %s --roles %s --propagate 0", User, Audit.Name),
		fmt.Sprintf("pveum user token add %s %s --privsep 0", User, tokenName))
}

// May says whether the login has a privilege on a path.
func (c *Client) May(ctx context.Context, path, privilege string) (bool, error) {
	missing, err := c.MissingPrivileges(ctx, path, []string{privilege})
	return err == nil && len(missing) == 0, err
}

// MissingPrivileges returns the privileges in the list that the login does not have on a path.
func (c *Client) MissingPrivileges(
	ctx context.Context, path string, privileges []string,
) (missing []string, err error) {
	var found map[string]map[string]any
	if err := c.get(ctx, "/access/permissions", Params{"path": path}, &found); err != nil {
		return nil, err
	}
	for _, privilege := range privileges {
		if _, has := found[path][privilege]; !has { // The value says only whether it propagates.
			missing = append(missing, privilege)
		}
	}
	return missing, nil
}
