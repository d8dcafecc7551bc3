package ssh

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/term"
)

// Dial connects to an address from the guest, through an SSH tunnel.
func (s *Session) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	client, err := s.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("ssh to %s (%s): %w", s.Name, s.Address, err)
	}
	return client.DialContext(ctx, network, address)
}

// Login is a user's own session on a guest.
type Login struct {
	// Command is run by the user's shell. If it is empty, the shell reads commands from Stdin.
	Command        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal is the local terminal. If it is set, the session gets a terminal on the guest too.
	Terminal *os.File
}

// Login runs a session to its end. A command that fails gives an *ssh.ExitError.
func (h Host) Login(ctx context.Context, login Login) error {
	connection := h.Session()
	defer connection.Close()
	client, err := connection.connect(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, connection.Close)
	session, err := client.NewSession()
	if err != nil {
		return err
	}
	session.Stdin, session.Stdout, session.Stderr = login.Stdin, login.Stdout, login.Stderr
	if login.Terminal != nil {
		before, err := term.MakeRaw(int(login.Terminal.Fd()))
		if err != nil {
			return err
		}
		defer term.Restore(int(login.Terminal.Fd()), before) //nolint:errcheck // Nothing else could restore it.
		if err := mirrorTerminal(ctx, session); err != nil {
			return err
		}
	}
	if login.Command != "" {
		return session.Run(login.Command)
	}
	if err := session.Shell(); err != nil {
		return err
	}
	return session.Wait()
}

// mirrorTerminal requests a terminal on the guest, and keeps it the same size as the local one. It polls the size,
// because Windows has no signal for a change.
func mirrorTerminal(ctx context.Context, session *ssh.Session) error {
	size := func() [2]int {
		if width, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil {
			return [2]int{height, width}
		}
		return [2]int{24, 80}
	}
	last := size()
	if err := session.RequestPty(os.Getenv("TERM"), last[0], last[1], nil); err != nil {
		return err
	}
	go func() {
		for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			if now := size(); now != last && session.WindowChange(now[0], now[1]) == nil {
				last = now
			}
		}
	}()
	return nil
}
