package ssh

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

//go:embed booted.sh
var bootedScript Script

// Apt defines the shell functions `apt` and `run_script`. Put it in front of a script that uses them.
//
//go:embed apt.sh
var Apt Script

// Booted fails until cloud-init has finished. It returns an ID that differs on each boot.
func (s *Session) Booted(ctx context.Context) (string, error) { return s.Try(ctx, bootedScript, nil) }

// Reboot reboots the guest, and waits until it is back.
func (s *Session) Reboot(ctx context.Context, timeout time.Duration) error {
	before, err := s.Run(ctx, timeout, bootedScript, nil)
	if err != nil {
		return err
	}
	return poll.Until(ctx, timeout, func(ctx context.Context) error {
		// A guest that goes down without closing the connection would block one try until the deadline.
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		now, err := s.Booted(ctx)
		if err == nil && now == before {
			_, _ = s.Try(ctx, "systemctl reboot", nil) // The reboot may close the connection.
			return errors.New("it has not gone down yet")
		}
		return err
	})
}
