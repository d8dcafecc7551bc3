package plugins_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

// sshd is an SSH server on loopback that runs scripts with sh, forwards to loopback and accepts no variables.
type sshd struct {
	connection object
	dials      atomic.Int32
	hangUps    atomic.Int32 // how many more connections to drop at once

	mu      sync.Mutex
	scripts []string
}

func newSSHD(t *testing.T) *sshd {
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	key, err := ssh.NewSignerFromKey(private) // the host's and the user's
	require.NoError(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	require.NoError(t, err)
	public := string(ssh.MarshalAuthorizedKey(key.PublicKey()))

	config := &ssh.ServerConfig{PublicKeyCallback: func(c ssh.ConnMetadata, k ssh.PublicKey) (*ssh.Permissions, error) {
		if c.User() != "root" || string(ssh.MarshalAuthorizedKey(k)) != public {
			return nil, errors.New("denied")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(key)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	d := &sshd{connection: object{
		"host": "127.0.0.1", "port": listener.Addr().(*net.TCPAddr).Port, "hostKey": public,
		"privateKey": string(pem.EncodeToMemory(block)), "dialErrorLimit": 2,
	}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go d.serve(conn, config)
		}
	}()
	return d
}

// ran returns the scripts that were run since it was last called.
func (d *sshd) ran() (scripts []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	scripts, d.scripts = d.scripts, nil
	return scripts
}

func (d *sshd) serve(conn net.Conn, config *ssh.ServerConfig) {
	defer conn.Close()
	d.dials.Add(1)
	if d.hangUps.Add(-1) >= 0 {
		return
	}
	_, offers, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offer := range offers {
		channel, requests, err := offer.Accept()
		switch {
		case err != nil:
		case offer.ChannelType() == "session":
			go d.session(channel, requests)
		default:
			go forward(channel, offer.ExtraData())
		}
	}
}

func (d *sshd) session(channel ssh.Channel, requests <-chan *ssh.Request) {
	defer channel.Close()
	for req := range requests {
		var payload struct{ Script string }
		isExec := req.Type == "exec" && ssh.Unmarshal(req.Payload, &payload) == nil
		_ = req.Reply(isExec, nil)
		if !isExec {
			continue
		}
		d.mu.Lock()
		d.scripts = append(d.scripts, payload.Script)
		d.mu.Unlock()

		cmd := exec.Command("sh", "-c", payload.Script)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = channel, channel, channel.Stderr()
		_ = cmd.Run()
		_, _ = channel.SendRequest("exit-status", false, []byte{0, 0, 0, byte(cmd.ProcessState.ExitCode())})
		return
	}
}

func forward(channel ssh.Channel, request []byte) {
	defer channel.Close()
	var target struct {
		Host   string
		Port   uint32
		Origin []byte `ssh:"rest"`
	}
	if ssh.Unmarshal(request, &target) != nil {
		return
	}
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", target.Port))
	if err != nil {
		return
	}
	defer conn.Close()
	go func() { _, _ = io.Copy(conn, channel) }()
	_, _ = io.Copy(channel, conn)
}
