package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Network is a network namespace with no route out. It has no name: it lasts only as long as this
// process, or something that runs in it.
type Network struct {
	namespace *os.File
}

// NewNetwork makes a namespace that holds one bridge with the given addresses.
func NewNetwork(bridge string, addresses ...netip.Prefix) (*Network, error) {
	n := &Network{}
	err := visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		// A router refuses at once what it cannot deliver, where a mere host would leave senders waiting.
		if err := os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0); err != nil {
			return err
		}
		n.namespace, err = os.Open(threadNamespace)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("making a network namespace: %w", err)
	}
	// Without an address of its own, a bridge changes its MAC as ports come and go.
	script := fmt.Sprintf("link set lo up\nlink add %s address 02:00:00:00:00:01 up type bridge\n", bridge)
	for _, address := range addresses {
		script += fmt.Sprintf("address add %s dev %s\n", address, bridge)
	}
	if err := n.ip(script); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Close lets go of the namespace.
func (n *Network) Close() error { return n.namespace.Close() }

func (n *Network) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	namespace := fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), n.namespace.Fd())
	return exec.CommandContext(ctx, "nsenter", append([]string{namespace, "--", name}, args...)...)
}

// Listen listens on a TCP address of the network.
func (n *Network) Listen(address string) (listener net.Listener, err error) {
	err = visit(n.enter, func() error {
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener, err
}

// Dial connects from inside the network. The address must be numeric, since a name would be looked
// up outside.
func (n *Network) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("the lab has no DNS, so %q must be an IP address and port: %w", address, err)
	}
	err = visit(n.enter, func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// ip runs lines of arguments for ip(8).
func (n *Network) ip(script string) error {
	cmd := n.command(context.Background(), "ip", "-force", "-batch", "-")
	cmd.Stdin = strings.NewReader(script)
	_, err := output(cmd)
	return err
}

func (n *Network) enter() error { return unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET) }

const threadNamespace = "/proc/thread-self/ns/net"

// visit calls work on a thread that enter has moved to another network namespace. Sockets stay in
// the namespace that they were made in.
func visit(enter, work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(threadNamespace)
		if err != nil {
			done <- err
			return
		}
		defer home.Close()
		if err = enter(); err == nil {
			err = work()
		}
		// A thread that cannot return stays locked, and so ends with this goroutine.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// output runs a command and returns what it printed. Its error holds the command's own message.
func output(cmd *exec.Cmd) ([]byte, error) {
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%w: %s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	return out, err
}
