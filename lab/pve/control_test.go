package pve

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCloneHoldsItsLockUntilItEnds(t *testing.T) {
	c := newTestCluster(t, Config{})
	c.buildTemplate("local-lvm")
	before := c.Snapshot()
	c.Inject(Fault{Path: "/nodes/*/qemu/*/clone", InTask: true, Delay: time.Hour})
	upid, err := c.send("POST "+template+"/clone", "newid=101")
	require.NoError(t, err)
	c.eventually(func() bool { v, _ := c.VM(101); return v.Config["ide2"] != "" })

	require.Equal(t, "clone", c.get(clone + "/status/current")["lock"])
	c.refused("500 VM is locked (clone)", "PUT "+clone+"/config", "cores=2")
	require.Equal(t, []any{upid}, c.column("upid", "/nodes/pve1/tasks", "source=active"))
	c.must("POST "+template+"/clone", "newid=102")
	c.must("DELETE /nodes/pve1/qemu/102")

	c.must("DELETE " + taskURL(upid))
	require.EqualError(t, c.await(upid), "task: clone failed: interrupted by signal")
	require.Contains(t, c.column("t", taskURL(upid)+"/log"), "TASK ERROR: clone failed: interrupted by signal")
	require.Equal(t, before, c.Snapshot())
}

func TestFaultsRunOut(t *testing.T) {
	c := withClone(t, Config{})
	hits := c.Inject(Fault{Method: "POST", Path: "/nodes/*/qemu/*/clone", Count: 2, InTask: true, Error: LockTimeout})
	c.Inject(Fault{Method: "PUT", Path: clone + "/config", Error: LockTimeout})
	for range 2 {
		c.refused("task: clone failed: "+LockTimeout, "POST "+template+"/clone", "newid=102")
	}
	c.must("POST "+template+"/clone", "newid=102")
	require.Equal(t, 2, hits())

	c.get(clone + "/config")
	c.refused("500 "+LockTimeout, "PUT "+clone+"/config", "name=other")
	require.Equal(t, "node", c.vm(101).Config["name"])
	c.must("PUT "+clone+"/config", "name=other")
}

func TestOfflineHost(t *testing.T) {
	c := withClone(t, Config{})
	c.must("PUT "+clone+"/config", "onboot=1")
	_, err := c.Do("POST", "/nodes/pve1/qemu", Params{"vmid": "102"})
	require.NoError(t, err)
	_, err = c.Do("POST", "/nodes/pve1/qemu/102/status/start", nil)
	require.NoError(t, err)
	require.Equal(t, "running", c.vm(102).Status)

	c.refused("already exists on node", "POST /nodes/pve2/qemu", "vmid=101")

	require.NoError(t, c.SetOnline("pve1", false))
	require.False(t, c.guests.Running(101))
	for range 2 { // on the open connection, and on a new one
		_, err = c.send("GET /version")
		require.Error(t, err)
	}
	c.via = "pve2"
	c.refused("595 No route to host", "GET "+clone+"/config")
	c.refused("no quorum", "POST /nodes/pve2/qemu", "vmid=103") // One of two hosts is no majority.
	require.Equal(t, []any{"offline", "online"}, c.column("status", "/nodes"))
	require.Equal(t, []any{"unknown", "unknown", "unknown"}, c.column("status", "/cluster/resources", "type=vm"))

	require.NoError(t, c.SetOnline("pve1", true))
	c.via = "pve1"
	require.Equal(t, []any{"running", "stopped", "stopped"}, c.column("status", "/cluster/resources", "type=vm"))
}

func TestNewVMsAreListedBeforeTheirStatistics(t *testing.T) {
	c := withClone(t, Config{StatsDelay: time.Hour})
	require.Contains(t, c.must("GET /cluster/resources", "type=vm"),
		object{"id": "qemu/101", "type": "qemu", "vmid": 101.0, "node": "pve1", "status": "unknown"})
	require.Equal(t, "running", c.get(clone + "/status/current")["status"])
}

func TestDoReportsItsTask(t *testing.T) {
	c := withClone(t, Config{})
	logged := len(c.Requests())
	_, err := c.Do("PUT", clone+"/resize", Params{"disk": "scsi0", "size": "1G"})
	require.EqualError(t, err, "shrinking disks is not supported")
	_, err = c.Do("PUT", clone+"/resize", Params{"disk": "scsi0", "size": "+512M"})
	require.NoError(t, err)
	require.Equal(t, "local-lvm:vm-101-disk-0,size=4G", c.vm(101).Config["scsi0"])
	require.Len(t, c.Requests(), logged)
}
