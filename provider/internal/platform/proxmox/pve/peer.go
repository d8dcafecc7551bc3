package pve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	sockets "github.com/shirou/gopsutil/v4/net"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

// requireSameUser fails unless a program of this process's user has the TCP connection between two loopback addresses.
func requireSameUser(ctx context.Context, from, to string) error {
	var peer int32
	// The system's list of sockets can skip one while others come and go.
	err := poll.Until(ctx, 10*time.Second, func(ctx context.Context) (err error) {
		peer, err = processOf(ctx, from, to)
		return err
	})
	if err != nil {
		return err
	}
	theirs, theirErr := userOf(ctx, peer)
	ours, ourErr := userOf(ctx, int32(os.Getpid()))
	if err := errors.Join(theirErr, ourErr); err != nil {
		return err
	}
	if theirs != ours {
		return fmt.Errorf("the caller runs as user %s", theirs)
	}
	return nil
}

func processOf(ctx context.Context, from, to string) (int32, error) {
	all, err := sockets.ConnectionsWithContext(ctx, "tcp4")
	if err != nil {
		return 0, err
	}
	address := func(a sockets.Addr) string { return fmt.Sprintf("%s:%d", a.IP, a.Port) }
	for _, socket := range all {
		if socket.Pid != 0 && address(socket.Laddr) == from && address(socket.Raddr) == to {
			return socket.Pid, nil
		}
	}
	return 0, errors.New("the system does not show the caller's process")
}

func userOf(ctx context.Context, pid int32) (string, error) {
	p := process.Process{Pid: pid}
	if runtime.GOOS == "windows" {
		return p.UsernameWithContext(ctx)
	}
	// In a container, a user may have a number and no name.
	ids, err := p.UidsWithContext(ctx)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(ids[0]), nil
}
