package k3s

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// balancer gives an agent one local address for all servers. It stays with one until that one fails.
type balancer struct {
	file string
	// fallback is the configured server, which is tried even when the cluster no longer lists it.
	fallback string

	mu      sync.Mutex
	state   balancerState
	current string
	conns   map[net.Conn]string
}

// balancerState is kept on disk, so that an agent can start when the configured server is gone.
type balancerState struct {
	ServerURL       string
	ServerAddresses []string
}

func newBalancer(serverURL, file string) (*balancer, error) {
	u, err := url.Parse(serverURL)
	if err != nil || u.Scheme != "https" {
		return nil, fmt.Errorf("only https:// URLs are supported, invalid scheme: %s", serverURL)
	}
	address := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443"))
	b := &balancer{file: file, fallback: address, conns: map[net.Conn]string{}}
	// The saved servers are dropped if they came from another URL.
	if data, _ := os.ReadFile(file); json.Unmarshal(data, &b.state) != nil || b.state.ServerURL != serverURL {
		b.state = balancerState{ServerURL: serverURL}
	}
	return b, writeFile(file, toJSON(b.state))
}

func startBalancer(g *group, serverURL, file string) (*balancer, error) {
	b, err := newBalancer(serverURL, file)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", localAPI)
	if err != nil {
		return nil, err
	}
	logf("info", "Running load balancer k3s-agent-load-balancer %s -> %v [default: %s]", localAPI,
		b.state.ServerAddresses, b.fallback)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				g.fail(err)
				return
			}
			go b.forward(conn)
		}
	}()
	return b, nil
}

// candidates lists all servers in turn, beginning with the current one.
func (b *balancer) candidates() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	all := slices.Clone(b.state.ServerAddresses)
	if !slices.Contains(all, b.fallback) {
		all = append(all, b.fallback)
	}
	i := max(0, slices.Index(all, b.current))
	return slices.Concat(all[i:], all[:i])
}

// use makes address the current server and drops the connections to others.
func (b *balancer) use(address string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current = address
	for conn, to := range b.conns {
		if to != address {
			conn.Close()
		}
	}
}

// check switches to the next server if err, the result of a request to the current one, is not nil. It returns err.
func (b *balancer) check(err error) error {
	if all := b.candidates(); err != nil && len(all) > 1 {
		b.use(all[1])
	}
	return err
}

// serverDialer's connections break within seconds when a server loses power, however busy the machine is.
var serverDialer = net.Dialer{
	Timeout:   2 * time.Second,
	KeepAlive: time.Second,
	Control: func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, 4000)
		})
	},
}

func (b *balancer) forward(local net.Conn) {
	defer local.Close()
	for _, address := range b.candidates() {
		remote, err := serverDialer.Dial("tcp", address)
		if err != nil {
			continue
		}
		b.use(address)
		b.mu.Lock()
		b.conns[remote] = address
		b.mu.Unlock()
		go func() {
			_, _ = io.Copy(remote, local)
			remote.Close()
		}()
		_, _ = io.Copy(local, remote)
		b.mu.Lock()
		delete(b.conns, remote)
		b.mu.Unlock()
		return
	}
}

type endpointSlice struct {
	Metadata  metadata
	Endpoints []struct{ Addresses []string }
}

// learn takes the servers from the endpoints of the Service "kubernetes".
func (b *balancer) learn(all []endpointSlice) error {
	var addresses []string
	for _, slice := range all {
		for _, endpoint := range slice.Endpoints {
			if slice.Metadata.Name == "kubernetes" {
				addresses = append(addresses, net.JoinHostPort(endpoint.Addresses[0], "6443"))
			}
		}
	}
	// Only this method changes the state, so it can read it without the lock.
	if len(addresses) == 0 || slices.Equal(addresses, b.state.ServerAddresses) {
		return nil
	}
	b.mu.Lock()
	b.state.ServerAddresses = addresses
	current := b.current
	b.mu.Unlock()
	if !slices.Contains(addresses, current) {
		b.use(addresses[0])
	}
	logf("info", "Updated load balancer k3s-agent-load-balancer server addresses -> %v [default: %s]",
		addresses, b.fallback)
	return writeFile(b.file, toJSON(b.state))
}
