package initialize

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/config"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/platform/proxmox/pve"
	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// scriptedUser gives the answers for each flag in order, and then takes the default.
type scriptedUser struct {
	strings.Builder
	answers map[string][]string
}

func (s *scriptedUser) Ask(_, flag, defaultValue string) (string, error) {
	if left := s.answers[flag]; len(left) > 0 {
		s.answers[flag] = left[1:]
		return left[0], nil
	}
	if defaultValue == "" {
		return "", errors.New("give --" + flag)
	}
	return defaultValue, nil
}

func (s *scriptedUser) AskSecret(question, flag string) (string, error) {
	return s.Ask(question, flag, "")
}

func (s *scriptedUser) Retry(err error) bool {
	fmt.Fprintln(s, err)
	return true
}

// fakeHost serves one Proxmox VE 8 host, whose certificate no Proxmox CA signed. It counts the requests that have
// credentials.
func fakeHost(t *testing.T) (endpoint string, logins *atomic.Int32) {
	logins = new(atomic.Int32)
	replies := map[string]string{
		"/version": `{"release": "8.4"}`,
		"/cluster/resources": `[{"type": "node", "node": "pve", "status": "online"},
			{"type": "qemu", "vmid": 103, "node": "pve"},
			{"type": "lxc", "vmid": 200, "node": "pve", "maxcpu": 0.5, "name": 7},
			{"type": "storage", "node": "pve", "storage": "tank", "content": "images"}]`,
		"/nodes/pve/storage": `[{"storage": "tank", "content": "images"},
			{"storage": "local", "content": "iso"}]`,
		"/nodes/pve/network":                 `[{"iface": "vmbr0", "cidr": "192.0.2.5/24", "gateway": "192.0.2.1"}]`,
		"/nodes/localhost/certificates/info": `[]`,
		"/access/permissions":                `{}`,
		"/nodes/pve/qemu/103/config":         `{"net0": "virtio,bridge=vmbr0", "ipconfig0": "ip=192.0.2.90/24"}`,
		"/cluster/nextid":                    `"1"`,
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			logins.Add(1)
		}
		switch {
		case r.URL.Path == "/":
			_, _ = io.WriteString(w, `<script src="/pve2/js/pvemanagerlib.js?ver=8.4.1">`)
		case r.URL.Query().Get("vmid") == "9000": // A VM that the token may not audit.
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, `{"errors": {"vmid": "VM 9000 already exists"}}`)
		default:
			_ = json.NewEncoder(w).Encode(map[string]json.RawMessage{
				"data": []byte(replies[strings.TrimPrefix(r.URL.Path, "/api2/json")]),
			})
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, logins
}

func onlyPrinter(_ context.Context, host ssh.Host) bool { return host.Address == "192.0.2.105" }

func TestNoCredentialsGoToACertificateThatWasNotAccepted(t *testing.T) {
	endpoint, logins := fakeHost(t)
	for cause, c := range map[string]struct {
		Choices
		answer []string
	}{
		"give --fingerprint":        {},
		"was not accepted":          {answer: []string{"no"}},
		"shows another certificate": {Choices: Choices{Fingerprint: "AB:CD"}},
		"--ca-cert":                 {Choices: Choices{CACert: "not the CA"}},
	} {
		c.Endpoint, c.Token = endpoint, "a@pve!b=c"
		_, err := Interview(t.Context(), "home", c.Choices, &scriptedUser{
			answers: map[string][]string{"fingerprint": c.answer},
		}, onlyPrinter)
		require.ErrorContains(t, err, cause)
		require.Zero(t, logins.Load())
	}
}

func TestAnInterviewGivesAValidStack(t *testing.T) {
	endpoint, logins := fakeHost(t)
	user := &scriptedUser{answers: map[string][]string{
		"endpoint": {strings.TrimPrefix(endpoint, "https://")}, "fingerprint": {"yes"}, "token-file": {"s3cret"},
		"datastore": {"tnak", "tank"},
		"addresses": {
			"192.0.2.2-30", "192.0.2.50-52", "192.0.2.250-255", "192.0.2.100-120", "192.0.2.80-99",
			"192.0.2.49 - 192.0.2.79",
		},
	}}
	draft, err := Interview(t.Context(), "My_Lab", Choices{Version: "1.36.4", Memory: "8G"}, user, onlyPrinter)
	require.NoError(t, err)
	require.NotZero(t, logins.Load())

	for _, message := range []string{
		"VM.Monitor", "Only this exact certificate", `did you mean "tank"`, "192.0.2.5 is host pve",
		"need 7", "is not a range", "192.0.2.105 is in use by a machine that answers", "192.0.2.90 is in use by VM 103",
	} {
		require.Contains(t, user.String(), message)
	}
	require.NotContains(t, user.String()+string(draft.File), "s3cret")
	require.NotContains(t, user.String(), "GuestAgent")
	require.Equal(t, spec.Secret(pve.TokenID+"=s3cret"), draft.Stack.Proxmox.APIToken)
	require.Equal(t, "192.0.2.50", draft.Stack.Cluster.API.VIP)
	require.Equal(t, 9001, draft.Stack.Templates["ubuntu"].VMID)
	var nodes []string
	for _, n := range config.Nodes(draft.Stack) {
		nodes = append(nodes, fmt.Sprint(n.Name, " ", n.Address, " ", n.VMID, n.Memory))
	}
	require.Equal(t, []string{
		"my-lab-server-1 192.0.2.51 111 8192", "my-lab-server-2 192.0.2.52 112 8192",
		"my-lab-server-3 192.0.2.53 113 8192",
		"my-lab-worker-1 192.0.2.61 121 8192", "my-lab-worker-2 192.0.2.62 122 8192",
	}, nodes)
}

func TestATightRangeIsUsedToItsEnd(t *testing.T) {
	i := &interview{network: netip.MustParsePrefix("192.0.2.0/24")}
	free, err := i.freeAddresses("192.0.2.10-16")
	require.NoError(t, err)
	require.Equal(t, "192.0.2.15", layOut(free, 3, 2, true).Pools[1].FirstAddress)
}
