package pve

import (
	"context"
	"fmt"
	"strings"
)

// The user and the token that SetupCommands makes.
const (
	User      = "proxk3s@pve"
	tokenName = "pulumi"
	TokenID   = User + "!" + tokenName
)

// Role is a set of privileges, and the path that it is granted on.
type Role struct {
	Name       string
	Path       string
	Privileges []string
}

// The roles that a stack needs.
var (
	Disks     = Role{"Proxk3sDisks", "/storage", []string{"Datastore.Audit", "Datastore.AllocateSpace"}}
	Bridges   = Role{"Proxk3sBridges", "/sdn/zones", []string{"SDN.Use"}}
	Downloads = Role{"Proxk3sDownloads", "/nodes", []string{"Sys.AccessNetwork"}}
	// Pools is needed only where a pool sets resourcePool.
	Pools = Role{"Proxk3sPools", "/pool", []string{"Pool.Allocate", "Pool.Audit"}}
	// Mappings is needed only where a pool sets pci.
	Mappings = Role{"Proxk3sMappings", "/mapping/pci", []string{"Mapping.Use"}}
)

// VMs is the role for VMs on a major version of Proxmox VE.
func VMs(major int) Role {
	agent := "VM.GuestAgent.Audit VM.GuestAgent.FileRead"
	if major == 8 {
		agent = "VM.Monitor"
	}
	return Role{"Proxk3sVMs", "/vms",
		strings.Fields(`VM.Allocate VM.Audit VM.Clone VM.Migrate VM.PowerMgmt VM.Config.CDROM VM.Config.CPU
		VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options ` +
			agent)}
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
func SetupCommands(major int, imageDatastore string) []string {
	commands := []string{"pveum user add " + User}
	for _, role := range []Role{VMs(major), Disks, Images(imageDatastore), Bridges, Downloads} {
		commands = append(commands, role.Commands(User)...)
	}
	return append(commands, fmt.Sprintf("pveum user token add %s %s --privsep 0", User, tokenName))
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
