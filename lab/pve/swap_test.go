package pve

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSwappingTheBootDisk(t *testing.T) {
	t.Parallel()
	c := withClone(t, Config{})
	old := c.vm(101).BootDisk
	c.must("POST "+template+"/clone", "newid=102")
	c.must("POST /nodes/pve1/qemu/102/move_disk", "disk=scsi0", "target-vmid=101", "target-disk=unused9")
	_, err := c.Do("POST", clone+"/snapshot", Params{"snapname": "before"})
	require.NoError(t, err)
	require.Equal(t, []any{"before", "current"}, c.column("name", clone+"/snapshot"))

	// On a running VM it fails, and yet happens at the next stop.
	c.refused("Parameter verification failed", "PUT "+clone+"/config", "scsi0="+c.vm(101).Config["unused9"])
	require.Equal(t, old, c.vm(101).BootDisk)
	c.must("POST " + clone + "/status/stop")
	require.NotEqual(t, old, c.vm(101).BootDisk)
	require.NotContains(t, c.vm(101).Config, "unused9")

	c.refused("volume is still in use (snapshot?)", "PUT "+clone+"/config", "delete=unused0")
	_, err = c.Do("DELETE", clone+"/snapshot/before", nil)
	require.NoError(t, err)
	c.must("PUT "+clone+"/config", "delete=unused0")
	require.Equal(t, 2, c.guests.Disks(), "the template's and the new one")
}

func TestFirewallRulesAndPermissionsGoWithTheirVM(t *testing.T) {
	t.Parallel()
	c := withClone(t, Config{})
	require.NoError(t, c.AddFirewallRule(101, Params{"type": "in", "action": "DROP"}))
	c.pveum("pveum user add alice@pve\npveum acl modify /vms/101 --users alice@pve --roles PVEAuditor")
	require.Len(t, c.vm(101).FirewallRules, 1)
	require.Equal(t, []string{"alice@pve PVEAuditor"}, c.vm(101).ACL)

	c.must("POST " + clone + "/status/stop")
	c.must("DELETE "+clone, "purge=0")
	c.must("POST "+template+"/clone", "newid=101")
	require.Empty(t, c.vm(101).FirewallRules)
	require.Empty(t, c.vm(101).ACL)
}
