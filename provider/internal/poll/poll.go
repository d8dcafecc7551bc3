// Package poll waits for conditions.
package poll

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	shortestPause = 100 * time.Millisecond
	longestPause  = time.Second
)

type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Final marks an error that trying again cannot fix.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return final{err}
}

// Until calls try until it returns nil or a Final error. At the deadline it fails with the last error of try.
func Until(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var last error
	for start := time.Now(); ; {
		err := try(limited)
		if stop, isFinal := errors.AsType[final](err); isFinal {
			return stop.error
		}
		if err == nil {
			return nil
		}
		// If the deadline cut this try short, the error of the try before it is more useful.
		if last == nil || limited.Err() == nil {
			last = err
		}
		select {
		// The pause grows with the time waited. So a short wait ends promptly, and a long wait stays cheap.
		case <-time.After(min(shortestPause+time.Since(start)/20, longestPause)):
		case <-limited.Done():
			if ctx.Err() != nil {
				return fmt.Errorf("interrupted: %w", last)
			}
			return fmt.Errorf("gave up after %s: %w", timeout, last)
		}
	}
}
