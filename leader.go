package interlock

import (
	"context"
	"errors"
	"iter"

	"github.com/interlock-go/interlock/internal/sleep"
)

// Lead campaigns for key, and runs fn as the leader, as [Do] does. Followers see
// the Locker's owner and the Note, which can say how to reach this process.
//
// fn resigns by returning, and Lead then returns its error. If leadership was
// lost instead, Lead campaigns again once fn has returned, until ctx ends or the
// Locker is closed. So fn never runs twice at once in one call.
func Lead(ctx context.Context, l Locker, key string, fn func(context.Context, Lease) error, opts ...LockOption) error {
	if _, err := exclusiveConfig("lead", opts); err != nil {
		return err
	}
	for {
		deposed := false
		err := Do(ctx, l, key, func(ctx context.Context, lease Lease) error {
			defer func() { deposed = errors.Is(lease.Err(), ErrLost) }()
			return fn(ctx, lease)
		}, opts...)
		if !deposed {
			return err
		}
		if !sleep.For(ctx, slowestAsk) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// Leader returns the exclusive holder of key, or nil if there is none. One that
// has died is still shown until its lease expires.
func Leader(ctx context.Context, l Locker, key string) (*Entry, error) {
	x, err := extendedFor(l, key)
	if err != nil {
		return nil, err
	}
	held, err := holders(ctx, x, key)
	if err != nil || len(held) == 0 || held[0].Shared {
		return nil, err
	}
	return &held[0], nil
}

// WatchLeader yields the Leader now and whenever it changes, as [Watch] does.
func WatchLeader(ctx context.Context, l Locker, key string) iter.Seq2[*Entry, error] {
	look := func() (*Entry, error) { return Leader(ctx, l, key) }
	return changes(ctx, watchOneGap, look, func(a, b *Entry) bool {
		return a == b || a != nil && b != nil && sameEntry(*a, *b)
	})
}
