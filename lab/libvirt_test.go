//go:build soak

package lab

import (
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

func TestLibvirtEmulatesAndAdmitsItsUser(t *testing.T) {
	l := StartTest(t, Options{Bare: true})
	v, err := l.StartLibvirt(t.Context())
	require.NoError(t, err)
	capabilities, err := v.Virsh(t.Context(), "capabilities")
	require.NoError(t, err)
	assert.Contains(t, capabilities, "<domain type='qemu'/>")
	assert.NotContains(t, capabilities, "<domain type='kvm'")

	signer, err := ssh.ParsePrivateKey([]byte(v.SSH.PrivateKey))
	require.NoError(t, err)
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey([]byte(v.SSH.HostKey))
	require.NoError(t, err)
	address := net.JoinHostPort(v.SSH.Host, strconv.Itoa(v.SSH.Port))
	conn, err := l.Dial(t.Context(), "tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	client, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: v.SSH.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.FixedHostKey(hostKey),
	})
	require.NoError(t, err)
	session, err := ssh.NewClient(client, channels, requests).NewSession()
	require.NoError(t, err)
	output, err := session.CombinedOutput("virsh -c " + v.SSH.URI + " vol-create-as default made 1M && curl -fsS " +
		v.ImageURL + " | sha256sum")
	require.NoError(t, err, string(output))
	assert.Contains(t, string(output), v.ImageChecksum)

	volumes, err := v.Virsh(t.Context(), "vol-list", "default")
	require.NoError(t, err)
	assert.Contains(t, volumes, "made")
}
