package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Network is a network namespace with no route out. It has no name, so it exists only as long as this process or a
// process inside it does.
type Network struct {
	namespace *os.File
	sockets   []net.PacketConn
}

// Bridge is a network that guests can be plugged into.
type Bridge struct {
	Name string
	// Addresses are the lab's own addresses on the bridge. The DHCP server uses the first.
	Addresses []netip.Prefix
	Pool      Pool
}

// NewNetwork creates a namespace that holds the bridges. It writes to log when a DHCP pool has no address left.
func NewNetwork(log io.Writer, bridges ...Bridge) (*Network, error) {
	n := &Network{}
	err := inNamespace(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		// With forwarding on, packets that cannot be delivered are rejected at once. Otherwise senders would wait.
		for _, setting := range []string{"ipv4/ip_forward", "ipv6/conf/all/forwarding"} {
			if err := os.WriteFile("/proc/sys/net/"+setting, []byte("1"), 0); err != nil {
				return err
			}
		}
		// The lab's own IPv6 addresses must work at once, whatever the host's defaults are.
		for _, setting := range []string{"disable_ipv6", "accept_dad"} {
			if err := os.WriteFile("/proc/sys/net/ipv6/conf/default/"+setting, []byte("0"), 0); err != nil {
				return err
			}
		}
		n.namespace, err = os.Open(threadNamespace)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("making a network namespace: %w", err)
	}
	script := "link set lo up\n"
	for i, bridge := range bridges {
		// Without an address of its own, a bridge changes its MAC as ports come and go.
		script += fmt.Sprintf("link add %s address 02:00:00:00:00:%02x up type bridge\n", bridge.Name, i+1)
		for _, address := range bridge.Addresses {
			script += fmt.Sprintf("address add %s dev %s\n", address, bridge.Name)
		}
	}
	if err := n.ip(script); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	for _, bridge := range bridges {
		if err := inNamespace(n.enter, func() error { return n.startDHCP(bridge, log) }); err != nil {
			return nil, errors.Join(fmt.Errorf("serving DHCP on %s: %w", bridge.Name, err), n.Close())
		}
	}
	return n, nil
}

// startDHCP must be called inside the namespace.
func (n *Network) startDHCP(bridge Bridge, log io.Writer) error {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		var bindErr error
		err := socket.Control(func(fd uintptr) {
			// libvirt's dnsmasq takes the same port, on its own bridge.
			bindErr = errors.Join(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
				unix.BindToDevice(int(fd), bridge.Name))
		})
		return errors.Join(err, bindErr)
	}}
	socket, err := config.ListenPacket(context.Background(), "udp4", ":67")
	if err != nil {
		return err
	}
	l := &leases{Pool: bridge.Pool, server: bridge.Addresses[0], log: log, holders: map[netip.Addr]string{}}
	n.sockets = append(n.sockets, socket)
	go l.serve(socket)
	return nil
}

// Close releases the namespace and stops the DHCP servers.
func (n *Network) Close() error {
	errs := []error{n.namespace.Close()}
	for _, socket := range n.sockets {
		errs = append(errs, socket.Close())
	}
	return errors.Join(errs...)
}

func (n *Network) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	namespace := fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), n.namespace.Fd())
	return exec.CommandContext(ctx, "nsenter", append([]string{namespace, "--", name}, args...)...)
}

// Listen listens on a TCP address of the network.
func (n *Network) Listen(address string) (listener net.Listener, err error) {
	err = inNamespace(n.enter, func() error {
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
	err = inNamespace(n.enter, func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// ip runs ip(8) in the namespace, once for each line of the script.
func (n *Network) ip(script string) error {
	cmd := n.command(context.Background(), "ip", "-force", "-batch", "-")
	cmd.Stdin = strings.NewReader(script)
	_, err := output(cmd)
	return err
}

func (n *Network) enter() error { return unix.Setns(int(n.namespace.Fd()), unix.CLONE_NEWNET) }

const threadNamespace = "/proc/thread-self/ns/net"

// inNamespace calls work on a thread that enter has moved to another network namespace. Sockets stay in the namespace
// that they were created in.
func inNamespace(enter, work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(threadNamespace)
		if err != nil {
			done <- err
			return
		}
		defer home.Close()
		err = enter()
		if err == nil {
			err = work()
		}
		// If the thread cannot return to its own namespace, it stays locked, so that it ends with this goroutine.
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
