package guest

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

func TestASilentImageIsBootedASecondTime(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	silent := ssh.Host{Address: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port}
	restarted := errors.New("restarted")
	restart := func(context.Context) error { return restarted }
	require.ErrorIs(t, RestartIfSilent(t.Context(), silent, 100*time.Millisecond, restart), restarted)
	require.NoError(t, RestartIfSilent(t.Context(), ssh.Host{Address: "dhcp"}, time.Millisecond, restart))
}
