package pve

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBodiesAndTheLog(t *testing.T) {
	var log bytes.Buffer
	c := newTestCluster(t, Config{RequestLog: &log})
	_, err := c.Do("POST", "/nodes/pve1/qemu", Params{"vmid": "101"})
	require.NoError(t, err)

	body := `{"onboot": true, "memory": 1048576, "cipassword": "hunter2"}`
	_, err = c.sendRaw("PUT", clone+"/config", "application/json", strings.NewReader(body))
	require.NoError(t, err)
	require.Subset(t, c.get(clone+"/config"), object{"onboot": 1.0, "memory": "1048576", "cipassword": masked})
	first, _, _ := strings.Cut(log.String(), "\n")
	require.JSONEq(t, `{"method": "PUT", "path": "/nodes/pve1/qemu/101/config",
		"params": {"onboot": "1", "memory": "1048576", "cipassword": "**********"}}`, first)
	require.NotContains(t, c.Snapshot(), "hunter2")

	_, err = c.sendRaw("PUT", clone+"/config", "application/json", io.MultiReader(strings.NewReader(body)))
	require.EqualError(t, err, "501 chunked transfer encoding not supported")
	_, err = c.sendRaw("DELETE", clone, "", strings.NewReader("purge=1"))
	require.EqualError(t, err, "501 Unexpected content for method 'DELETE'")
}

const testSchema = `{"POST /nodes/{node}/qemu": {"parameters": {"properties": {
	"node": {"type": "string", "format": "pve-node"},
	"vmid": {"type": "integer", "minimum": 100, "maximum": "200"},
	"onboot": {"type": "boolean", "optional": 1},
	"ostype": {"type": "string", "optional": 1, "enum": ["l26"]},
	"serial[n]": {"type": "string", "optional": 1, "pattern": "(?^:socket)"},
	"net[n]": {"type": "string", "optional": 1, "format": {
		"model": {"default_key": 1, "enum": ["virtio"]},
		"virtio": {"alias": "macaddr", "keyAlias": "model"},
		"macaddr": {"optional": 1, "format": "mac-addr"},
		"firewall": {"optional": 1, "type": "boolean"}
	}}
}}}}`

func TestSchemaViolations(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "pve-9.1.json"), []byte(testSchema), 0o600))
	c := newTestCluster(t, Config{SchemaDir: dir})
	const create = "POST /nodes/pve1/qemu"
	_, err := c.send(create, "vmid=100", "onboot=1", "ostype=l26", "serial0=socket",
		"net31=virtio=BC:24:11:00:00:01,firewall=on,")
	require.NoError(t, err)
	require.Empty(t, c.Violations())

	cases := map[string]string{
		"vmid=201":                 "vmid: value must have a maximum value of 200",
		"onboot=true":              "onboot: type check ('boolean') failed",
		"ostype=dos":               "ostype: value 'dos' does not have a value in the enumeration",
		"serial0=sockets":          "serial0: value does not match the regex pattern",
		"cores=1":                  "cores: property is not defined in schema",
		"net32=virtio":             "net32: property is not defined in schema",
		"net0=virtio=00:11":        "macaddr: invalid format",
		"net0=firewall=1":          "model: property is missing",
		"net0=virtio,model=virtio": "duplicate key",
		"net0=virtio,speed=1":      "speed: property is not defined in schema",
		"node=pve2":                "node: duplicate parameter",
	}
	for param, want := range cases {
		c.refused(want, create, "vmid=101", param)
	}
	c.refused("400 Parameter verification failed. vmid: property is missing", create)
	c.refused("501 Method 'GET /nowhere' not implemented", "GET /nowhere")
	require.Len(t, c.Violations(), len(cases)+2)
}

// Without LAB_API_SCHEMAS, this still shows that no route hides another.
func TestEveryRouteExistsInProxmox(t *testing.T) {
	for _, version := range []Version{V8, V9} {
		schema, err := loadSchema(os.Getenv("LAB_API_SCHEMAS"), version)
		require.NoError(t, err)
		for i, r := range routes {
			_, known := schema[r.pattern]
			require.True(t, known || schema == nil || unlistedRoutes[r.pattern] != nil, "%s has %s", version, r.pattern)
			for _, earlier := range routes[:i] {
				_, hidden := match(earlier.pattern, r.pattern)
				require.False(t, hidden, "%s hides %s", earlier.pattern, r.pattern)
			}
		}
	}
}
