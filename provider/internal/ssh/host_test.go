package ssh

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneLoginServesManyScripts(t *testing.T) {
	t.Parallel()
	host, guest, bastion := newGuest(t)
	session := open(t, host)
	for _, word := range []string{"one", "two"} {
		output, err := session.Try(t.Context(), `echo "${in[word]}"`, Values{"word": word})
		require.NoError(t, err)
		assert.Equal(t, word, output)
	}
	assert.Equal(t, []string{"login ubuntu", marked, marked}, guest.requests(), "no value is on a command line")
	assert.Equal(t, []string{"login jump", "tunnel to guest.invalid:22"}, bastion.requests())
}

func TestABastionTakesAKey(t *testing.T) {
	t.Parallel()
	host, _, _ := newGuest(t)
	host.Bastion.Password, host.Bastion.PrivateKey = "", userKey
	_, err := open(t, host).Try(t.Context(), "true", nil)
	assert.NoError(t, err)
}

func TestNothingIsSentToAnotherHostKey(t *testing.T) {
	t.Parallel()
	other := PublicKey(DeriveKey("other"))
	for name, test := range map[string]struct {
		change         func(*Host)
		says           string
		reachesBastion bool
	}{
		"the guest's": {func(h *Host) { h.HostKey = other }, "host key mismatch", true},
		"the bastion's": {
			func(h *Host) { h.Bastion.HostKey = other },
			"bastion 127.0.0.1: ssh: handshake failed: ssh: host key mismatch", false,
		},
		"none pinned": {func(h *Host) { h.HostKey = "" }, "reading the host key", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, guest, bastion := newGuest(t)
			test.change(&host)
			_, err := open(t, host).Try(t.Context(), "true", nil)
			assert.ErrorContains(t, err, "ssh to node-1 (guest.invalid)")
			assert.ErrorContains(t, err, test.says)
			assert.False(t, Failed(err))
			assert.Empty(t, guest.requests())
			assert.Equal(t, test.reachesBastion, len(bastion.requests()) > 0)
		})
	}
}

func TestScanKeyDoesNotLogIn(t *testing.T) {
	t.Parallel()
	host, guest, _ := newGuest(t)
	host.HostKey = ""
	key, err := host.ScanKey(t.Context())
	require.NoError(t, err)
	assert.Equal(t, guest.hostKey, key)
	assert.Empty(t, guest.requests())
}

func TestRunTriesAgainOnlyWhenTheConnectionBreaks(t *testing.T) {
	t.Parallel()
	host, guest, _ := newGuest(t)
	session := open(t, host)

	guest.dropNext(1)
	_, err := session.Run(t.Context(), time.Hour, `seq 100 >&2; exit 3`, nil)
	assert.True(t, Failed(err))
	assert.Regexp(t, `^76\n(\d+\n){23}100$`, err.Error(), "the last lines")
	assert.Equal(t, []string{"login ubuntu", "login ubuntu", marked}, guest.requests())

	_, err = session.Run(t.Context(), time.Hour, `exit 3`, nil)
	assert.EqualError(t, err, "exit status 3")

	guest.dropNext(reconnects + 1)
	_, err = session.Run(t.Context(), time.Hour, `true`, nil)
	assert.ErrorContains(t, err, "ssh to node-1")
}
