//go:build linux

package k3s

import (
	"crypto/rand"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	gossh "golang.org/x/crypto/ssh"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/ssh"
)

// fakeTools replace systemd and K3s. The file `fuse` counts the changes that are left until the power is cut.
const fakeTools = `
tick() {
	[[ -e $ROOT/fuse ]] || return 0
	local left=$(($(<"$ROOT/fuse") - 1))
	echo $left >"$ROOT/fuse"
	((left > 0)) || { : >"$ROOT/off"; kill -KILL 0; }
}
mv() { tick; command mv "$@"; }
rm() { tick; command rm "$@"; }
sync() { :; }
journalctl() { :; }
curl() { echo '{"items": []}200'; }
systemctl() {
	case $1 in
	is-active) [[ -e $ROOT/active ]] ;;
	start) tick; : >"$ROOT/active" ;;
	stop) tick; command rm -f "$ROOT/active" ;;
	esac
}
k3s() {
	local server=/var/lib/rancher/k3s/server
	case "$1 $2" in
	'certificate rotate') : >$server/tls/rotated ;;
	'etcd-snapshot save')
		cp $server/db/etcd/member/snap/db $server/db/snapshots/$4-node-1
		echo "Snapshot $4-node-1 saved." ;;
	'server --cluster-reset')
		[[ ! -e $server/tls && ! -e $ROOT/active ]] || return
		mkdir -p $server/{tls,db/etcd/member/{snap,wal}}
		cp "${3#*=}" $server/db/etcd/member/snap/db
		tick
		echo K10::server:new-server >$server/token
		echo K10::node:new-agent >$server/agent-token
		[[ $(<"${3#*=}") == refused ]] || echo 'Managed etcd cluster membership has been reset' ;;
	esac
}
`

const (
	dataPath      = "/var/lib/rancher/k3s/"
	databasePath  = "server/db/etcd/member/snap/db"
	snapshotsPath = dataPath + "server/db/snapshots/"
	joinPath      = "/etc/rancher/k3s/config.yaml.d/proxk3s-join.yaml"
)

// fakeServer runs the real scripts over SSH on loopback, with their paths moved into a temporary folder.
type fakeServer struct {
	Host
	t    *testing.T
	root string
}

// newFakeServer starts a server on which K3s runs, and whose etcd database holds the text "present".
func newFakeServer(t *testing.T, name string) fakeServer {
	key := ssh.DeriveKey(rand.Text())
	signer, err := gossh.ParsePrivateKey([]byte(key))
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	root, err := os.MkdirTemp("", "node") // The path of t.TempDir has characters that a script would have to quote.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(root) })

	port := listener.Addr().(*net.TCPAddr).Port
	login := ssh.Host{Name: name, Address: "127.0.0.1", Port: port, HostKey: ssh.PublicKey(key), User: "root"}
	f := fakeServer{Host{Host: login, Server: true}, t, root}
	config := &gossh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go f.serve(connection, config)
		}
	}()
	for path, content := range map[string]string{
		"/active": "", "/run/booted": "", "/etc/systemd/system/k3s.service": "",
		"/etc/rancher/k3s/config.yaml": "", joinPath: "old join",
		dataPath + databasePath: "present", dataPath + "server/db/etcd/member/wal/0": "",
		dataPath + "server/tls/ca.crt": "old CA",
		dataPath + "server/token":      "K10::server:old\n", dataPath + "agent/client.crt": "old",
		snapshotsPath + "etcd-snapshot-1": "scheduled",
	} {
		f.write(path, content)
	}
	return f
}

func (f fakeServer) serve(connection net.Conn, config *gossh.ServerConfig) {
	defer connection.Close()
	_, channels, requests, err := gossh.NewServerConn(connection, config)
	if err != nil {
		return
	}
	go gossh.DiscardRequests(requests)
	var moves []string
	for _, folder := range []string{
		"/var/lib/", "/run/", "/etc/rancher/", "/etc/systemd/", "/etc/apt/", "/etc/needrestart/",
	} {
		moves = append(moves, folder, f.root+folder)
	}
	for opened := range channels {
		channel, requests, err := opened.Accept()
		if err != nil || f.has("/off") {
			return
		}
		request := <-requests
		var asked struct{ Command string }
		_ = gossh.Unmarshal(request.Payload, &asked)
		_ = request.Reply(true, nil)
		input, _ := io.ReadAll(channel)
		command := exec.Command("bash", "-c", asked.Command)
		command.Stdin = strings.NewReader(strings.NewReplacer(moves...).Replace(fakeTools + string(input)))
		command.Stdout, command.Stderr, command.Dir = channel, channel.Stderr(), f.root
		command.Env, command.SysProcAttr = append(os.Environ(), "ROOT="+f.root), &syscall.SysProcAttr{Setpgid: true}
		_ = command.Run() // The exit status reports a failure.
		if f.has("/off") {
			return
		}
		_, _ = channel.SendRequest("exit-status", false,
			gossh.Marshal(struct{ Status uint32 }{uint32(command.ProcessState.ExitCode())}))
		_ = channel.Close()
	}
}

func (f fakeServer) write(path, content string) {
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.root+path), 0o700))
	require.NoError(f.t, os.WriteFile(f.root+path, []byte(content), 0o600))
}

func (f fakeServer) remove(path string) { require.NoError(f.t, os.RemoveAll(f.root+path)) }

func (f fakeServer) has(path string) bool {
	_, err := os.Lstat(f.root + path)
	return err == nil
}

// read returns "" for a file that is missing.
func (f fakeServer) read(path string) string {
	content, _ := os.ReadFile(f.root + path)
	return string(content)
}

func (f fakeServer) list(folder string) (names []string) {
	entries, _ := os.ReadDir(f.root + folder)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
