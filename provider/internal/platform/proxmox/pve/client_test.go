package pve

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

func TestALoginThatFailsSaysWhatToDo(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		release string
		change  func(*spec.Proxmox)
		says    string
	}{
		"no endpoint":   {"9.1", func(l *spec.Proxmox) { l.Endpoints = nil }, "proxmox.endpoints: is required"},
		"no token":      {"9.1", func(l *spec.Proxmox) { l.APIToken = "" }, "proxmox.apiToken: is required"},
		"a wrong token": {"9.1", func(l *spec.Proxmox) { l.APIToken += "x" }, "check proxmox.apiToken"},
		"an unknown CA": {"9.1", func(l *spec.Proxmox) { l.CACert = "" }, "pve-root-ca.pem in proxmox.caCert"},
		"too old":       {"8.3", func(*spec.Proxmox) {}, "8.4 or later: it is 8.3; upgrade it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			login := newFake(t, map[string][]any{"GET /version": {object{"release": test.release}}}).login()
			test.change(&login)
			_, err := NewClient(login).Endpoint(t.Context())
			require.ErrorContains(t, err, test.says)
			assert.NotContains(t, err.Error(), "s3cret")
		})
	}
}

func TestTheNextEndpointTakesOver(t *testing.T) {
	t.Parallel()
	hosts := func(name string) map[string][]any {
		return map[string][]any{
			"GET /cluster/resources": {[]object{{"type": "node", "node": name, "status": "online"}}},
		}
	}
	first, second := newFake(t, hosts("pve1")), newFake(t, hosts("pve2"))
	login := first.login()
	login.Endpoints = append(login.Endpoints, second.URL)
	client := NewClient(login)
	for _, answering := range []string{"pve1", "pve2"} {
		inventory, err := client.Inventory(t.Context())
		require.NoError(t, err)
		assert.Equal(t, map[string]bool{answering: true}, inventory.Online)
		first.Close()
	}
}

func TestTasks(t *testing.T) {
	t.Parallel()
	const task = "UPID:pve2:1:2:3:qmstart:101:me@pve:"
	ended := func(status string) object { return object{"status": "stopped", "exitstatus": status} }
	for name, test := range map[string]struct {
		states []any
		tries  int
		says   string
	}{
		"awaited":  {states: []any{object{"status": "running"}, ended("OK")}, tries: 1},
		"warnings": {states: []any{ended("WARNINGS: 1")}, tries: 1},
		"a lock timeout": {
			states: []any{ended("can't lock file '/var/lock/x' - got timeout"), ended("OK")}, tries: 2,
		},
		"a cluster lock timeout": {
			states: []any{ended("cfs-lock 'storage-nfs' error: got lock request timeout"), ended("OK")}, tries: 2,
		},
		"a failure, with its log": {
			states: []any{object{"status": "running"}, ended("powerdown failed - got timeout")}, tries: 1,
			says: "POST /start: powerdown failed - got timeout\n  the reason",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFake(t, map[string][]any{
				"POST /start": {task},
				"GET /nodes/pve2/tasks/" + task + "/status": test.states,
				"GET /nodes/pve2/tasks/" + task + "/log": {
					[]object{{"t": "the reason"}, {"t": "TASK ERROR: powerdown failed - got timeout"}},
				},
			})
			if err := NewClient(f.login()).do(t.Context(), http.MethodPost, "/start", nil); test.says == "" {
				assert.NoError(t, err)
			} else {
				assert.EqualError(t, err, test.says)
			}
			assert.Len(t, f.changed(), test.tries)
		})
	}
}
