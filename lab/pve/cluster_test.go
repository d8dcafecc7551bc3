package pve

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestListingsShowWhatTheCallerMaySee(t *testing.T) {
	c := withClone(t, Config{})
	c.must("POST /pools", "poolid=team")
	require.Equal(t, []any{"pool", "qemu", "node", "storage"}, slices.Compact(c.column("type", "/cluster/resources")))
	require.Equal(t, []any{nil, nil}, c.column("mem", "/nodes"))
	c.refused("403 Permission check failed (/nodes/pve1, Sys.Audit)", "GET /nodes/pve1/status")
	c.refused("403 Permission check failed (/, Sys.Audit)", "GET /cluster/status")

	c.useToken(c.pveum("pveum user token add root@pam admin --privsep 0"))
	require.Equal(t, []any{
		"pool", "qemu", "node", "storage", "network",
	}, slices.Compact(c.column("type", "/cluster/resources")))
	require.Equal(t, []any{512.0 * mib, 0.0}, c.column("mem", "/nodes"))
	require.Subset(t, c.get("/nodes/pve1/status")["memory"], object{"used": 512.0 * mib})
	require.Equal(t, []any{"lab", "pve1", "pve2"}, c.column("name", "/cluster/status"))
	require.Equal(t, []any{
		"qmstart", "qmclone", "qmtemplate", "qmcreate", "download",
	}, c.column("type", "/cluster/tasks"))
	require.Equal(t, []any{"node", "ubuntu"}, c.column("name", "/nodes/pve1/qemu"))
	require.Empty(t, c.column("name", "/nodes/pve2/qemu"))
	require.Equal(t, "100", c.must("GET /cluster/nextid"))
}

func TestSharedStorage(t *testing.T) {
	c := newTestCluster(t, Config{})
	c.buildTemplate("nfs")
	require.Equal(t, []any{"local", "nfs"}, c.column("storage", "/nodes/pve2/storage", "content=import"))
	require.Equal(t, 1.0, c.get("/nodes/pve2/storage/nfs/status")["shared"])
	require.Equal(t, "/var/lib/vz", c.get("/storage/local")["path"])
	require.Subset(t, c.get("/nodes/pve2/storage/nfs/content/nfs:9000/base-9000-disk-0.qcow2"),
		object{
			"path": "/mnt/pve/nfs/images/9000/base-9000-disk-0.qcow2", "format": "qcow2", "size": float64(imageSize),
		})

	c.refused("can't clone to non-shared storage 'local-lvm'", "POST "+template+"/clone", "newid=101", "target=pve2",
		"full=1", "storage=local-lvm")
	c.must("POST "+template+"/clone", "newid=101", "target=pve2")
	c.must("POST /nodes/pve2/qemu/101/status/start")
	c.must("POST /nodes/pve2/qemu/101/migrate", "target=pve1", "online=1")
	require.Equal(t, "running", c.get(clone + "/status/current")["status"])
}
