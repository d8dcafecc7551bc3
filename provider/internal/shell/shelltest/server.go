package shelltest

import (
	"crypto/rand"
	"errors"
	"net"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/shell"
)

// Password is root's.
const Password = "open sesame"

func (m *Machine) serve() {
	key := shell.DeriveKey(rand.Text())
	signer, err := ssh.ParsePrivateKey([]byte(key))
	require.NoError(m.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _ = listener.Close() })
	m.Login = shell.Host{
		Name: "node", Address: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, HostKey: shell.PublicKey(key),
		User: "root", PrivateKey: shell.DeriveKey(rand.Text()),
	}
	authorized := shell.PublicKey(m.Login.PrivateKey) + "\n"
	admit := func(right bool) (*ssh.Permissions, error) {
		if !right {
			return nil, errors.New("refused")
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			return admit(string(ssh.MarshalAuthorizedKey(key)) == authorized)
		},
		PasswordCallback: func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			m.Passwords.Add(1)
			return admit(string(password) == Password)
		},
	}
	config.AddHostKey(signer)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go m.converse(connection, config)
		}
	}()
}

func (m *Machine) converse(connection net.Conn, config *ssh.ServerConfig) {
	defer connection.Close()
	_, channels, requests, err := ssh.NewServerConn(connection, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for opened := range channels {
		channel, requests, err := opened.Accept()
		if err != nil {
			return
		}
		var asked struct{ Command string }
		if request := <-requests; request != nil && ssh.Unmarshal(request.Payload, &asked) == nil && request.Reply(true, nil) == nil {
			status := m.run(asked.Command, channel, channel, channel.Stderr())
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status)}))
		}
		_ = channel.Close()
	}
}
