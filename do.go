package interlock

import (
	"context"
	"errors"
	"slices"
)

// Do runs fn while holding key, and releases it once fn has returned or
// panicked. fn's context ends with ctx or with the lease.
//
// Do returns fn's error, joined with ErrLost if the lease was lost before fn
// returned. A release that merely fails is logged and not returned: the work
// was done under the lock.
func Do(ctx context.Context, l Locker, key string, fn func(context.Context, Lease) error, opts ...LockOption) error {
	lease, err := l.Lock(ctx, key, withScope(opts)...)
	if err != nil {
		return err
	}
	return runHeld(ctx, lease, func(ctx context.Context) error { return fn(ctx, lease) })
}

// withScope adds what lets Close wait for the work.
func withScope(opts []LockOption) []LockOption { return append(slices.Clip(opts), scoped) }

func scoped(c *LockConfig) { c.Scoped = true }

// A hold is the part of a Lease that work runs under.
type hold interface {
	Context() context.Context
	Unlock(context.Context) error
}

// runHeld is the second half of Do.
func runHeld(ctx context.Context, h hold, fn func(context.Context) error) (err error) {
	defer func() {
		if unlockErr := h.Unlock(context.WithoutCancel(ctx)); errors.Is(unlockErr, ErrLost) {
			err = errors.Join(err, unlockErr)
		}
	}()
	// Deriving from the lease, not from ctx, makes a loss reach fn with no delay.
	work := h.Context()
	if ctx.Done() == nil {
		return fn(work)
	}
	if deadline, ok := ctx.Deadline(); ok {
		var stop context.CancelFunc
		work, stop = context.WithDeadline(work, deadline)
		defer stop()
	}
	work, cancel := context.WithCancelCause(work)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) { // work's own deadline reports a timeout
			cancel(context.Cause(ctx))
		}
	})()
	return fn(work)
}
