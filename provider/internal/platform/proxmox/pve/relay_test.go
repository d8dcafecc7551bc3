package pve

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
	"github.com/proxk3s/pulumi-proxk3s/provider/spec"
)

// newRelay is a relay on a port that was free just now.
func newRelay(t *testing.T) Relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return NewRelay("secret", spec.Proxmox{RelayPort: listener.Addr().(*net.TCPAddr).Port})
}

// post asks as the ProxmoxVE provider would, and gives the status line and the body.
func post(login spec.Proxmox, path string) (string, error) {
	request, err := http.NewRequest(http.MethodPost, login.Endpoints[0]+"/api2/json"+path,
		strings.NewReader("newid=101"))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "PVEAPIToken="+string(login.APIToken))
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{InsecureSkipVerify: login.Insecure}, DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(response.Status + " " + string(body)), err
}

func TestRelay(t *testing.T) {
	t.Parallel()
	const done = `200 OK {"data":"done"}`
	for name, test := range map[string]struct {
		login   func(*spec.Proxmox)
		key     spec.Secret
		reply   any
		want    string
		arrives bool
	}{
		"with a token": {reply: "done", want: done, arrives: true},
		"with a password": {
			login: func(l *spec.Proxmox) { l.APIToken, l.Username, l.Password = "", "me@pam", "pw" },
			reply: "done", want: done, arrives: true,
		},
		"the reason of a refusal": {
			reply: refusal{status: 500, reason: "VM is locked (clone)"},
			want:  "500 VM is locked (clone)", arrives: true,
		},
		"a wrong key":              {key: "relay@proxk3s!relay=0", want: "401 Unauthorized wrong relay key"},
		"the real token is no key": {key: testToken, want: "401 Unauthorized wrong relay key"},
		"a CA that is not trusted": {
			login: func(l *spec.Proxmox) { l.CACert = "" }, want: "certificate signed by unknown authority",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, relay := newFake(t, map[string][]any{"POST /clone": {test.reply}}), newRelay(t)
			login, caller := f.login(), relay.Login()
			if test.login != nil {
				test.login(&login)
			}
			if test.key != "" {
				caller.APIToken = test.key
			}
			require.NoError(t, relay.Serve(t.Context(), NewClient(login)))
			answer, err := post(caller, "/clone")
			require.NoError(t, err)
			assert.Contains(t, answer, test.want)
			if test.arrives {
				assert.Equal(t, []string{"POST /clone newid=101"}, f.changed())
			} else {
				assert.Empty(t, f.changed())
			}
		})
	}
}

func TestAnotherUserGetsNothingWithTheRelaysKey(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("setpriv"); err != nil || os.Geteuid() != 0 {
		t.Skip("it needs root on Linux, to act as another user")
	}
	f, relay := newFake(t, map[string][]any{"POST /clone": {"done"}}), newRelay(t)
	require.NoError(t, relay.Serve(t.Context(), NewClient(f.login())))
	postAs := func(user string) string {
		output, err := exec.Command("setpriv", "--reuid", user, "curl", "--disable", "--silent", "--include", "--insecure",
			"--noproxy", "*", "--header", "Authorization: PVEAPIToken="+string(relay.Login().APIToken),
			"--data", "newid=101", "https://"+relay.address()+"/api2/json/clone").CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	assert.Contains(t, postAs("65534"), "the caller runs as user 65534")
	assert.Empty(t, f.changed())
	assert.Contains(t, postAs("0"), "done")
}

func TestARelaySharesItsPortOnlyWithTheSameStack(t *testing.T) {
	t.Parallel()
	client := func(reply string) *Client {
		return NewClient(newFake(t, map[string][]any{"POST /who": {reply}}).login())
	}
	relay := newRelay(t)
	first, endFirst := context.WithCancel(t.Context())
	defer endFirst()
	require.NoError(t, relay.Serve(first, client("first")))
	require.NoError(t, relay.Serve(t.Context(), client("twin")))
	assert.ErrorContains(t, Relay{Port: relay.Port, Key: "another"}.Serve(t.Context(), client("stranger")),
		"set proxmox.relayPort")

	endFirst()
	assert.NoError(t, poll.Until(t.Context(), time.Minute, func(context.Context) error {
		if answer, _ := post(relay.Login(), "/who"); !strings.Contains(answer, "twin") {
			return io.ErrNoProgress
		}
		return nil
	}), "the second run takes the port over")
}

func TestARelayFollowsFromItsSecretAndLogin(t *testing.T) {
	t.Parallel()
	login := spec.Proxmox{APIToken: "a@pve!b=1"}
	relay := NewRelay("secret", login)
	assert.Equal(t, relay, NewRelay("secret", login))
	assert.True(t, 20000 <= relay.Port && relay.Port < 32000, relay.Port)
	assert.NotEqual(t, relay.Key, NewRelay("another", login).Key)
	assert.NotEqual(t, relay.Key, NewRelay("secret", spec.Proxmox{APIToken: "a@pve!b=2"}).Key)
}
