package pve

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLogin(t *testing.T) {
	c := newTestCluster(t, Config{})
	token := c.pveum("pveum user token add root@pam second --privsep 0 --output-format json")
	c.useToken(token + "0")
	c.refused("401 Authentication failed!", "GET /version")
	c.useToken(token)
	c.refused("only root can set 'args' config", "POST /nodes/pve1/qemu", "vmid=100", "args=-S")
	c.pveum("pveum user token remove root@pam second")
	c.refused("401 Authentication failed!", "GET /version")

	c.header = http.Header{}
	c.refused("401 No ticket", "GET /version")
	c.refused("401 authentication failure", "POST /access/ticket", "username=root@pam", "password=wrong")
	login := c.must("POST /access/ticket", "username=root@pam", "password="+testPassword).(object)
	c.header.Set("Cookie", "PVEAuthCookie="+url.QueryEscape(login["ticket"].(string)))
	c.get("/version")
	c.refused("401 Permission denied - invalid csrf token", "POST /nodes/pve1/qemu", "vmid=100")
	c.header.Set("CSRFPreventionToken", login["CSRFPreventionToken"].(string))
	c.must("POST /nodes/pve1/qemu", "vmid=100", "args=-S")
}

func TestPrivilegesDifferByVersion(t *testing.T) {
	for version, privilege := range map[Version]string{V8: "VM.GuestAgent.FileRead", V9: "VM.Monitor"} {
		_, err := newTestCluster(t, Config{Version: version}).Pveum("role", "add", "Agent", "--privs", privilege)
		require.ErrorContains(t, err, "invalid privilege '"+privilege+"'")
	}
}

func TestPrivilegesCheckedByHandlers(t *testing.T) {
	c := withClone(t, Config{})
	c.useToken(c.pveum(`
		pveum user add bob@pve
		pveum role add Options --privs "VM.Audit VM.Clone VM.Allocate ` +
		`VM.Config.Options VM.Config.Network VM.Config.Disk"
		pveum acl modify /vms --users bob@pve --roles Options
		pveum acl modify /storage/local --users bob@pve --roles PVEDatastoreUser
		pveum user token add bob@pve all --privsep 0`))
	for want, request := range map[string][]string{
		"(/vms/101, VM.Config.CPU)":       {"PUT " + clone + "/config", "cores=2"},
		"(/vms/101, VM.Config.Cloudinit)": {"PUT " + clone + "/config", "delete=ide2"},
		"(/vms/101, VM.Config.CDROM)":     {"PUT " + clone + "/config", "ide3=none,media=cdrom"},
		"(/, Sys.Console)":                {"PUT " + clone + "/config", "ide3=cdrom,media=cdrom"},
		"(/, Sys.Modify)":                 {"PUT " + clone + "/config", "startup=order=1"},
		"(/sdn/zones/localnetwork/vmbr1/7, SDN.Use)": {
			"PUT " + clone + "/config", "net1=virtio,bridge=vmbr1,tag=7",
		},
		"(/sdn/zones/localnetwork/vmbr0, SDN.Use)":      {"POST " + template + "/clone", "newid=102"},
		"(/storage/nfs, Datastore.AllocateSpace)":       {"POST /nodes/pve1/qemu", "vmid=102", "scsi0=nfs:8"},
		"(/storage/local-lvm, Datastore.AllocateSpace)": {"PUT " + clone + "/resize", "disk=scsi0", "size=9G"},
		"(/storage/local, Datastore.Allocate)": {
			"DELETE /nodes/pve1/storage/local/content/import/noble.qcow2",
		},
		"(/vms/101, VM.GuestAgent.FileRead|VM.GuestAgent.U": {
			"GET " + clone + "/agent/file-read", "file=/etc/hostname",
		},
		"(pool 'none' does not exist)": {"POST /nodes/pve1/qemu", "vmid=102", "pool=none"},
	} {
		c.refused("Permission check failed "+want, request[0], request[1:]...)
	}
	c.must("PUT "+clone+"/config", "tags=mine", "ciuser=bob")
	require.Equal(t, []any{"local"}, c.column("storage", "/nodes/pve1/storage"))
	require.Equal(t, []any{"eno1"}, c.column("iface", "/nodes/pve1/network"))
	require.Equal(t, []any{"bob@pve"}, c.column("user", "/nodes/pve1/tasks"))
}

func TestGrants(t *testing.T) {
	c := withClone(t, Config{})
	visible := func() []any { return c.column("vmid", "/cluster/resources", "type=vm") }
	c.useToken(c.pveum("pveum user add bob@pve\npveum user token add bob@pve separate"))
	c.pveum("pveum acl modify / --tokens bob@pve!separate --roles PVEAuditor")
	require.Empty(t, visible(), "a token has no more than its user")

	c.pveum("pveum acl modify /vms --users bob@pve --roles PVEVMAdmin --propagate 0")
	require.Empty(t, visible())
	c.pveum("pveum acl modify /vms --users bob@pve --roles PVEVMAdmin")
	require.Equal(t, []any{101.0, 9000.0}, visible())
	require.Equal(t, object{"/vms/7": object{"VM.Audit": 1.0, "VM.GuestAgent.Audit": 1.0}},
		c.get("/access/permissions", "path=/vms/7"))

	c.pveum("pveum acl modify /vms/101 --users bob@pve --roles PVESDNUser")
	require.Equal(t, []any{9000.0}, visible(), "deeper roles replace inherited ones")

	c.pveum("pveum pool add team\npveum acl modify /pool/team --users bob@pve --roles PVEAuditor")
	_, err := c.Do("PUT", "/pools/team", Params{"vms": "101"})
	require.NoError(t, err)
	require.Equal(t, []any{101.0, 9000.0}, visible(), "a pool's roles reach its members")
}

func TestPools(t *testing.T) {
	c := withClone(t, Config{})
	c.pveum("pveum pool add a\npveum pool add b")
	c.must("POST "+template+"/clone", "newid=102", "pool=a")
	c.must("PUT /pools/a", "vms=101")
	c.refused("belongs already to pool 'a' and 'allow-move' is not set", "PUT /pools", "poolid=b", "vms=101")
	c.must("PUT /pools", "poolid=b", "vms=101", "allow-move=1")
	require.Equal(t, []any{"b", "a", nil}, c.column("pool", "/cluster/resources", "type=vm"))
	require.Equal(t, []any{c.get("/pools/a")}, c.must("GET /pools", "poolid=a"))

	c.refused("pool 'a' is not empty (contains VM 102)", "DELETE /pools/a")
	c.must("DELETE /nodes/pve1/qemu/102")
	c.must("DELETE /pools/a")
	require.Equal(t, []any{"b"}, c.column("poolid", "/pools"))
}
