package poll_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/proxk3s/pulumi-proxk3s/provider/internal/poll"
)

func TestUntil(t *testing.T) {
	t.Parallel()
	notYet, hopeless := errors.New("not yet"), errors.New("hopeless")
	// after returns a function that fails twice, and from then on calls then.
	after := func(then func(context.Context) error) func(context.Context) error {
		tries := 0
		return func(ctx context.Context) error {
			tries++
			if tries <= 2 {
				return notYet
			}
			return then(ctx)
		}
	}
	hang := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	for name, test := range map[string]struct {
		try         func(context.Context) error
		interruptAt time.Duration
		want        string
	}{
		"success": {try: after(func(context.Context) error { return nil }), want: "<nil>"},
		"a final nil": {
			try: after(func(context.Context) error { return poll.Final(nil) }), want: "<nil>",
		},
		"a final error": {
			try: after(func(context.Context) error { return poll.Final(hopeless) }), want: "hopeless",
		},
		"the deadline": {
			try: after(func(context.Context) error { return hopeless }), want: "gave up after 1m0s: hopeless",
		},
		"a try cut short says less":      {try: after(hang), want: "gave up after 1m0s: not yet"},
		"a first try that never returns": {try: hang, want: "gave up after 1m0s: context deadline exceeded"},
		"an interruption": {
			try: after(hang), interruptAt: 10 * time.Second, want: "interrupted: not yet",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if test.interruptAt > 0 {
					time.AfterFunc(test.interruptAt, cancel)
				}
				assert.Equal(t, test.want, fmt.Sprint(poll.Until(ctx, time.Minute, test.try)))
			})
		})
	}
}

func TestAFinalErrorEndsOnlyItsOwnWait(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		refused := errors.New("refused")
		err := poll.Until(t.Context(), time.Minute, func(ctx context.Context) error {
			return poll.Until(ctx, time.Second, func(context.Context) error { return poll.Final(refused) })
		})
		assert.EqualError(t, err, "gave up after 1m0s: refused")
		assert.ErrorIs(t, err, refused)
	})
}
