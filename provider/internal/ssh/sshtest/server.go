package sshtest

import (
	"crypto/rand"
	"errors"
	"net"

	"github.com/stretchr/testify/require"
	gossh "golang.org/x/crypto/ssh"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// Password is the password of root.
const Password = "open sesame"

func (m *Machine) serve() {
	key := ssh.DeriveKey(rand.Text())
	signer, err := gossh.ParsePrivateKey([]byte(key))
	require.NoError(m.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(m.t, err)
	m.t.Cleanup(func() { _ = listener.Close() })
	m.Login = ssh.Host{
		Name: "node", Address: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, HostKey: ssh.PublicKey(key),
		User: "root", PrivateKey: ssh.DeriveKey(rand.Text()),
	}
	authorized := ssh.PublicKey(m.Login.PrivateKey) + "\n"
	admit := func(right bool) (*gossh.Permissions, error) {
		if !right {
			return nil, errors.New("refused")
		}
		return &gossh.Permissions{}, nil
	}
	config := &gossh.ServerConfig{
		PublicKeyCallback: func(_ gossh.ConnMetadata, key gossh.PublicKey) (*gossh.Permissions, error) {
			return admit(string(gossh.MarshalAuthorizedKey(key)) == authorized)
		},
		PasswordCallback: func(_ gossh.ConnMetadata, password []byte) (*gossh.Permissions, error) {
			m.Passwords.Add(1)
			return admit(string(password) == Password)
		},
	}
	config.AddHostKey(signer)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go m.serveConnection(connection, config)
		}
	}()
}

func (m *Machine) serveConnection(connection net.Conn, config *gossh.ServerConfig) {
	defer connection.Close()
	_, channels, requests, err := gossh.NewServerConn(connection, config)
	if err != nil {
		return
	}
	go gossh.DiscardRequests(requests)
	for opened := range channels {
		channel, requests, err := opened.Accept()
		if err != nil {
			return
		}
		var asked struct{ Command string }
		if request := <-requests; request != nil && gossh.Unmarshal(request.Payload, &asked) == nil &&
			request.Reply(true, nil) == nil {
			status := m.run(asked.Command, channel, channel, channel.Stderr())
			_, _ = channel.SendRequest("exit-status", false, gossh.Marshal(struct{ Status uint32 }{uint32(status)}))
		}
		_ = channel.Close()
	}
}
