// Package poll waits for conditions. It is the only way that anything here waits.
package poll

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	firstInterval = 100 * time.Millisecond
	lastInterval  = time.Second
)

type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Final marks an error that trying again cannot mend.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return final{err}
}

// Until calls try until it returns nil or a Final error. At the deadline it fails with what try last said.
func Until(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	for interval := firstInterval; ; interval = min(interval*3/2, lastInterval) {
		err := try(limited)
		if stop, isFinal := errors.AsType[final](err); isFinal {
			return stop.error
		}
		if err == nil {
			return nil
		}
		// A try that the deadline cut short says less than the one before it.
		if last == nil || limited.Err() == nil {
			last = err
		}
		select {
		case <-time.After(interval):
		case <-limited.Done():
			if ctx.Err() != nil {
				return fmt.Errorf("interrupted: %w", last)
			}
			return fmt.Errorf("gave up after %s: %w", timeout, last)
		}
	}
}
